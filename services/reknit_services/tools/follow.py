"""Following a long job from outside its worker: a build, a repair, an evolution or a piece of research."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NoReturn

from reknit.bus import Bus, Reader, StreamEntry, run_with_reconnect, streams
from reknit.errors import BusUnavailable, NotFound, Stalled
from reknit.model.events import AnyEvent, read_event
from reknit.model.places import Key, R, Table
from reknit.model.streams import EVENTS
from reknit.runtime.replicas import count_replicas
from reknit.store.table import Store
from reknit.util import tasks
from reknit_services.tools.target import Target

_RESTART_SECONDS = 120
_ALL_EVENTS = "reknit.event.>"


async def follow(
    target: Target,
    worker: str,
    table: Table[R],
    key: Key,
    until: Callable[[R], bool],
    on_event: Callable[[AnyEvent], object] = lambda _: None,
) -> R:
    """Return a job's record once `until` holds of it, and meanwhile pass each new event to `on_event`.

    It waits through a restart of the bus or of the job's worker, for two minutes at most.
    """
    clock, group = asyncio.get_running_loop().time, f"{worker}@{target.workspace_id}"
    heard_at, after = clock(), -1

    def pass_on(entries: Iterable[StreamEntry]) -> None:
        nonlocal after
        for entry in entries:
            after = entry.seq
            if event := read_event(entry.data):
                on_event(event)

    async def read_events(bus: Bus) -> None:
        async with Reader(bus, EVENTS.name, _ALL_EVENTS, after=after) as reader:
            async for batch in reader:
                pass_on(batch)

    async def notice_silence(bus: Bus) -> NoReturn:
        nonlocal heard_at
        while group in await count_replicas(bus, [group]):
            heard_at = clock()
        raise BusUnavailable(f"the {worker} worker of {target.folder} has stopped")

    async def wait(bus: Bus) -> R | None:
        nonlocal after
        after = after if after >= 0 else (await streams.extent(bus, EVENTS.name)).last
        reached = Store(bus, table).wait_for(key, lambda it: it is None or until(it))
        record = await tasks.race(reached, read_events(bus), notice_silence(bus))
        pass_on(await streams.since(bus, EVENTS.name, after, _ALL_EVENTS))
        return record

    def give_up_in_time(fault: Stalled, _is_news: bool) -> None:
        if clock() - heard_at > _RESTART_SECONDS:
            raise fault

    if record := await run_with_reconnect(target.url, "reknit cli", wait, give_up_in_time):
        return record
    raise NotFound(f"the {worker} worker no longer has a record of it")
