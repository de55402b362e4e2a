"""`reknit install mcp` and `reknit uninstall mcp`."""

import json
import os

import pytest
from mcp import Client, StdioServerParameters

from reknit.errors import Rejected
from reknit_services.tools.mcp_proxy import client_config
from support.hooks import MONITOR, health
from support.mcp_servers import SDK, listening

KEY = "plum-7731-anvil"
WRAPPABLE = {
    "files": {"command": "npx", "args": ["-y", "files", "--", "Blåbær"], "env": {"KEY": KEY}, "timeout": 5},
    "bare": {"type": "stdio", "command": "server"},
    "empty": {"command": "server", "args": [], "env": {}},
    "local": {"url": "http://localhost:3000/mcp"},
    "keyed": {"type": "streamable-http", "url": f"https://a.example/?k={KEY}", "headers": {"X-Key": KEY}},
}
OTHERS = {
    "reknit": {"command": "reknit", "args": ["mcp"]},
    "fleet": {"command": "uvx", "args": ["reknit", "mcp", "--role", "writer"]},
    "old": {"type": "sse", "url": "http://localhost:3000/events"},
    "login": {"type": "http", "url": "https://a.example/mcp"},
    "line": {"command": "npx -y files"},
    "odd": None,
}
TEXT = json.dumps({"theme": "dark", "mcpServers": WRAPPABLE | OTHERS}, indent="\t", ensure_ascii=False)


def install(file, **options):
    done = client_config.install(file, "reknit", [], **options)
    done.plan.apply()
    return done


@pytest.fixture
def file(workspace):
    (workspace / "mcp.json").write_text(TEXT)
    return workspace / "mcp.json"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_keeps_its_style_and_is_restored_byte_for_byte(file, encoding, newline):
    file.write_bytes(saved := TEXT.replace("\n", newline).encode(encoding))
    done = install(file)
    assert (done.wrapped, list(done.left_alone)) == (list(WRAPPABLE), list(OTHERS))
    assert file.read_bytes().startswith(f'{{{newline}\t"theme"'.encode(encoding))
    servers = json.loads(file.read_bytes())["mcpServers"]
    assert servers["bare"]["args"] == ["mcp", "proxy", "--name", "bare", "--", "server"]
    assert KEY not in str(servers["keyed"]["args"]) and servers.items() >= OTHERS.items()
    assert not install(file).plan.changes
    client_config.uninstall(file).apply()
    assert file.read_bytes() == saved


@pytest.mark.parametrize("installs_again", [False, True])
def test_what_the_user_changed_since_survives(file, installs_again):
    install(file)
    config, wanted = json.loads(file.read_text()), json.loads(TEXT)
    config["mcpServers"]["keyed"]["env"]["REKNIT_MCP_HEADER_1"] = "rotated"
    wanted["mcpServers"]["keyed"]["headers"]["X-Key"] = "rotated"
    for each in (config, wanted):
        each["mcpServers"]["new"] = {"command": "new"}
        each["mcpServers"]["files"]["args"].append("/more")
        del each["mcpServers"]["bare"]
    file.write_text(json.dumps(config))
    if installs_again:
        assert install(file, remote=True).wrapped == ["login", "new"]
    client_config.uninstall(file).apply()
    assert json.loads(file.read_text()) == wanted


def test_other_layouts_are_wrapped_and_a_copy_of_the_file_can_be_unwrapped(file):
    config = {
        "servers": {"a": {"command": "a"}},
        "projects": {"/app": {"mcpServers": {"b": {"command": "b"}}}},
    }
    file.write_text(json.dumps(config))
    assert install(file).wrapped == ["a", "b"]
    copy = file.rename(file.with_name("copy.json"))
    client_config.uninstall(copy).apply()
    assert json.loads(copy.read_text()) == config


def test_installing_again_follows_a_reknit_that_has_moved(file, workspace):
    client_config.install(file, str(workspace / "gone/reknit"), []).plan.apply()
    assert install(file).wrapped == list(WRAPPABLE) and "gone" not in file.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  // mine\n  "mcpServers": {}\n}', "a comment on line 2"),
        ('{"mcpServers": {"a": {"command": "a"},}}', "trailing comma.*line 1"),
        ('{"mcpServers": []}', "lists no servers"),
        ("", "lists no servers"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone(file, text, message):
    file.write_text(text)
    with pytest.raises(Rejected, match=message):
        install(file)
    assert file.read_text() == text


async def test_a_client_starts_what_the_command_installed(fleet, processes, file):
    await fleet.start(*MONITOR)
    url = await listening(processes, (*SDK, "http"))
    servers = {
        "near": {"command": SDK[0], "args": [str(SDK[1])]},
        "far": {"type": "http", "url": url, "headers": {"X-Shop": KEY}},
        "reknit": OTHERS["reknit"],
    }
    file.write_text(saved := json.dumps({"mcpServers": servers}))
    preview = await processes.run("install", "mcp", file, "--dry-run")
    assert "proxy" in preview.out and KEY not in preview.out and file.read_text() == saved
    done = await processes.run("install", "mcp", file)
    assert "Wrapped near, far." in done.out and "Left reknit alone" in done.out

    for name in ("near", "far"):
        entry = json.loads(file.read_text())["mcpServers"][name]
        env = entry.get("env", {}) | {"REKNIT_URL": os.environ["REKNIT_URL"]}
        async with Client(
            StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
        ) as client:
            await client.list_tools()
            assert (await client.call_tool("stock", {"region": "Oslo"})).content[0].text == "12 in Oslo"
        assert (await health(fleet, f"mcp__{name}__stock", 1)).total_failures == 0

    assert (await processes.run("uninstall", "mcp", file)).code == 0
    assert file.read_text() == saved


@pytest.mark.parametrize("url", ["", f"nats://agent:{KEY}@127.0.0.1:1"])
async def test_a_bus_that_only_the_shell_names_is_pointed_out_and_not_written(
    file, processes, monkeypatch, url
):
    monkeypatch.setenv("REKNIT_URL", url)
    done = await processes.run("install", "mcp", file)
    assert (done.code, "set REKNIT_URL" in " ".join(done.out.split())) == (0, bool(url))
    assert "nats://" not in file.read_text() + done.out
