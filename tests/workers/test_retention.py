"""History gives way to new work, and queries find their answers without reading everything."""

import pytest

from reknit.bus import Reader, streams
from reknit.model.alerts import AlertRaised
from reknit.model.nodes import HEARTBEATS, NODES, Heartbeat
from reknit.model.orders import LIST_ORDERS, ORDERS, OrderQuery
from reknit.model.streams import BLOBS, EVENTS
from reknit.runtime import retention
from reknit.store import event_index, outbox
from reknit.util import codec
from reknit_services.common.event_log import causal_chain
from support.nodes import Mesh
from support.waiting import eventually


@pytest.fixture
async def mesh(fleet, monkeypatch):
    monkeypatch.setattr(retention, "_GRACE_SECONDS", 1)
    async with Mesh(fleet) as mesh:
        yield mesh


async def has_limit(fleet, stream, limit):
    async def check():
        return (await streams.extent(await fleet.bus(), stream)).limit == limit

    await eventually(check)


async def announce(fleet, count, **fields):
    events = [AlertRaised(name="x", summary="", kind="capacity", **fields) for _ in range(count)]
    await outbox.publish(await fleet.bus(), map(outbox.to_message, events))
    return events[-1].id


@pytest.fixture
def messages_read(monkeypatch):
    read, take = [], Reader._take
    monkeypatch.setattr(Reader, "_take", lambda self, message: (read.append(message), take(self, message)))
    return read


async def test_orders_go_on_past_the_room_for_events_and_orders(fleet, mesh):
    await fleet.start("dispatcher", storage={"max_events": 100, "max_orders": 30})
    await has_limit(fleet, ORDERS.stream, 30)
    await mesh.node("a", lambda order: order.task)
    await mesh.orders.submit("wait", role="nobody", order_id="waiting")
    for number in range(40):
        assert (await eventually(lambda n=number: mesh.run(str(n), order_id=f"o{n}"))).result == str(number)
    assert (await streams.extent(await fleet.bus(), EVENTS.name)).first > 1
    assert await fleet.record(ORDERS, "o0") is None
    assert (await mesh.orders.get("waiting")).status == "pending"


async def test_an_unhandled_event_outlasts_the_history(fleet, mesh):
    storage = {"history_days": 1e-9}
    await fleet.kill(await fleet.start("recovery", storage=storage))
    host = await fleet.start("dispatcher", storage=storage)
    await mesh.node("a", lambda order: "done")
    await mesh.orders.submit("task", role="coding")
    await eventually(lambda: fleet.events("order.completed"))
    await retention.purge_old(host.context_of("dispatcher"))
    assert len(await fleet.events("attempt.ended")) == 1
    await fleet.start("recovery", storage=storage)

    async def is_purged():
        await retention.purge_old(host.context_of("dispatcher"))
        return await fleet.events() == []

    await eventually(is_purged)


async def test_a_full_object_store_holds_up_no_report_and_then_makes_room(fleet, mesh):
    await fleet.start("dispatcher", storage={"max_result_chunks": 10})
    await has_limit(fleet, BLOBS.name, 10)
    await mesh.node("a", lambda order: order.task * 20_000)
    for digit in "12345678":
        assert (await mesh.run(digit)).result == digit * 20_000

    async def is_stored_apart():
        return (await mesh.run("9")).resultRef

    await eventually(is_stored_apart, every=0.5)


async def test_listing_reads_only_as_far_back_as_it_must(fleet, mesh, messages_read):
    async def listed(**query):
        return [it.orderId for it in await fleet.ask(LIST_ORDERS, OrderQuery(**query))]

    await fleet.start("dispatcher")
    for number in range(300):
        await mesh.orders.submit("task", role="rare" if number == 1 else "usual", order_id=f"o{number}")
    await mesh.orders.cancel("o0")
    await fleet.settle()
    messages_read.clear()
    assert await listed(limit=2) == ["o299", "o298"]
    assert len([it for it in messages_read if it.subject.startswith(ORDERS.prefix)]) < 150
    assert (await listed(role="rare"), await listed(status="cancelled")) == (["o1"], ["o0"])
    assert await listed(limit=1000) == [f"o{number}" for number in reversed(range(300))]


async def test_why_reads_only_the_stretches_that_mention_its_chain(fleet, messages_read):
    await fleet.kill(await fleet.start())
    bus, chain = await fleet.bus(), [None]
    for refs in ([], ["T-1"], []):
        chain.append(await announce(fleet, 1, cause=chain[-1], refs=refs))
        await announce(fleet, 3 * event_index.STRETCH)
    assert [it.id for it in await causal_chain(bus, "T-1")] == chain[1:]
    await event_index.update(bus)
    messages_read.clear()
    assert [it.id for it in await causal_chain(bus, "T-1")] == chain[1:]
    assert len(messages_read) < 6 * event_index.STRETCH
    await streams.purge(bus, EVENTS.name, before=2 * event_index.STRETCH + 1)
    await event_index.update(bus)
    assert [it.id for it in await causal_chain(bus, "T-1")] == chain[2:]
    assert (await streams.extent(bus, event_index.INDEX.stream)).messages == 7


async def test_offline_nodes_give_way_to_new_ones(fleet, mesh):
    await fleet.start("dispatcher")
    bus = await fleet.bus()
    await streams.set_limit(bus, NODES.stream, 10)
    await mesh.node("steady", lambda order: "done")

    async def has_said(name, **beat):
        await bus.publish(HEARTBEATS.subject(name), codec.encode(Heartbeat(roles=["other"], **beat)))
        node = await fleet.record(NODES, name)
        return node and node.online != beat.get("leaving", False)

    for number in range(12):
        await eventually(lambda n=number: has_said(f"pod{n}"))
        await eventually(lambda n=number: has_said(f"pod{n}", leaving=True))
    assert await fleet.record(NODES, "pod0") is None
    assert (await mesh.run("task")).result == "done"
