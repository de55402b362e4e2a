import asyncio

from reknit.bus import Reader, reader, streams
from reknit.model.streams import INTERNAL
from reknit.util import tasks


async def test_pulls_that_expire_amid_traffic_lose_nothing_and_raise_nothing(fleet, monkeypatch):
    monkeypatch.setattr(reader, "_PULL_SECONDS", 0.005)
    bus, count, read = await fleet.bus(), 3000, []
    await streams.ensure(bus, INTERNAL)

    async def write():
        await tasks.each((fleet.publish("reknit.internal.n", 0) for _ in range(count)), at_once=4)

    async with Reader(bus, INTERNAL.name, "reknit.internal.n") as source:
        writing = asyncio.create_task(write())
        while len(read) < count:
            read += [entry.seq for entry in await source.next()]
        await writing
    assert read == list(range(1, count + 1))
