import asyncio
import sys

from reknit import codec, story, tasks
from reknit.backoff import Backoff
from reknit.bus import Bus, Reader, streams
from reknit.errors import BusUnavailable
from reknit.model.streams import EVENTS
from reknit_services.cli.display import event_line
from reknit_services.cli.options import DEFAULTS, Options


async def command(
    kind: str = "", /, *, last: int = 10, once: bool = False, options: Options = DEFAULTS
) -> None:
    """Print events as they happen. With --json, one a line.

    Parameters
    ----------
    kind
        Only events of this type, such as `circuit` or `ticket.opened`.
    last
        How many recent events to begin with.
    once
        Print those and stop. With --json, as one array.
    """
    async with await options.connect() as bus:
        end = (await streams.extent(bus, EVENTS.name)).last
        found = await story.latest(bus, kind, last)
    recent = [entry.data for entry in found if entry.seq <= end and story.read(entry.data)]
    if once and options.json:
        options.show([codec.loads(data) for data in recent], print)
        return
    for data in recent:
        _print(data, options)
    if not once:
        await _Follower(story.subject_of(kind), end, options).run()


def _print(data: bytes, options: Options) -> None:
    if (event := story.read(data)) and options.json:
        print(codec.encode(codec.loads(data)).decode(), flush=True)
    elif event:
        event_line(event)


class _Follower:
    def __init__(self, subject: str, after: int, options: Options) -> None:
        self._subject, self._after, self._options = subject, after, options

    async def run(self) -> None:
        backoff, was_connected = Backoff(longest=2), True
        while True:
            try:
                async with await self._options.connect() as bus:
                    was_connected = True
                    await tasks.race(self._read(bus), bus.dropped())
            except BusUnavailable:
                if was_connected:
                    print("reknit: waiting for the bus", file=sys.stderr)
                was_connected = False
                await asyncio.sleep(backoff.delay())

    async def _read(self, bus: Bus) -> None:
        self._after = min(self._after, (await streams.extent(bus, EVENTS.name)).last)
        async with Reader(bus, EVENTS.name, self._subject, after=self._after) as reader:
            while True:
                for entry in await reader.next():
                    _print(entry.data, self._options)
                    self._after = entry.seq
