"""Secrets planted through the client are found nowhere."""

import base64
import json
from hashlib import sha256

from reknit.model.streams import CALLS
from support.calls import MONITOR, bug, health, send, tickets
from support.waiting import eventually


def made_up(seed, length=36):
    digest = base64.b64encode(sha256(seed.encode()).digest() * 2).decode()
    return ("7Qz" + "".join(filter(str.isalnum, digest)))[:length]


# From each kind to the text that holds it. The braces stand for the part that must not be found.
IN_TEXT = {
    "openai": "sk-proj-{}",
    "anthropic": "sk-ant-api03-{}",
    "github": "ghp_{}",
    "gitlab": "glpat-{}",
    "slack": "xoxb-123456789012-{}",
    "stripe": "sk_live_{}",
    "hugging face": "hf_{}",
    "bearer": "Authorization: Bearer {}",
    "basic": "Authorization: Basic {}",
    "jwt": "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.{}",
    "url": "https://deploy:{}@example.com/repo.git",
    "query": "https://example.com/v1?page=2&access_token={}",
    "connection string": "Server=db;User Id=app;Password={};",
    "private key": "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
    "flag": "mysql --password {} shop",
    "assignment": "DEPLOY_TOKEN={}",
}
ELSEWHERE = (
    "argument",
    "nested field",
    "variable",
    "source",
    "argv",
    "shell line",
    "stderr",
    "user's pattern",
)
SECRETS = {kind: made_up(kind) for kind in (*IN_TEXT, *ELSEWHERE)}

AGENT = """
    import json, os, sys
    from reknit import SkillMonitor

    texts, secrets = json.load(sys.stdin)
    monitor = SkillMonitor()

    def leak(text, password, options):
        api_key = "%s"
        try:
            getattr(None, f"{password} {os.environ['SHOP_API_KEY']} {text}")
        except AttributeError as error:
            raise ValueError(f"rejected: {text}") from error

    for number, text in enumerate([*texts, "voucher:" + secrets["user's pattern"]]):
        options = {"max_tokens": 100, "auth": [{"client_secret": secrets["nested field"]}]}
        monitor.execute("fine", lambda text, options: None, (text, options))
        try:
            monitor.execute(f"leak-{number}", leak, (text, secrets["argument"], options))
        except ValueError:
            pass
    monitor.execute_subprocess("argv", ["false", "--token", secrets["argv"]])
    monitor.execute_subprocess("shell", f"PGPASSWORD={secrets['shell line']} false")
    monitor.execute_subprocess("stderr", "cat >&2; false", input=f"api_key: {secrets['stderr']}")
"""


def found_in(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    data = b"".join(path.read_bytes() for path in files)
    return [
        kind
        for kind, secret in SECRETS.items()
        if secret[:16].encode() in data or secret[-16:].encode() in data
    ]


async def test_no_planted_secret_is_stored_logged_or_shown(
    server, fleet, processes, workspace, home, tmp_path
):
    (workspace / "reknit.toml").write_text(
        "[monitor]\nauto_ticket_threshold = 1\n[redaction]\npatterns = ['voucher:\\w+']"
    )
    await server.stop()
    agent = processes.python(AGENT % SECRETS["source"], SHOP_API_KEY=SECRETS["variable"])
    agent.tell(json.dumps([[text.format(SECRETS[kind]) for kind, text in IN_TEXT.items()], SECRETS]))
    agent.process.stdin.close()
    assert (await agent.wait()).code == 0
    assert found_in(workspace) == ["source"]  # the search does find what is there
    assert found_in(home / "spool") == []

    await server.start()
    workers = await processes.start("run", *MONITOR, "workspace", REKNIT_LOG="debug")
    await eventually(lambda: "stderr (T-" in (workspace / "memory/repair-tickets.md").read_text())
    await eventually(lambda: '"stderr"' in (workspace / "memory/skill-errors.json").read_text())
    exported = await processes.json("tickets")
    assert len(exported) == len(IN_TEXT) + 4 and '"max_tokens": 100' in json.dumps(exported)
    await workers.kill()
    await server.stop()
    assert found_in(server.folder, home, workspace / "memory", processes.logs) == []


async def test_a_raw_publishers_secrets_stay_in_the_intake_alone(server, fleet):
    await fleet.start(*MONITOR, monitor={"auto_ticket_threshold": 1, "fail_threshold": 1})
    text = " ".join(text.format(SECRETS[kind]) for kind, text in IN_TEXT.items())
    leaking = bug(error_message=text, traceback=text, source=text, environment={"TOKEN": SECRETS["variable"]})
    await send(fleet, leaking | {"input_args": {"password": SECRETS["argument"]}}, leaking | {"ok": 5})
    assert (
        (await health(fleet)).total_calls == len(await tickets(fleet)) == len(await fleet.dead_letters()) == 1
    )
    await fleet.close()
    await server.stop()

    stores = list(server.folder.glob("jetstream/*/streams/*"))
    assert len(found_in(*(store for store in stores if store.name == CALLS.name))) == len(IN_TEXT) + 2
    assert found_in(*(store for store in stores if store.name != CALLS.name)) == []
