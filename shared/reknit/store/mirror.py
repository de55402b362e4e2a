"""A copy of a table in memory, which reads only what changed since it last looked."""

from collections.abc import AsyncIterator, Mapping
from typing import Generic

from reknit import limits
from reknit.bus import Bus, Reader, StreamEntry, streams
from reknit.model.places import R, Table
from reknit.store.table import Store
from reknit.util import tasks, times

_TRUSTED_FOR = limits.DEDUP_SECONDS / 2  # the mark of a deleted record lasts twice as long


class Mirror(Generic[R]):
    """A table's records in memory. They are shared with every reader, so never change one."""

    def __init__(self, table: Table[R]) -> None:
        self.records: dict[str, R] = {}  # by key, as it is spelled in a subject
        self.as_of = (0, 0)  # the table's epoch and sequence number
        self._table = table
        self._looked_at = 0.0
        self._rounds = tasks.Rounds()

    async def refresh(self, bus: Bus) -> None:
        """Take in all that was stored before this call."""
        await self._rounds.join(lambda: self._read_changes(bus))

    async def _read_changes(self, bus: Bus) -> None:
        table = self._table
        held = await streams.extent(bus, table.stream)
        is_recent = held.last == self.as_of[1] or times.now() - self._looked_at < _TRUSTED_FOR
        is_current = held.epoch == self.as_of[0] and is_recent
        after = self.as_of[1] if is_current else 0
        entries = []
        if held.last > after:
            entries = await streams.since(bus, table.stream, after, f"{table.prefix}>")
        self.records = _with(self.records if is_current else {}, bus, table, entries)
        self.as_of = held.epoch, max([held.last, *(entry.seq for entry in entries[-1:])])
        self._looked_at = times.now()


async def watch(bus: Bus, table: Table[R]) -> AsyncIterator[Mapping[str, R]]:
    """Yield all of a table's records, at first and after each change."""
    async with Reader(bus, table.stream, f"{table.prefix}>") as reader:
        yield (records := _with({}, bus, table, await reader.stored()))
        async for batch in reader:
            yield (records := _with(records, bus, table, batch))


def _with(records: dict[str, R], bus: Bus, table: Table[R], entries: list[StreamEntry]) -> dict[str, R]:
    """Apply entries to a copy of the records, so that whoever is reading them is not disturbed."""
    changed, store, prefix = dict(records) if entries else records, Store(bus, table), table.prefix
    for entry in entries:
        if (record := store.open(entry)) is None:
            changed.pop(entry.subject.removeprefix(prefix), None)
        else:
            changed[entry.subject.removeprefix(prefix)] = record
    return changed
