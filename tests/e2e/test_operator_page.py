"""The nats CLI lines in the operator's page, performed by a plain client."""

import json
import shlex
from pathlib import Path

import nats
from nats.js.errors import KeyNotFoundError

from support.calls import MONITOR, bug
from support.waiting import eventually

PAGE = (Path(__file__).parents[2] / "docs/operations.md").read_text()
LINES = [shlex.split(line, comments=True)[1:] for line in PAGE.splitlines() if line.startswith("nats ")]


async def test_its_subjects_and_keys_exist(fleet, server):
    await fleet.start(*MONITOR, "dispatcher", "recovery", "lessons", "digest")
    client = await nats.connect(server.url)
    subscriptions = [await client.subscribe(line[1]) for line in LINES if line[0] == "sub"]
    orders = await client.subscribe("reknit.order.laptop")

    await client.publish("reknit.call.parse-api", json.dumps([*[bug()] * 5, "bad"]).encode())
    await client.publish("reknit.heartbeat.laptop", b'{"roles": ["writer"]}')
    order = {"orderId": "1", "role": "writer", "task": "write", "retry": False}
    await client.request("reknit.api.order.submit", json.dumps(order).encode(), 30)
    await (await orders.next_msg(30)).respond(b"")
    await client.publish("reknit.report.laptop", b'{"orderId": "1", "status": "failed", "error": "no ink"}')
    for subscription in subscriptions:
        assert (await subscription.next_msg(30)).data
    await fleet.settle()
    await client.request("reknit.api.digest.run", b"{}", 30)

    async def value(bucket, key):
        try:
            return (await (await client.jetstream().key_value(bucket)).get(key)).value
        except KeyNotFoundError:
            return None

    for kind, *words in LINES:
        if kind == "kv":
            await eventually(lambda words=words: value(*words[1:]))
        elif kind == "req":
            reply = await client.request(words[0], words[1].encode(), 30)
            assert not reply.headers and json.loads(reply.data), words
    assert {line[0] for line in LINES} == {"sub", "kv", "req"}
    await client.close()
