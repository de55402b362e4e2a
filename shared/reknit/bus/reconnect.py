"""Running work on the bus, and reconnecting after each outage."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from reknit.bus.connection import Bus
from reknit.errors import Stalled
from reknit.util import tasks
from reknit.util.backoff import Backoff

T = TypeVar("T")

_SETTLED_SECONDS = 5


async def run_with_reconnect(
    url: str | None,
    name: str,
    work: Callable[[Bus], Coroutine[Any, Any, T]],
    on_fault: Callable[[Stalled, bool], object],
    *,
    as_agent: bool = False,
) -> T:
    """Run `work` on one connection after another, until it returns.

    `on_fault` hears of each interruption, and whether it is news or the last one over again.
    """
    backoff, clock = Backoff(longest=2), asyncio.get_running_loop().time
    last_error = None
    while True:
        connected_at = None
        try:
            async with await Bus.connect(url, name=name, as_agent=as_agent) as bus:
                connected_at = clock()
                return await tasks.race(work(bus), bus.dropped())
        except Stalled as fault:
            had_recovered = connected_at is not None and clock() - connected_at > _SETTLED_SECONDS
            on_fault(fault, had_recovered or str(fault) != last_error)
            last_error = str(fault)
        await asyncio.sleep(backoff.delay())
