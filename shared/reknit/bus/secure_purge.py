"""Purging a stream so that no secret of a purged message stays in the server's files.

A purge deletes the block files that it empties, and leaves the next one as it is. A full block goes with a
later purge, but the newest can stay for good, so the secrets that may lie in it are overwritten first.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import accumulate

from reknit.bus import streams
from reknit.bus.connection import Bus
from reknit.bus.reader import Reader, StreamEntry
from reknit.errors import BusUnavailable
from reknit.limits import MIB

_BLOCK_BYTES = 8 * MIB  # the largest of the files that the server keeps a stream in
_RECORD_BYTES = 30  # what it stores with each message, besides the subject, headers and data

# Overwriting one message holds up its stream for milliseconds. What there is no time for waits its turn.
_SECONDS = 3.0


async def purge(bus: Bus, stream: str, before: int, has_secret: Callable[[bytes], bool]) -> None:
    """Purge up to `before`, or as far as there was time to overwrite the messages that have a secret."""
    start = await _start_of_last_block(bus, stream)
    deadline = time.monotonic() + _SECONDS
    async with aclosing(_between(bus, stream, start, before)) as entries:
        async for entry in entries:
            if time.monotonic() > deadline:
                # Purging all that a stream holds deletes the newest block too.
                is_everything = before > (await streams.extent(bus, stream)).last
                before = before if is_everything else entry.seq
                break
            if has_secret(entry.data):
                await _overwrite(bus, stream, entry.seq)
            await asyncio.sleep(0)
    await streams.purge(bus, stream, before)


async def _between(bus: Bus, stream: str, start: int, end: int) -> AsyncGenerator[StreamEntry, None]:
    if start >= end:
        return
    async with Reader(bus, stream, ">", after=start - 1) as reader:
        async for batch in reader.backlog():
            for entry in batch:
                if entry.seq >= end:
                    return
                yield entry


async def _start_of_last_block(bus: Bus, stream: str) -> int:
    """Return a sequence number that no message in the newest block file comes before."""
    held = await streams.extent(bus, stream)
    count = held.messages * _BLOCK_BYTES // max(held.size, 1) * 5 // 4 + 1
    while (after := held.last - count) >= held.first:
        async with Reader(bus, stream, ">", after=after, headers_only=True) as reader:
            newest_first = (await reader.stored())[::-1]
        for entry, total in zip(newest_first, accumulate(map(_stored_size, newest_first)), strict=True):
            if total > _BLOCK_BYTES:
                return entry.seq
        count *= 2
    return max(held.first, 1)


def _stored_size(entry: StreamEntry) -> int:
    """Return the least that a message takes in a block file, from what a reader of headers is told."""
    size = entry.headers.get("Nats-Msg-Size", "")
    return _RECORD_BYTES + len(entry.subject) + (int(size) if size.isdecimal() else 0)


async def _overwrite(bus: Bus, stream: str, seq: int) -> None:
    try:
        await bus.jetstream(f"STREAM.MSG.DELETE.{stream}", seq=seq)
    except BusUnavailable:
        entry = await streams.following(bus, stream, seq - 1)
        if entry and entry.seq == seq:  # otherwise another host got there first
            raise
