"""Which stretch of the event stream mentions which ids, so that following one need not read every event.

Each full stretch has one key, whose value holds a four-byte hash of every id in its events.
"""

from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from reknit.bus import Bus, StreamEntry, streams
from reknit.model.events import AnyEvent, read_event
from reknit.model.places import Bucket
from reknit.model.streams import EVENTS

INDEX = Bucket("event-index")
EVERY_SECONDS = 2
STRETCH = 500  # sequence numbers; it is part of the stored format

_STRETCHES_AT_ONCE = 40


class Stretch(NamedTuple):
    after: int
    hashes: bytes | None  # None if it is not indexed

    def may_mention(self, ids: Iterable[str]) -> bool:
        return self.hashes is None or any(_hash(id) in self.hashes for id in ids)


async def stretches(bus: Bus) -> list[Stretch]:
    """Return all the stretches that hold events, oldest first."""
    held = await streams.extent(bus, EVENTS.name)
    stored = {it.subject: it.data for it in await streams.since(bus, INDEX.stream, 0, f"{INDEX.prefix}>")}
    starts = range(max(held.first - 1, 0) // STRETCH * STRETCH, held.last, STRETCH)
    return [Stretch(after, stored.get(_subject(held.epoch, after))) for after in starts]


async def events_in(bus: Bus, after: int) -> list[tuple[int, AnyEvent]]:
    """Return a stretch's events, each with its sequence number."""
    entries = await streams.between(bus, EVENTS.name, after, after + STRETCH)
    return [(it.seq, event) for it in entries if (event := read_event(it.data))]


async def update(bus: Bus) -> None:
    """Index the stretches that have filled, and forget those that were purged."""
    held = await streams.extent(bus, EVENTS.name)
    start = max(held.first - 1, 0) // STRETCH * STRETCH
    while (oldest := await streams.following(bus, INDEX.stream, 0)) and _place(oldest) < (held.epoch, start):
        await streams.delete(bus, INDEX.stream, oldest.seq)
    if latest := await streams.last(bus, INDEX.stream, f"{INDEX.prefix}>"):
        start = max(start, _place(latest)[1] + STRETCH)
    for after in range(start, held.last - STRETCH + 1, STRETCH)[:_STRETCHES_AT_ONCE]:
        ids = {id for _, it in await events_in(bus, after) for id in (it.id, it.cause, *it.refs) if id}
        if len(hashes := b"".join(map(_hash, ids))) <= bus.max_payload:
            await bus.store(_subject(held.epoch, after), hashes)


def _subject(epoch: int, after: int) -> str:
    return INDEX.subject((str(epoch), str(after)))


def _place(entry: StreamEntry) -> tuple[int, ...]:
    return tuple(map(int, INDEX.key_in(entry.subject)))


def _hash(id: str) -> bytes:
    return crc32(id.encode(errors="replace")).to_bytes(4)
