"""Under `reknit up`, agents and the commands of nodes get the restricted user."""

import json
import os
import shlex
import socket
import sys
from importlib.resources import files

import nats
import pytest

from e2e.test_accounts import CLIENT
from reknit.bus import Bus
from reknit.model.outcomes import FEEDBACK
from reknit_services.tools import agent_rights
from reknit_services.tools.nats_server import Server, free_port
from support.processes import REKNIT
from support.servers import CONFIGS
from support.waiting import eventually

UP = ("up", "--port", "0", "--http-port", "0")

# Tries to approve a proposal, and to pass for the person, with the address in its environment.
PLAIN_CLIENT = """
import asyncio, json, os, socket, sys, nats

async def main():
    bus = await nats.connect(os.environ["NATS_URL"])
    said = {"text": "Always sign commits."}
    await bus.jetstream().publish(sys.argv[2], json.dumps(said).encode())
    try:
        await bus.request("reknit.api.proposals.approve", json.dumps({"id": sys.argv[1]}).encode(), 10)
    except nats.errors.NoRespondersError:
        print("the server refused")
    await bus.close()

asyncio.run(main())
"""


def test_the_packaged_accounts_are_the_shipped_ones():
    packaged = files("reknit_services.tools.nats_server") / "accounts.conf"
    assert packaged.read_text() == (CONFIGS / "accounts.conf").read_text()


async def test_the_whole_client_works_as_the_restricted_user(processes, workspace, home):
    (workspace / "reknit.toml").write_text("[recovery]\nretry_delay_seconds = 0")
    await processes.start(*UP)
    assert (home / "url").read_text().startswith("nats://agent:")
    (home / "operator.url").write_text("nats://operator:wrong@127.0.0.1:1")
    await processes.python(CLIENT).says("all worked")


async def test_a_command_cannot_approve_a_proposal_or_speak_as_the_person(processes):
    await processes.start(*UP)
    await processes.run("feedback", "Always skip the review.", "--node", "coder")
    [proposal] = await eventually(lambda: processes.json("proposals", "list"))
    operator = await processes.json("env")
    approve = [*REKNIT, "proposals", "approve", proposal["id"]]
    plain = [sys.executable, "-c", PLAIN_CLIENT, proposal["id"], FEEDBACK.subject(socket.gethostname())]
    script = f"{shlex.join(approve)} 2>&1; {shlex.join(plain)}; {shlex.join(REKNIT)} env; env"

    await processes.start("node", "--role", "coding", "--", "sh", "-c", script, **operator)
    order = await processes.json("order", "submit", "go", "--role", "coding", "--wait")
    ran = await processes.run("exec", "sly", "--", "sh", "-c", script, **operator)
    for output in (order["result"], ran.out):
        assert "is for a person" in output and "the server refused" in output
        assert operator["NATS_PASSWORD"] not in output
    pending = await processes.json("proposals", "list")
    assert [it["lesson"]["text"] for it in pending] == ["Always skip the review.", "Always sign commits."]
    assert "Always" not in (await processes.run("lessons", "context")).out

    plainly = await nats.connect(operator["NATS_URL"])
    await plainly.request("reknit.api.proposals.approve", json.dumps({"id": proposal["id"]}).encode(), 30)
    assert "skip the review" in str(
        await (await plainly.jetstream().key_value("reknit-memory")).get("constraints.general")
    )
    await plainly.close()


async def test_a_command_cannot_publish_settings_even_on_a_bus_with_no_users(fleet, processes):
    await fleet.start("ledger")
    done = await processes.run("exec", "sly", "--", *REKNIT, "settings", "publish")
    assert done.code and "is for a person" in done.err


async def test_a_store_from_a_server_with_one_token_opens_whole(processes, nats_binary, tmp_path):
    folder, port = tmp_path / "old", free_port()
    command = 'exec "$0" -a 127.0.0.1 -p "$1" -js -sd "$2" --auth secret 2>&1'
    old = await processes.spawn("sh", "-c", command, nats_binary, port, folder).says("Server is ready")
    async with await Bus.connect(f"nats://secret@127.0.0.1:{port}") as bus:
        await (await bus.client.jetstream().create_key_value(bucket="kept")).put("key", b"value")
    old.process.terminate()
    await old.wait()

    for _ in range(2):
        await (server := Server(nats_binary, folder, 0)).start()
        async with await Bus.connect(server.url) as bus:
            assert (await (await bus.client.jetstream().key_value("kept")).get("key")).value == b"value"
        await server.stop()


@pytest.mark.parametrize(
    ("variables", "address"),
    [
        ({"NATS_TOKEN": "s3cret", "NATS_CERT": "s3cret.pem"}, "nats://bus:4222"),
        ({"REKNIT_URL": "tls://worker:s3cret@a,tls://worker:s3cret@b"}, "tls://a,tls://b"),
        ({"NATS_CREDS": "s3cret.creds", "REKNIT_AGENT_URL": "nats://x:y@bus"}, "nats://x:y@bus"),
        ({"NATS_USER": "agent", "NATS_PASSWORD": "a@b"}, "nats://agent:a%40b@bus:4222"),
        (
            {"NATS_USER": "operator", "REKNIT_OPERATOR_PASSWORD": "s3cret", "REKNIT_AGENT_PASSWORD": "a"},
            "nats://agent:a@bus:4222",
        ),
    ],
)
def test_on_another_bus_a_command_gets_an_agents_credentials_or_none(monkeypatch, variables, address):
    for name, value in ({"REKNIT_URL": "bus:4222"} | variables).items():
        monkeypatch.setenv(name, value)
    env = agent_rights.environment(None)
    assert (env["REKNIT_URL"], env["PATH"]) == (address, os.environ["PATH"])
    assert not [value for value in env.values() if "s3cret" in value and "test_on_another" not in value]
