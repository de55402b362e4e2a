"""A worker's handlers change between runs, and its buckets can be deleted under it."""

import asyncio
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from reknit.bus import streams
from reknit.model.change import Change, Put
from reknit.model.places import Record, Table, Topic
from reknit.model.streams import INTERNAL, MEMORY
from reknit.runtime import Worker, checkpoints
from reknit_services.tools.doctor import fleet as doctor
from support.waiting import eventually


class Sum(Record):
    total: int = 0


SUMS = Table("sums", Sum)
NUMBERS = Topic.of(int, INTERNAL, "reknit.internal.number.")


def adder(name="count", batches=False):
    worker = Worker("adder", "Adds.", owns=[SUMS])

    async def count(ctx, message):
        def add(before):
            total = (before or Sum()).total + message.body
            return Change(Sum(total), Put(MEMORY, message.name, total))

        await ctx.update(SUMS, message.name, add, once=message.position)

    async def count_each(ctx, messages):
        for message in messages:
            await count(ctx, message)

    if batches:
        worker.on_batches(NUMBERS, name=name)(count_each)
    else:
        worker.on(NUMBERS, name=name)(count)
    return worker


async def add_one_to_each(fleet):
    for name in "abcd":
        await fleet.publish(NUMBERS.subject(name), 1)


async def totals(fleet):
    await asyncio.wait_for(fleet.settle(), 60)
    return [await fleet.value(MEMORY, name) for name in "abcd"]


async def test_a_removed_worker_holds_messages_until_it_is_retired(fleet, processes):
    host = await fleet.start(adder())
    assert "stop it first" in (await processes.run("retire", "adder")).err
    await fleet.kill(host)
    await add_one_to_each(fleet)

    async def kept():
        await checkpoints.purge_handled(await fleet.bus(), INTERNAL, before=5)
        return (await streams.extent(await fleet.bus(), INTERNAL.name)).messages

    assert await kept() == 4
    assert (await processes.run("retire", "adder")).code == 0
    assert await kept() == 0
    assert "retired already" in (await processes.run("retire", "adder")).err


async def test_a_removed_handler_holds_no_messages_and_resumes_if_it_returns(fleet):
    host = await fleet.start(adder("old"))
    await add_one_to_each(fleet)
    assert await totals(fleet) == [1] * 4
    await fleet.kill(host)

    host = await fleet.start(Worker("adder", "Adds nothing."))
    await add_one_to_each(fleet)
    found = await doctor.examine(fleet.server.url, fleet.workspace, None)
    assert [it.status for it in found if "adder.old" in it.detail] == ["warning"]
    await checkpoints.purge_handled(await fleet.bus(), replace(INTERNAL, keep=-1))
    assert (await streams.extent(await fleet.bus(), INTERNAL.name)).messages == 0
    await fleet.kill(host)

    await fleet.start(adder("old"))
    await add_one_to_each(fleet)
    assert await totals(fleet) == [2] * 4
    assert not [
        it for it in await doctor.examine(fleet.server.url, fleet.workspace, None) if "adder.old" in it.detail
    ]


async def test_a_handler_may_change_between_single_messages_and_batches(fleet):
    await fleet.start(Worker("other", "Has the streams made."))
    for run, batches in enumerate((False, True, False, True), 1):
        await add_one_to_each(fleet)
        host = await asyncio.wait_for(fleet.start(adder(batches=batches)), 20)
        assert await totals(fleet) == [run] * 4
        await fleet.kill(host)


@pytest.mark.parametrize("bucket", [SUMS, MEMORY, checkpoints.CHECKPOINTS])
async def test_a_deleted_bucket_is_made_again(fleet, bucket):
    await fleet.start(adder())
    await (await fleet.bus()).jetstream(f"STREAM.DELETE.{bucket.stream}")
    await eventually(lambda: streams.extent(fleet._bus, bucket.stream))
    await add_one_to_each(fleet)
    await eventually(lambda: fleet.value(MEMORY, "d"))


async def test_giving_up_on_a_slow_worker_is_logged(fleet):
    worker = Worker("slow", "Never finishes.")
    worker.on(NUMBERS, name="wait")(lambda *_: asyncio.Event().wait())
    host = await fleet.start(worker)
    await add_one_to_each(fleet)
    with capture_logs() as logged:
        await host.context_of("slow").caught_up(INTERNAL, "slow", timeout=1)
    assert [(it["log_level"], it["workers"]) for it in logged] == [("warning", ["slow"])]


def test_a_decorator_returns_its_handler():
    worker = Worker("any", "Does nothing.", owns=[SUMS])

    async def handler(*_): ...

    decorators = (
        worker.on(NUMBERS, name="a"),
        worker.on_batches(NUMBERS, name="b"),
        worker.every(1),
        worker.on_due(SUMS),
    )
    assert [decorate(handler) for decorate in decorators] == [handler] * 4
