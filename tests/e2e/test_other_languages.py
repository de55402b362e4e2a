"""The JavaScript node in the docs, with only what `reknit env` prints."""

import asyncio
import shlex
import signal
from pathlib import Path

import nats

from reknit_services.tools.nats_server import free_port
from support import npm
from support.processes import REKNIT
from support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "docs/integrations/examples/node"
UP = ("up", "--port", "0", "--http-port", "0")


async def example_node(processes, *options, **env):
    await asyncio.to_thread(npm.installed, EXAMPLE)
    script = f'eval "$({shlex.join([*REKNIT, "env", *options])})" && exec node node.mjs'
    return await processes.spawn("sh", "-c", script, cwd=EXAMPLE, **env).says("reknit ready")


async def test_the_example_node_completes_fails_and_leaves(processes):
    await processes.start(*UP)
    node = await example_node(processes, "--agent", REKNIT_NODE="zähler.1", NATS_TOKEN="left-from-before")
    order = await processes.json("order", "submit", "one two three", "--role", "counting", "--wait")
    assert (order["result"], [it["nodeId"] for it in order["attempts"]]) == (3, ["zähler.1"])

    bus = await nats.connect((await processes.json("env"))["NATS_URL"])
    await bus.request("reknit.api.order.submit", b'{"role": "counting", "payload": 5, "orderId": "five"}', 30)
    await bus.close()

    async def has_failed():
        return "the task must be text" in (await processes.run("order", "show", "five", "--json")).out

    await eventually(has_failed)
    node.process.send_signal(signal.SIGTERM)
    assert (await node.wait()).code == 0
    assert [it["online"] for it in await processes.json("nodes")] == [False]


async def test_a_token_is_given_apart_from_the_address(processes, nats_binary):
    port, token = free_port(), "chosen-token-0123456789"
    server = processes.spawn(nats_binary, "--addr", "127.0.0.1", "--port", port, "--auth", token)
    await eventually(lambda: "Server is ready" in server.err)
    processes.env["REKNIT_URL"] = f"nats://{token}@127.0.0.1:{port}"
    given = await processes.json("env")
    bus = await nats.connect(given["NATS_SERVERS"].split(","), token=given["NATS_TOKEN"])
    heartbeats = await bus.subscribe("reknit.heartbeat.js")
    await example_node(processes, REKNIT_NODE="js", NATS_USER="left-from-before")
    assert b"counting" in (await heartbeats.next_msg(30)).data
    await bus.close()
