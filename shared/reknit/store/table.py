"""Records that change by compare-and-set, together with their effects.

A change's effects are written into the record's outbox in the same step as its state, then
published, then struck out. Whoever next touches a record with a full outbox waits for that, and
publishes it only if the writer seems to have died. So effects leave in order, and seldom twice;
JetStream drops the repeats by their ids.
"""

import asyncio
import time
from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from inspect import isawaitable
from typing import Generic, NamedTuple

import msgspec

from reknit import limits
from reknit.bus import Bus, Conflict, Reader, StreamEntry, buckets, streams
from reknit.errors import NewerFormat
from reknit.model.change import Change, Position
from reknit.model.places import Key, R, Table
from reknit.store.outbox import OutboxMessage, publish, to_message
from reknit.store.recent_writes import RecentWrites
from reknit.util import codec, names, times
from reknit.util.backoff import Backoff

Decision = Change[R] | Awaitable[Change[R] | None] | None

DUE_HEADER = "Reknit-Due"
TAGS_HEADER = "Reknit-Tags"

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


class _Loaded(NamedTuple):
    revision: int
    envelope: Envelope
    is_assumed: bool = False  # it was not read, so it may be out of date


class Store(Generic[R]):
    def __init__(self, bus: Bus, table: Table[R], recent: RecentWrites | None = None) -> None:
        self._bus = bus
        self._table = table
        self._recent = recent or RecentWrites()

    async def get(self, key: Key) -> R | None:
        data = await buckets.get(self._bus, self._table, key)
        return None if data is None else self._open(_decode(data))

    async def peek(self, key: Key) -> R | None:
        """Return a record as this process last wrote it, which may be out of date, or else as stored."""
        await self._recent.written(subject := self._table.subject(key))
        known = self._recent.get(subject)
        return self._open(_decode(known[1])) if known else await self.get(key)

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
        *,
        expect_new: bool = False,
    ) -> R | None:
        """Apply `rule` until its change is stored, and return the record as it then stands.

        `positions` are those of the messages behind the change, in order. The rule is told how many
        of them the record has already taken in, and is not called if that is all of them.
        """
        subject = self._table.subject(key)
        is_absent = expect_new and not self._recent.get(subject)
        loaded = (
            _Loaded(0, Envelope(self._table.format, _NULL), True)
            if is_absent
            else await self._recall(subject)
        )
        while True:
            revision, envelope, is_assumed = loaded
            state = self._open(envelope)
            seen = bisect(positions, False, key=lambda position: not envelope.has_read(position))
            try:
                change = None if positions and seen == len(positions) else rule(state, seen)
                if isawaitable(change):
                    change = await change
            except Exception:
                if is_assumed and (loaded := await self._load(subject)).revision != revision:
                    continue
                raise
            if change is None:
                if is_assumed and (loaded := await self._load(subject)).revision != revision:
                    continue
                return state
            envelope.read.update((position.reader, position[1:]) for position in positions[seen:][-1:])
            envelope.format, envelope.state = self._table.format, msgspec.Raw(codec.encode(change.state))
            envelope.outbox = [to_message(effect) for effect in change.effects]
            if not self._recent.is_writing(subject):
                with suppress(Conflict), self._recent.writing(subject):
                    revision = await self._save(subject, revision, envelope, change.state)
                    await self._empty_outbox(subject, revision, envelope, change.state)
                    return change.state
            loaded = await self._recall(subject)

    async def wake(self, subject: str, revision: int = 0) -> R | None:
        """Load a record whose timer rang at its latest revision, finishing what its writer left undone."""
        known = self._recent.get(subject)
        envelope = (
            _decode(known[1]) if known and known[0] == revision else (await self._load(subject)).envelope
        )
        state = self._open(envelope)
        if state is None and (entry := await streams.last(self._bus, self._table.stream, subject)):
            is_spent = entry.deleted or _decode(entry.data) == envelope
            if is_spent and float(entry.headers.get(DUE_HEADER, 0)) <= times.now():
                await streams.delete(self._bus, self._table.stream, entry.seq)
        return state

    async def _recall(self, subject: str) -> _Loaded:
        """Return a record as this process last wrote it, or else as it is stored."""
        await self._recent.written(subject)
        if known := self._recent.get(subject):
            return _Loaded(known[0], _decode(known[1]), is_assumed=True)
        return await self._load(subject)

    async def _load(self, subject: str) -> _Loaded:
        """Return a record as it is stored, with nothing left in its outbox."""
        backoff, give_up_at = Backoff(first=0.002, longest=0.1), time.monotonic() + _ABANDONED_AFTER
        while True:
            await self._recent.written(subject)
            entry = await streams.last(self._bus, self._table.stream, subject)
            if entry is None or entry.deleted:
                return _Loaded(entry.seq if entry else 0, Envelope(self._table.format, _NULL))
            if not (envelope := _decode(entry.data)).outbox:
                return _Loaded(entry.seq, envelope)
            is_abandoned = times.now() - entry.ts >= _ABANDONED_AFTER or time.monotonic() >= give_up_at
            if is_abandoned and not self._recent.is_writing(subject):
                with self._recent.writing(subject):
                    revision = await self._empty_outbox(subject, entry.seq, envelope, self._open(envelope))
                return _Loaded(revision, envelope)
            await asyncio.sleep(backoff.delay())

    async def _empty_outbox(self, subject: str, revision: int, envelope: Envelope, state: R | None) -> int:
        if not envelope.outbox:
            return revision
        await publish(self._bus, envelope.outbox)
        envelope.outbox = []
        with suppress(Conflict):  # whoever wrote meanwhile has emptied it
            return await self._save(subject, revision, envelope, state)
        return revision

    async def _save(self, subject: str, revision: int, envelope: Envelope, state: R | None) -> int:
        if envelope.outbox:
            due: float | None = times.now() + _ABANDONED_AFTER
        else:  # a deleted record lingers, empty, to remember which messages it has read
            due = times.now() + limits.DEDUP_SECONDS if state is None else state.due()
        headers = {} if due is None else {DUE_HEADER: repr(due)}
        if tags := state and state.tags():
            headers[TAGS_HEADER] = " ".join(map(names.escape, tags))
        data = codec.encode(envelope)
        revision = await self._bus.compare_and_set(subject, revision, data, headers)
        if not envelope.outbox:
            self._recent.remember(subject, revision, data)
        return revision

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
        return msgspec.json.decode(codec.encode(state), type=table.kind)  # JSON's keys may stand for numbers
