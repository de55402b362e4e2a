"""An order finishes exactly once, whatever dies on the way."""

import asyncio
import json
from functools import partial

import pytest

from reknit.bus import Bus
from reknit.model.places import Nothing
from reknit.model.recovery import LIST_AGENTS, LIST_PATTERNS
from reknit.store import table
from support.nodes import Mesh, path
from support.waiting import eventually

AGENT = """
import asyncio
from reknit import Node

async def work(order):
    with open("runs", "a") as runs:
        runs.write(f"{order.orderId} {order.attempt}\\n")
    await asyncio.sleep(0.1)
    if order.attempt == 1:
        raise ValueError("the first try always fails")

Node(work, node="a", roles="coding", capacity=3).run(lambda: print("ready"))
"""


@pytest.fixture
async def mesh(fleet):
    async with Mesh(fleet) as mesh:
        yield mesh


async def each_ended_once(fleet, ids):
    for kind in ("order.completed", "incident.opened", "incident.closed"):
        assert sorted(event["orderId"] for event in await fleet.events(kind)) == sorted(ids)
    assert await fleet.dead_letters() == []
    return True


@pytest.mark.parametrize("victim", ["dispatcher", "recovery", "node", "server"])
async def test_a_process_is_killed_with_orders_in_every_phase(fleet, mesh, processes, workspace, victim):
    settings = {"retry_delay_seconds": 0.05, "retries": 8}
    (workspace / "reknit.toml").write_text("[recovery]\nretry_delay_seconds = 0.05\nretries = 8\n")
    await fleet.start(*{"dispatcher", "recovery"} - {victim}, recovery=settings)

    async def start(what):
        if what == "server":
            return await fleet.server.start()
        return await (
            processes.python(AGENT).says("ready") if what == "node" else processes.start("run", what)
        )

    async def kill(child):
        if child:
            return await child.kill()
        fleet.server.process.kill()
        return await fleet.server.process.wait()

    async def happened(kind, order_id):
        return any(event["orderId"] == order_id for event in await fleet.events(kind))

    child = None if victim == "server" else await start(victim)
    if victim != "node":
        await start("node")
    ids = []
    for moment in ("order.dispatched", "attempt.ended", "recovery.planned"):
        batch = [f"{moment}-{number}" for number in range(4)]
        for order_id in batch:
            await eventually(partial(mesh.orders.submit, "task", role="coding", order_id=order_id))
        await eventually(partial(happened, moment, batch[0]))
        await kill(child)
        child = await start(victim)
        ids += batch
        for order_id in batch if victim == "node" else ():  # one that saw two deaths would go to a person
            await mesh.wait(order_id)

    assert {(await mesh.wait(order_id)).status for order_id in ids} == {"completed"}
    await eventually(partial(each_ended_once, fleet, ids))
    runs = (workspace / "runs").read_text().splitlines()
    assert len(runs) == len(set(runs))
    assert victim == "node" or len(runs) == 2 * len(ids)


async def test_the_workers_die_after_every_single_write(fleet, mesh, monkeypatch):
    ours = ("orders", "nodes", "incidents", "patterns", "agents", "retry-budget")
    watched = ("reknit.event.", "reknit.internal.", *(f"$KV.reknit-{name}." for name in ours))
    written, runs, doomed, request = set(), [], asyncio.Event(), Bus.request

    async def write_and_die(bus, subject, *arguments, **options):
        if subject.startswith(watched) and doomed.is_set():
            await asyncio.Future()
        reply = await request(bus, subject, *arguments, **options)
        sequence = subject.startswith(watched) and json.loads(reply.data).get("seq")
        if sequence and (subject, sequence) not in written:
            written.add((subject, sequence))
            doomed.set()
            await asyncio.Future()
        return reply

    def work(order):
        runs.append(order.attempt)
        if order.attempt == 1:
            raise ValueError("the first try always fails")

    async def keep_restarting(host):
        while True:
            await doomed.wait()
            await fleet.kill(host)
            doomed.clear()
            host = await start()

    async def submitted():
        """Again and again, since a host can die of another write before it has stored the order."""
        order = b'{"orderId": "o", "role": "coding", "payload": "x"}'
        await (await fleet.bus()).publish("reknit.api.order.submit", order, reply="_INBOX.x")
        return any(subject.startswith("$KV.reknit-orders.") for subject, _ in written)

    start = partial(fleet.start, "dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    host = await start()
    await mesh.node("a", work, capacity=2)
    monkeypatch.setattr(table, "_ABANDONED_AFTER", 0.05)
    monkeypatch.setattr(Bus, "request", write_and_die)
    reaper = asyncio.create_task(keep_restarting(host))
    try:
        await eventually(submitted, every=0.2)
        await eventually(partial(each_ended_once, fleet, ["o"]), timeout=120)
    finally:
        reaper.cancel()
    monkeypatch.setattr(Bus, "request", request)
    await fleet.close()
    await start()

    assert len(written) > 25
    assert (runs, path(await mesh.wait("o"))) == ([1, 2], [("a", 0, "failed"), ("a", 1, "completed")])
    (agent,), (pattern, *_) = (
        await fleet.ask(LIST_AGENTS, Nothing()),
        await fleet.ask(LIST_PATTERNS, Nothing()),
    )
    assert (agent.orders, pattern.frequency, pattern.by_level["level_1"].attempts) == (1, 1, 1)
