"""Reading KV buckets. Writing is the runtime's job, through a record's outbox."""

from collections.abc import AsyncIterator

from reknit.bus import streams
from reknit.bus.connection import Bus
from reknit.bus.reader import Reader, StreamEntry
from reknit.model.places import Bucket, Key

Values = dict[str, bytes | None]
"""From each key, still escaped, to its value; None if it was deleted."""


async def get(bus: Bus, bucket: Bucket, key: Key) -> bytes | None:
    entry = await streams.last(bus, bucket.stream, bucket.subject(key))
    return None if entry is None or entry.deleted else entry.data


async def scan(bus: Bus, bucket: Bucket, under: Key | None = None) -> dict[str, bytes]:
    """Return every value, or those whose keys start with the names in `under`."""
    values = _values(bucket, await streams.since(bus, bucket.stream, 0, _pattern(bucket, under)))
    return {key: value for key, value in values.items() if value is not None}


async def watch(bus: Bus, bucket: Bucket, under: Key | None = None) -> AsyncIterator[Values]:
    """Yield everything that the bucket holds, and then each batch of changes."""
    async with Reader(bus, bucket.stream, _pattern(bucket, under)) as reader:
        yield _values(bucket, await reader.stored())
        async for batch in reader:
            yield _values(bucket, batch)


def _pattern(bucket: Bucket, under: Key | None) -> str:
    return f"{bucket.subject(under)}.>" if under else f"{bucket.prefix}>"


def _values(bucket: Bucket, entries: list[StreamEntry]) -> Values:
    return {
        entry.subject.removeprefix(bucket.prefix): None if entry.deleted else entry.data for entry in entries
    }
