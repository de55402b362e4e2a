"""A copy of every lesson in memory, which reads only what changed since it last looked."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

from reknit import limits
from reknit.bus import Bus, Entry, Missing, Reader, streams
from reknit.model.lessons import LESSONS, Lesson
from reknit.runtime.store import Store

_EVERY_KEY = f"{LESSONS.prefix}>"
_TRUSTED_FOR = limits.DEDUP_SECONDS / 2  # the mark of a deleted record lasts twice as long


class Library:
    """Its lessons are shared with every reader: never change one."""

    def __init__(self) -> None:
        self.lessons: dict[str, Lesson] = {}
        self.as_of = (0, 0)  # the table's epoch and sequence number
        self._looked_at = 0.0
        self._lock = asyncio.Lock()

    async def refresh(self, bus: Bus) -> None:
        """Take in all that was stored before this call."""
        async with self._lock:
            held = await streams.extent(bus, LESSONS.stream)
            is_current = held.epoch == self.as_of[0] and time.time() - self._looked_at < _TRUSTED_FOR
            after = self.as_of[1] if is_current else 0
            entries = []
            if held.last > after:
                entries = await streams.since(bus, LESSONS.stream, after, _EVERY_KEY)
            self.lessons = _with(self.lessons if is_current else {}, bus, entries)
            self.as_of = held.epoch, max([held.last, *(entry.seq for entry in entries[-1:])])
            self._looked_at = time.time()


_libraries: WeakKeyDictionary[Bus, Library] = WeakKeyDictionary()


async def current(bus: Bus) -> Library:
    """The library that all users of this connection share, brought up to date."""
    library = _libraries.setdefault(bus, Library())
    with suppress(Missing):  # the lessons worker has never run
        await library.refresh(bus)
    return library


async def watch(bus: Bus) -> AsyncIterator[Mapping[str, Lesson]]:
    """Every lesson, at first and after each change."""
    async with Reader(bus, LESSONS.stream, _EVERY_KEY) as reader:
        lessons = _with({}, bus, await reader.stored())
        yield lessons
        async for batch in reader:
            yield (lessons := _with(lessons, bus, batch))


def _with(lessons: dict[str, Lesson], bus: Bus, entries: list[Entry]) -> dict[str, Lesson]:
    """A new dictionary if anything changed, so that whoever is reading the old one is not disturbed."""
    changed = dict(lessons) if entries else lessons
    for entry in entries:
        if lesson := Store(bus, LESSONS).open(entry):
            changed[lesson.id] = lesson
        else:
            changed.pop(entry.subject.removeprefix(LESSONS.prefix), None)
    return changed
