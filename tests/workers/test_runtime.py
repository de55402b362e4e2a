import asyncio
import json
import time
from dataclasses import replace

import pytest

from reknit.bus import Reader, streams
from reknit.errors import BusUnavailable, Full, NewerFormat, NotFound, Rejected, ReknitError
from reknit.model.change import Change, Put
from reknit.model.events import Event, events
from reknit.model.places import Endpoint, Nothing, Record, Table, Topic
from reknit.model.streams import INTERNAL, MEMORY
from reknit.runtime import Worker, checkpoints
from reknit.store import table
from reknit.util import codec
from support.waiting import eventually


class Sum(Record):
    name: str
    total: int = 0
    ring_at: float | None = None

    def due(self):
        return self.ring_at


class Added(Event, tag="sum.added", kw_only=True):
    total: int


class Rang(Event, tag="sum.rang"):
    pass


SUMS = Table("sums", Sum)
NUMBERS = Topic.of(int, INTERNAL, "reknit.internal.number.")
ECHO = Endpoint("test.echo", str, str)


def add(state, messages):
    state = state or Sum(messages[0].name)
    state.total += sum(message.body for message in messages)
    added = Added(name=state.name, summary="added", total=state.total)
    return Change(state, added, Put(MEMORY, state.name, state.total))


def adder(before=lambda messages: None):
    worker = Worker("adder", "Adds.", owns=[SUMS])

    @worker.on_batches(NUMBERS)
    async def count(ctx, messages):
        before(messages)
        await ctx.fold(SUMS, messages[0].name, messages, add)

    return worker


async def totals_reach(fleet, expected):
    async def reached():
        return {name: await fleet.value(MEMORY, name) for name in expected} == expected

    await eventually(reached)


async def test_state_and_its_effects_are_stored_together(fleet):
    await fleet.start(adder())
    await fleet.publish(NUMBERS.subject("a:b"), 2)
    await fleet.publish("reknit.internal.number.a:b", 3)
    await totals_reach(fleet, {"a:b": 5})
    assert (await fleet.record(SUMS, "a:b")).total == 5
    assert (await fleet.events("sum.added"))[-1]["total"] == 5


async def test_replicas_that_keep_dying_count_each_message_once(fleet):
    hosts = [await fleet.start(adder()) for _ in range(2)]
    for round in range(6):
        await asyncio.gather(*(fleet.publish(NUMBERS.subject(f"n{i % 10}"), 1) for i in range(100)))
        await fleet.kill(hosts[round % 2])
        hosts[round % 2] = await fleet.start(adder())
    await totals_reach(fleet, {f"n{i}": 60 for i in range(10)})
    announced = [(event["name"], event["total"]) for event in await fleet.events("sum.added")]
    assert announced == list(dict.fromkeys(announced))


async def test_replicas_share_the_names(fleet):
    seen = [set(), set()]
    for names in seen:
        await fleet.start(adder(lambda messages, names=names: names.add(messages[0].name)))
    for i in range(64):
        await fleet.publish(NUMBERS.subject(f"n{i}"), 1)
    await totals_reach(fleet, {f"n{i}": 1 for i in range(64)})
    assert all(0 < len(names) < 64 for names in seen)


async def test_a_change_is_announced_though_its_writer_died_first(fleet, monkeypatch):
    stuck = asyncio.Event()

    async def never_post(*_):
        stuck.set()
        await asyncio.Future()

    with monkeypatch.context() as patch:
        patch.setattr(table, "publish", never_post)
        host = await fleet.start(adder())
        await fleet.publish(NUMBERS.subject("a"), 7)
        await stuck.wait()
        await fleet.kill(host)
    assert await fleet.events() == []

    await fleet.start(Worker("adder", "Has no subscription, so only the timer can help.", owns=[SUMS]))
    assert [event["total"] for event in await eventually(fleet.events)] == [7]


async def test_bad_messages_become_dead_letters_and_block_nothing(fleet):
    def refuse(messages):
        if any(message.body == 13 for message in messages):
            raise Rejected("unlucky")
        if any(message.body == 99 for message in messages):
            raise ZeroDivisionError("a bug")

    await fleet.kill(await fleet.start(adder()))
    for body in (1, b"{", 13, 2, 99, "text", 3):
        await fleet.publish(NUMBERS.subject("a"), body)
    await fleet.publish(NUMBERS.prefixes[0] + "x" * 200, 1)
    await fleet.start(adder(refuse))
    await totals_reach(fleet, {"a": 6})
    reasons = {letter["body"]: letter["reason"] for letter in await fleet.dead_letters()}
    assert reasons.keys() == {"{", "13", "99", '"text"', "1"}
    assert reasons["13"] == "unlucky"
    assert reasons["99"] == "ZeroDivisionError: a bug"
    assert "128 bytes" in reasons["1"]


