import asyncio

import pytest

from reknit.errors import BusUnavailable, Rejected
from reknit.model.change import Change
from reknit.model.events import Event
from reknit.model.places import Record, Table
from reknit.runtime import Worker
from reknit.store import table
from support.waiting import eventually


class Sum(Record):
    name: str
    total: int = 0
    note: str = ""


class Counted(Event, tag="sum.counted"):
    pass


SUMS = Table("sums", Sum)


async def blocked(ctx, record, reason):
    return Change(Sum(record.name, record.total, reason))


async def drive(fleet, step, failed=blocked):
    worker = Worker("counter", "Counts to three.", owns=[SUMS])
    worker.drives(SUMS, lambda _, it: it.total < 3 and not it.note, at=lambda it: it.total, failed=failed)(
        step
    )
    ctx = (await fleet.start(worker)).context_of("counter")
    await put(ctx, Sum("a"))
    return ctx


async def put(ctx, record):
    await ctx.update(SUMS, record.name, lambda _: Change(record))


async def outcome(ctx, name="a"):
    return await ctx.wait_for(SUMS, name, lambda it: it and (it.total >= 3 or it.note))


async def test_steps_keep_out_their_replicas_but_never_each_other(fleet, home):
    names, inside, steps = ("n157", "n333"), [], []  # their hashes begin alike
    meeting = asyncio.Barrier(2)

    def driver():
        worker = Worker("driver", "Counts to five, two sums in step.", owns=[SUMS])

        @worker.drives(SUMS, lambda ctx, it: it.total < 5)
        async def step(ctx, it):
            inside.append(it.name)
            steps.append((it.name, it.total, inside.count(it.name)))
            await meeting.wait()
            await ctx.amend(SUMS, it.name, lambda now: Change(Sum(now.name, now.total + 1)))
            inside.remove(it.name)

        return worker

    for _ in range(3):
        await fleet.start(driver())
    sums = table.Store(await fleet.bus(), SUMS)
    for name in names:
        await sums.update(name, lambda *_, name=name: Change(Sum(name)))
    await eventually(lambda: len(steps) >= 10 and not list(home.glob("locks/*")))
    assert sorted(steps) == sorted((name, total, 1) for name in names for total in range(5))


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Rejected("no such task"), "no such task"),
        (OSError("disk full"), "disk full"),
        (KeyError("a secret"), "the counter worker failed (KeyError); see its log"),
    ],
)
async def test_a_step_that_fails_runs_once_and_keeps_what_it_spent(fleet, error, reason):
    runs = []

    async def step(ctx, it):
        runs.append(it.total)
        it.total = 2
        raise error

    assert await outcome(await drive(fleet, step)) == Sum("a", 2, reason)
    assert runs == [0]


async def test_an_outcome_too_large_to_store_is_a_failure(fleet):
    async def step(ctx, it):
        it.note = "x" * 10_000_000
        return Change(it)

    assert "bytes" in (await outcome(await drive(fleet, step))).note


async def test_with_no_rule_for_failure_a_record_waits_until_it_changes(fleet):
    runs = []

    async def step(ctx, it):
        runs.append((it.name, it.total))
        return Change(Sum(it.name, 3 // it.total))

    ctx = await drive(fleet, step, failed=None)
    await eventually(lambda: runs)
    await put(ctx, Sum("b", 1))
    await outcome(ctx, "b")
    await put(ctx, Sum("a", 1))
    await outcome(ctx)
    assert runs == [("a", 0), ("b", 1), ("a", 1)]


async def test_a_step_is_run_again_after_an_outage(fleet):
    faults = [BusUnavailable("down")]

    async def step(ctx, it):
        if faults:
            raise faults.pop()
        return Change(Sum("a", 3))

    assert await outcome(await drive(fleet, step)) == Sum("a", 3)


@pytest.mark.parametrize("is_stored", [False, True])
async def test_an_outage_while_storing_repeats_neither_step_nor_rule(fleet, monkeypatch, is_stored):
    runs, save = [], table.Store._save

    async def fail_once(*arguments):
        monkeypatch.undo()
        if is_stored:
            await save(*arguments)
        raise BusUnavailable("no answer")

    async def step(ctx, it):
        runs.append(it.total)
        if not it.total:
            monkeypatch.setattr(table.Store, "_save", fail_once)
        return lambda stored: Change(Sum("a", stored.total + 1))

    worker = Worker("counter", "Counts to three.", owns=[SUMS])
    worker.drives(SUMS, lambda _, it: it.total < 3)(step)
    ctx = (await fleet.start(worker)).context_of("counter")
    await put(ctx, Sum("a"))
    await outcome(ctx)
    assert runs == [0, 1, 2]


async def test_the_outcome_of_a_step_that_was_overtaken_is_dropped(fleet):
    async def step(ctx, it):
        if it.total:
            return Change(Sum("a", 3, f"from {it.total}"))
        await put(ctx, Sum("a", 2))
        return Change(Sum("a", 3, "stale"))

    assert (await outcome(await drive(fleet, step))).note == "from 2"


async def test_a_step_is_cut_off_when_it_is_no_longer_wanted(fleet):
    began, ended = asyncio.Event(), asyncio.Event()

    async def step(ctx, it):
        began.set()
        try:
            await asyncio.Future()
        finally:
            ended.set()

    ctx = await drive(fleet, step)
    await began.wait()
    await put(ctx, Sum("a", note="cancelled"))
    await asyncio.wait_for(ended.wait(), 30)
    assert await ctx.get(SUMS, "a") == Sum("a", note="cancelled")


async def test_waiting_sees_a_record_appear_with_its_event_and_go(fleet):
    ctx = (await fleet.start(Worker("counter", "Owns sums.", owns=[SUMS]))).context_of("counter")
    seen = []
    waiting = asyncio.create_task(ctx.wait_for(SUMS, "a", lambda it: seen.append(it) or it))
    await eventually(lambda: seen)
    await put(ctx, Sum("other"))
    writing = asyncio.create_task(
        ctx.update(SUMS, "a", lambda _: Change(Sum("a"), Counted(name="a", summary="")))
    )
    assert await waiting == Sum("a")
    assert (seen, len(await fleet.events("sum.counted"))) == ([None, Sum("a")], 1)
    await writing

    waiting = asyncio.create_task(ctx.wait_for(SUMS, "a", lambda it: it is None))
    await ctx.delete(SUMS, "a")
    assert await waiting is None
