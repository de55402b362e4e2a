"""Following a job or a repair of this workspace."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter, validators

from reknit.bus import Bus, Reader, api, run_with_reconnect, streams
from reknit.errors import Stalled
from reknit.model.places import Endpoint, Reply, Request
from reknit.model.streams import EVENTS
from reknit_services.cli.display import event_line
from reknit_services.cli.options import Options
from reknit_services.common import event_log

_PATIENCE = 120  # for a worker that is restarting
_POSITIVE = validators.Number(gt=0)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    iteration_minutes: Annotated[float | None, Parameter(validator=_POSITIVE, help="For one iteration.")] = (
        None
    )
    max_cost: Annotated[float | None, Parameter(validator=_POSITIVE, help="In dollars.")] = None


async def follow(
    options: Options,
    id: str,
    show: Endpoint[Request, Reply],
    request: Request,
    until: Callable[[Reply], bool],
) -> Reply:
    """Ask until the answer is final, meanwhile printing the new events that mention an id."""
    clock, after = asyncio.get_running_loop().time, None
    heard_at = clock()

    async def ask_on_each_event(bus: Bus) -> Reply:
        nonlocal after, heard_at
        after = (await streams.extent(bus, EVENTS.name)).last if after is None else after
        async with Reader(bus, EVENTS.name, "reknit.event.>", after=after) as reader:
            while not until(reply := await api.call(bus, show.at(options.workspace_id), request)):
                heard_at = clock()
                for entry in await reader.next():
                    after, event = entry.seq, event_log.read(entry.data)
                    if event and id in event.refs and not options.json:
                        event_line(event)
        return reply

    def give_up_in_time(fault: Stalled, _is_news: bool) -> None:
        if clock() - heard_at > _PATIENCE:
            raise fault

    return await run_with_reconnect(options.url, "reknit cli", ask_on_each_event, give_up_in_time)
