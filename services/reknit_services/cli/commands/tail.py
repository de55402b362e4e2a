"""`reknit tail`: print events as they happen."""

import sys

from reknit.bus import Bus, Reader, run_with_reconnect, streams
from reknit.errors import Stalled
from reknit.model.events import read_event
from reknit.model.streams import EVENTS
from reknit.util import codec
from reknit_services.cli.display import event_line
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common import event_log


async def command(
    kind: str = "", /, *, last: int = 10, once: bool = False, options: Options = DEFAULTS
) -> None:
    """Print events as they happen. With --json, one a line.

    Args:
        kind: Only events of this type, such as `circuit` or `ticket.opened`.
        last: How many recent events to begin with.
        once: Print those and stop. With --json, as one array.
    """
    async with await options.connect() as bus:
        end = (await streams.extent(bus, EVENTS.name)).last
        found = await event_log.latest(bus, kind, last)
    recent = [entry.data for entry in found if entry.seq <= end and read_event(entry.data)]
    if once and options.json:
        options.show([codec.loads(data) for data in recent], print)
        return
    for data in recent:
        _print(data, options)
    if not once:
        await _follow(event_log.subject_of(kind), end, options)


def _print(data: bytes, options: Options) -> None:
    if (event := read_event(data)) and options.json:
        print(codec.encode(codec.loads(data)).decode(), flush=True)
    elif event:
        event_line(event)


async def _follow(subject: str, after: int, options: Options) -> None:
    async def read(bus: Bus) -> None:
        nonlocal after
        after = min(after, (await streams.extent(bus, EVENTS.name)).last)
        async with Reader(bus, EVENTS.name, subject, after=after) as reader:
            async for batch in reader:
                for entry in batch:
                    _print(entry.data, options)
                    after = entry.seq

    def complain(fault: Stalled, is_news: bool) -> None:
        if is_news:
            print(f"reknit: waiting for the bus ({fault})", file=sys.stderr)

    await run_with_reconnect(options.url, "reknit cli", read, complain)