@pytest.mark.parametrize(("error", "times"), [(ValueError, 2), (BusUnavailable, 5)])
async def test_a_passing_failure_is_retried(fleet, error, times):
    failures = [error("not now")] * times

    def fail(_):
        if failures:
            raise failures.pop()

    await fleet.start(adder(fail))
    await fleet.publish(NUMBERS.subject("a"), 1)
    await totals_reach(fleet, {"a": 1})
    assert await fleet.dead_letters() == []


async def test_work_goes_on_after_the_server_is_killed(fleet):
    await fleet.start(adder())
    await fleet.publish(NUMBERS.subject("a"), 1)
    fleet.server.process.kill()
    await fleet.server.process.wait()
    await fleet.server.start()
    await eventually(lambda: fleet.publish(NUMBERS.subject("a"), 2, id="second"))
    await totals_reach(fleet, {"a": 3})


async def test_a_recreated_stream_is_read_from_its_start(fleet):
    host = await fleet.start(adder())
    for _ in range(3):
        await fleet.publish(NUMBERS.subject("a"), 1)
    await totals_reach(fleet, {"a": 3})
    await fleet.kill(host)
    await (await fleet.bus()).jetstream(f"STREAM.DELETE.{INTERNAL.name}")
    await fleet.start(adder())
    await fleet.publish(NUMBERS.subject("a"), 10)
    await totals_reach(fleet, {"a": 13})


async def test_a_timer_outlives_its_worker_and_rings_once(fleet):
    def ringer():
        worker = Worker("ringer", "Rings.", owns=[SUMS])

        @worker.on_due(SUMS)
        async def ring(ctx, record):
            rang = Change(Sum(record.name), Rang(name=record.name, summary="rang"))
            await ctx.update(SUMS, record.name, lambda state: rang if state.ring_at else None)

        return worker

    await fleet.kill(await fleet.start(ringer()))
    ring_at = time.time() + 1
    await table.Store(await fleet.bus(), SUMS).update("a", lambda *_: Change(Sum("a", ring_at=ring_at)))
    await asyncio.gather(fleet.start(ringer()), fleet.start(ringer()))
    [event] = await eventually(fleet.events)
    assert event["ts"] >= ring_at


async def test_a_deleted_record_is_gone_and_then_forgotten(fleet, monkeypatch):
    monkeypatch.setattr(table.limits, "DEDUP_SECONDS", 0.05)
    await fleet.start(adder())
    bus = await fleet.bus()
    sums = table.Store(bus, SUMS)
    await sums.update("a", lambda *_: Change(Sum("a")))
    await sums.update("a", lambda *_: Change(None))
    assert await sums.scan() == []

    async def forgotten():
        return await streams.last(bus, SUMS.stream, SUMS.subject("a")) is None

    await eventually(forgotten)
    assert await sums.update("a", lambda *_: Change(Sum("a", 1))) == Sum("a", 1)


async def test_older_records_migrate_and_newer_ones_are_refused(fleet):
    await fleet.start(adder())
    bus = await fleet.bus()
    await table.Store(bus, SUMS).update("a", lambda *_: Change(Sum("a", 2)))
    later = table.Store(bus, replace(SUMS, migrations={1: lambda old: old | {"total": old["total"] * 100}}))
    assert (await later.update("a", lambda state, _: Change(state))).total == 200
    assert (await later.get("a")).total == 200
    with pytest.raises(NewerFormat, match="upgrade reknit"):
        await fleet.record(SUMS, "a")


async def test_a_full_table_refuses_new_keys_and_keeps_the_old(fleet):
    small = Table("small", Sum, limit=2)
    await fleet.start(Worker("small", "Has a small table.", owns=[small]))
    sums = table.Store(await fleet.bus(), small)
    for name in "abab":
        await sums.update(name, lambda *_, name=name: Change(Sum(name)))
    with pytest.raises(Full):
        await sums.update("c", lambda *_: Change(Sum("c")))
    assert {found.name for found in await sums.scan()} == {"a", "b"}


