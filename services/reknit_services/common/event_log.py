"""Reading past events, and following the links between them."""

from operator import itemgetter

from reknit.bus import Bus, Reader, StreamEntry, streams
from reknit.errors import NotFound
from reknit.model.events import AnyEvent, read_event
from reknit.model.streams import EVENTS
from reknit.model.tickets import fingerprint_of
from reknit.store import event_index

_SEARCHED = 100_000  # how far back to look for the latest events of one kind


async def causal_chain(bus: Bus, of: str) -> list[AnyEvent]:
    """Return the events about an id, with all that led to them and all that followed, oldest first."""
    wanted = {of, fingerprint_of(of)}
    stretches = await event_index.stretches(bus)
    linked: dict[str, tuple[int, AnyEvent]] = {}
    for stretch in stretches:
        if stretch.may_mention([*wanted, *linked]):
            for seq, event in await event_index.events_in(bus, stretch.after):
                if event.id == of or event.cause in linked or not wanted.isdisjoint(event.refs):
                    linked[event.id] = seq, event
    if not linked:
        raise NotFound(f"no stored event has or mentions the id {of!r}")

    causes = {event.cause for _, event in linked.values() if event.cause} - linked.keys()
    for stretch in reversed(stretches):
        if causes and stretch.may_mention(causes):
            for seq, event in reversed(await event_index.events_in(bus, stretch.after)):
                if event.id in causes:
                    linked[event.id] = seq, event
                    causes = {*causes, event.cause or event.id} - linked.keys()
    return [event for _, event in sorted(linked.values(), key=itemgetter(0))]


async def recent(bus: Bus, kind: str, count: int) -> list[AnyEvent]:
    """Return the latest events, of one noun or type if `kind` names it, oldest first."""
    return [event for entry in await latest(bus, kind, count) if (event := read_event(entry.data))]


async def since(bus: Bus, kind: str, instant: float) -> list[AnyEvent]:
    """Return all the events of one noun or type from an instant on, oldest first."""
    after = await streams.first_since(bus, EVENTS.name, instant) - 1
    entries = await streams.since(bus, EVENTS.name, after, subject_of(kind))
    return [event for entry in entries if (event := read_event(entry.data))]


async def latest(bus: Bus, kind: str, count: int) -> list[StreamEntry]:
    end = (await streams.extent(bus, EVENTS.name)).last
    start = max(end - max(count, _SEARCHED if kind else 0), 0)
    async with Reader(bus, EVENTS.name, subject_of(kind), after=start) as reader:
        entries = await reader.stored()
    return entries[max(len(entries) - count, 0) :]


def subject_of(kind: str) -> str:
    return f"reknit.event.{kind}.>" if kind else "reknit.event.>"
