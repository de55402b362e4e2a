"""Records that change by compare-and-set, together with their effects.

A change's effects are written into the record's outbox in the same step as its state, then
published, then struck out. Whoever next touches a record with a full outbox publishes it first, so
effects leave in order whichever process dies; JetStream drops the repeats by their ids.
"""

from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from inspect import isawaitable
from typing import Generic

import msgspec

from reknit import limits
from reknit.bus import Bus, Conflict, Reader, StreamEntry, buckets, streams
from reknit.errors import NewerFormat
from reknit.model.change import Change, Position
from reknit.model.places import Key, R, Table
from reknit.store.outbox import OutboxMessage, publish, to_message
from reknit.util import codec, names, times

Decision = Change[R] | Awaitable[Change[R] | None] | None

DUE_HEADER = "Reknit-Due"

_NULL = msgspec.Raw(b"null")
_ABANDONED_AFTER = 2.0  # an outbox still full after this long has lost its writer


class Envelope(msgspec.Struct, omit_defaults=True):
    """A record as it is stored."""

    format: int
    state: msgspec.Raw
    read: dict[str, tuple[int, int]] = msgspec.field(default_factory=dict)  # reader -> (epoch, seq)
    outbox: list[OutboxMessage] = msgspec.field(default_factory=list)

    def has_read(self, position: Position) -> bool:
        return position[1:] <= self.read.get(position.reader, (0, 0))


_decode = msgspec.json.Decoder(Envelope).decode


class Store(Generic[R]):
    def __init__(self, bus: Bus, table: Table[R]) -> None:
        self._bus = bus
        self._table = table

    async def get(self, key: Key) -> R | None:
        data = await buckets.get(self._bus, self._table, key)
        return None if data is None else self._open(_decode(data))

    async def scan(self, under: Key | None = None) -> list[R]:
        values = await buckets.scan(self._bus, self._table, under)
        return [state for data in values.values() if (state := self._open(_decode(data))) is not None]

    def open(self, entry: StreamEntry) -> R | None:
        """Return the record in an entry of the table's stream."""
        return None if entry.deleted else self._open(_decode(entry.data))

    async def find(self, name: str) -> R | None:
        entry = await streams.last(
            self._bus, self._table.stream, f"{self._table.prefix}*.{names.escape(name)}"
        )
        return self.open(entry) if entry else None

    async def wait_for(self, key: Key, until: Callable[[R | None], bool]) -> R | None:
        """Return the record once `until` holds of it, and the effects of its last change are published."""
        stream, subject = self._table.stream, self._table.subject(key)
        entry = await streams.last(self._bus, stream, subject)

        def is_reached(entry: StreamEntry | None) -> bool:
            is_published = entry is None or entry.deleted or not _decode(entry.data).outbox
            return is_published and until(entry and self.open(entry))

        if not is_reached(entry):
            async with Reader(self._bus, stream, subject, after=entry.seq if entry else 0) as reader:
                async for batch in reader:
                    if is_reached(entry := batch[-1]):
                        break
        return entry and self.open(entry)

    async def update(
        self,
        key: Key,
        rule: Callable[[R | None, int], Decision[R]],
        positions: Sequence[Position] = (),
    ) -> R | None:
        """Apply `rule` until its change is stored, and return the record as it then stands.

        `positions` are those of the messages behind the change, in order. The rule is told how many
        of them the record has already taken in, and is not called if that is all of them.
        """
        subject = self._table.subject(key)
        while True:
            revision, envelope = await self._load(subject)
            state = self._open(envelope)
            seen = bisect(positions, False, key=lambda position: not envelope.has_read(position))
            change = None if positions and seen == len(positions) else rule(state, seen)
            if isawaitable(change):
                change = await change
            if change is None:
                return state
            envelope.read.update((position.reader, position[1:]) for position in positions[seen:][-1:])
            envelope.format, envelope.state = self._table.format, msgspec.Raw(codec.encode(change.state))
            envelope.outbox = [to_message(effect) for effect in change.effects]
            with suppress(Conflict):
                revision = await self._save(subject, revision, envelope, change.state)
                await self._empty_outbox(subject, revision, envelope)
                return change.state

    async def wake(self, subject: str) -> R | None:
        """Load a record whose timer rang, finishing what its last writer left undone."""
        _, envelope = await self._load(subject)
        state = self._open(envelope)
        if state is None and (entry := await streams.last(self._bus, self._table.stream, subject)):
            is_spent = entry.deleted or _decode(entry.data) == envelope
            if is_spent and float(entry.headers.get(DUE_HEADER, 0)) <= times.now():
                await streams.delete(self._bus, self._table.stream, entry.seq)
        return state

    async def _load(self, subject: str) -> tuple[int, Envelope]:
        """Return a record's revision and envelope, with nothing left in its outbox."""
        entry = await streams.last(self._bus, self._table.stream, subject)
        if entry is None or entry.deleted:
            return entry.seq if entry else 0, Envelope(self._table.format, _NULL)
        envelope = _decode(entry.data)
        return await self._empty_outbox(subject, entry.seq, envelope), envelope

    async def _empty_outbox(self, subject: str, revision: int, envelope: Envelope) -> int:
        if not envelope.outbox:
            return revision
        state = self._open(envelope)
        await publish(self._bus, envelope.outbox)
        envelope.outbox = []
        with suppress(Conflict):  # whoever wrote meanwhile has emptied it
            return await self._save(subject, revision, envelope, state)
        return revision

    async def _save(self, subject: str, revision: int, envelope: Envelope, state: R | None) -> int:
        now = times.now()
        deadlines = [
            # A deleted record lingers, empty, to remember which messages it has read.
            now + limits.DEDUP_SECONDS if state is None else state.due(),
            now + _ABANDONED_AFTER if envelope.outbox else None,
        ]
        soonest = min((deadline for deadline in deadlines if deadline is not None), default=None)
        headers = {} if soonest is None else {DUE_HEADER: repr(soonest)}
        return await self._bus.compare_and_set(subject, revision, codec.encode(envelope), headers)

    def _open(self, envelope: Envelope) -> R | None:
        table = self._table
        if envelope.format > table.format:
            raise NewerFormat(
                f"reknit-{table.name} holds a record in format {envelope.format}, "
                f"and this release reads up to {table.format}; upgrade reknit"
            )
        if envelope.state == _NULL:
            return None
        if envelope.format == table.format:
            return msgspec.json.decode(envelope.state, type=table.kind)
        state = msgspec.json.decode(envelope.state)
        for step in range(envelope.format, table.format):
            state = table.migrations[step](state)
        return msgspec.convert(state, table.kind)