async def test_purging_spares_what_a_stopped_worker_has_not_read(fleet):
    host = await fleet.start(adder())
    await fleet.publish(NUMBERS.subject("a"), 1)
    await fleet.settle()
    await fleet.kill(host)
    await fleet.publish(NUMBERS.subject("a"), 2)
    await checkpoints.purge_handled(await fleet.bus(), INTERNAL)
    assert await fleet.stored(INTERNAL, NUMBERS.filter) == [1, 2]
    await checkpoints.purge_handled(await fleet.bus(), replace(INTERNAL, keep=0))
    assert await fleet.stored(INTERNAL, NUMBERS.filter) == [2]


async def test_a_reader_gets_more_than_one_pull_holds(fleet):
    await fleet.start()
    for number in range(30):
        await fleet.publish(NUMBERS.subject("a"), [number, "x" * 400_000])
    assert [number for number, _ in await fleet.stored(INTERNAL, NUMBERS.filter)] == list(range(30))
    async with Reader(await fleet.bus(), INTERNAL.name, NUMBERS.filter, after=30) as reader:
        assert reader.caught_up


async def test_a_subscription_to_some_events_skips_the_others(fleet):
    heard = []
    worker = adder()

    @worker.on(events(Rang, Added))
    async def listen(ctx, message):
        heard.append(message.body)

    await fleet.start(worker)
    await fleet.publish("reknit.event.sum.other.a", b"not ours")
    await fleet.publish(NUMBERS.subject("a"), 4)
    await fleet.settle()
    assert [(type(event), event.total) for event in heard] == [(Added, 4)]
    assert await fleet.dead_letters() == []


async def test_a_graceful_stop_finishes_the_message_in_hand(fleet):
    worker = Worker("slow", "Takes its time.", owns=[SUMS])
    entered, release = asyncio.Event(), asyncio.Event()

    @worker.on(NUMBERS)
    async def count(ctx, message):
        entered.set()
        await release.wait()
        await ctx.fold(SUMS, message.name, [message], add)

    host = await fleet.start(worker)
    await fleet.publish(NUMBERS.subject("a"), 1)
    await entered.wait()
    host.stop.set()
    await fleet.record(SUMS, "a")
    release.set()
    await totals_reach(fleet, {"a": 1})


def echoer():
    worker = Worker("echoer", "Echoes.")

    @worker.serve(ECHO)
    async def echo(ctx, text):
        if text == "missing":
            raise NotFound("no such thing as é")
        if text == "foreign":
            await ctx.update(SUMS, "a", lambda _: Change(Sum("a")))
        return "x" * 3_000_000 if text == "long" else text

    return worker


async def test_requests_get_replies_of_any_size_or_errors(fleet):
    await fleet.start(echoer())
    assert await fleet.ask(ECHO, "hello") == "hello"
    assert await fleet.ask(ECHO, "long") == "x" * 3_000_000
    with pytest.raises(NotFound, match="no such thing as é"):
        await fleet.ask(ECHO, "missing")
    with pytest.raises(Rejected, match="Expected `str`"):
        await fleet.ask(ECHO, 5)
    with pytest.raises(ReknitError, match="see its log"):
        await fleet.ask(ECHO, "foreign")
    with pytest.raises(BusUnavailable, match="reknit up"):
        await fleet.ask(Endpoint("test.nobody", Nothing, Nothing), Nothing())


async def test_workers_are_discovered_and_reply_only_to_inboxes(fleet):
    await fleet.start(echoer())
    bus = await fleet.bus()
    for subject in (ECHO.subject, "$SRV.PING"):
        await bus.publish(subject, codec.encode("forged"), reply=MEMORY.subject("a"))
    assert await fleet.ask(ECHO, "hello") == "hello"
    assert json.loads((await bus.request("$SRV.PING")).data)["name"] == "reknit-echoer"
    assert await fleet.value(MEMORY, "a") is None


async def test_one_workspace_sets_the_fleets_settings(fleet, tmp_path, capsys):
    worker = Worker("teller", "Tells its settings.")
    tell = Endpoint("test.settings", Nothing, dict)

    @worker.serve(tell)
    async def told(ctx, _):
        return ctx.settings.skills["a"].model_dump(exclude_unset=True)

    await fleet.start(skills={"a": {"fail_threshold": 2, "path": "theirs"}})
    await fleet.start(worker, workspace=tmp_path, skills={"a": {"fail_threshold": 9, "entry": "mine:run"}})
    assert await fleet.ask(tell, Nothing()) == {"fail_threshold": 2, "entry": "mine:run"}
    assert "differs from the fleet's" in capsys.readouterr().out
