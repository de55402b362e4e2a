"""Reading past events, and following the links between them."""

from reknit.bus import Bus, Reader, StreamEntry, streams
from reknit.errors import NotFound, Rejected
from reknit.model.events import AnyEvent
from reknit.model.streams import EVENTS
from reknit.model.tickets import fingerprint_of
from reknit.util import codec

_SEARCHED = 100_000  # how far back to look for the latest events of one kind


async def causal_chain(bus: Bus, of: str) -> list[AnyEvent]:
    """Return the events about an id, with all that led to them and all that followed, oldest first."""
    wanted = {of, fingerprint_of(of)}
    seqs: dict[str, int] = {}
    linked: dict[str, AnyEvent] = {}
    async with Reader(bus, EVENTS.name, "reknit.event.>") as reader:
        async for batch in reader.backlog():
            for entry in batch:
                if event := read(entry.data):
                    seqs[event.id] = entry.seq
                    if event.id == of or event.cause in linked or not wanted.isdisjoint(event.refs):
                        linked[event.id] = event
    if not linked:
        raise NotFound(f"no event of the last {EVENTS.keep / 86400:g} days has or mentions the id {of!r}")

    causes = [event.cause for event in linked.values()]
    while causes:
        cause = causes.pop()
        if cause in seqs and cause not in linked:
            stored = await streams.following(bus, EVENTS.name, seqs[cause] - 1)
            if stored and (event := read(stored.data)):
                linked[cause] = event
                causes.append(event.cause)
    return sorted(linked.values(), key=lambda event: seqs[event.id])


async def recent(bus: Bus, kind: str, count: int) -> list[AnyEvent]:
    """Return the latest events, of one noun or type if `kind` names it, oldest first."""
    return [event for entry in await latest(bus, kind, count) if (event := read(entry.data))]


async def latest(bus: Bus, kind: str, count: int) -> list[StreamEntry]:
    end = (await streams.extent(bus, EVENTS.name)).last
    start = max(end - max(count, _SEARCHED if kind else 0), 0)
    async with Reader(bus, EVENTS.name, subject_of(kind), after=start) as reader:
        entries = await reader.stored()
    return entries[max(len(entries) - count, 0) :]


def subject_of(kind: str) -> str:
    return f"reknit.event.{kind}.>" if kind else "reknit.event.>"


def read(data: bytes) -> AnyEvent | None:
    """Decode an event. Return None if something else was published on an event's subject."""
    try:
        return codec.decode(data, AnyEvent)
    except Rejected:
        return None
