"""Handing a stream's messages to a handler, in order, from a stored checkpoint.

A handler can fail in three ways. `Rejected` means that the message is at fault: it becomes a dead
letter. `Stalled` means that nothing is: reading starts again from the checkpoint, for as long as it
takes. Anything else is a bug, which gets a few tries before the message becomes a dead letter.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar
from zlib import crc32

from structlog.contextvars import bound_contextvars

from reknit.bus import Reader, StreamEntry, streams
from reknit.errors import Rejected, Stalled
from reknit.model.change import Message, Position
from reknit.model.dead_letters import RETRY_HEADER
from reknit.model.places import Stream, Topic
from reknit.runtime.checkpoints import CHECKPOINTS, Checkpoint, advance
from reknit.runtime.context import Context, Started
from reknit.runtime.dead_letters import dead_letter
from reknit.runtime.lanes import Lanes
from reknit.util import tasks
from reknit.util.backoff import Backoff

T = TypeVar("T")

SHARDS = 16  # part of the stored format: checkpoints and records hold a position for each shard
_TRIES = 4
_SKIPS_NOTED_AFTER = 0.05
_PULLS_IN_A_BATCH = 3  # of a backlog: a record is written once for all its messages in a batch


@dataclass(frozen=True)
class Subscription(Generic[T]):
    name: str
    stream: Stream
    topic: Topic[T]
    handler: Callable[[Context, Sequence[Message[T]]], Awaitable[None]]
    by_name: bool  # a batch for each name, shared among replicas; otherwise one message at a time
    at_once: int = 1  # names
    gather: bool = False

    async def run(self, ctx: Context, started: Started) -> None:
        while True:
            reading = _Reading(self, ctx, (await streams.extent(ctx.bus, self.stream.name)).epoch)
            await tasks.race(reading.run(started), reading.keep_checkpoint(), reading.reassigned())


class _Reading(Generic[T]):
    """One pass over the stream, for the shards that are this replica's when it begins."""

    def __init__(self, subscription: Subscription[T], ctx: Context, epoch: int) -> None:
        self._subscription = subscription
        self._ctx = ctx
        self._id = f"{ctx.group}.{subscription.name}"
        self._shards = range(SHARDS if subscription.by_name else 1)
        self._mine = self._assigned()
        self._entries: dict[int, StreamEntry] = {}  # of the messages in hand
        self._lanes = Lanes[T](self._handle, subscription.at_once, subscription.gather)
        self._read_to = 0
        self._has_moved, self._has_handled = asyncio.Event(), asyncio.Event()
        self._checkpoint = Checkpoint(
            subscription.stream.name,
            subscription.topic.filter,
            epoch,
            done=[0 for _ in self._shards],
            holds=ctx.group == ctx.worker,  # a workspace that has gone for good must not fill the stream
        )

    def _assigned(self) -> set[int]:
        peers = self._ctx.session.replicas
        return {shard for shard in self._shards if peers.is_mine(self._ctx.group, (self._id, shard))}

    def _slots(self) -> list[int]:
        """Return this replica's places in the checkpoint. A handler that once took batches still has 16."""
        return [slot for slot in range(len(self._checkpoint.done)) if slot % len(self._shards) in self._mine]

    async def reassigned(self) -> None:
        while self._assigned() == self._mine:
            await self._ctx.session.replicas.changed()

    async def run(self, started: Started) -> None:
        await self._save_checkpoint()
        started()
        if not self._mine:
            await asyncio.Future()
        await tasks.race(self._read(), self._lanes.run(self._note_handled))

    async def _read(self) -> None:
        after = min(self._checkpoint.done[slot] for slot in self._slots())
        stream, subject = self._subscription.stream, self._checkpoint.subject
        async with Reader(self._ctx.bus, stream.name, subject, after=after, batch=stream.pull) as reader:
            while True:
                await self._lanes.room()
                if batch := await reader.next(pulls=_PULLS_IN_A_BATCH if self._subscription.by_name else 1):
                    await self._take(batch)

    async def _take(self, batch: list[StreamEntry]) -> None:
        messages = await self._decode(batch)
        for message in messages:
            if self._subscription.by_name:
                self._lanes.add(message, len(self._entries[message.position.seq].data))
            else:
                await self._handle([message])
        self._read_to = batch[-1].seq
        if not messages:
            self._has_moved.set()
        elif not self._subscription.by_name:
            self._note_handled()

    def _note_handled(self) -> None:
        self._has_handled.set()
        self._has_moved.set()

    async def keep_checkpoint(self) -> None:
        """Advance the checkpoint: at once past what was handled, and less eagerly past what was skipped."""
        saved = 0
        while True:
            await self._has_moved.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SKIPS_NOTED_AFTER):
                    await self._has_handled.wait()
            self._has_moved.clear()
            self._has_handled.clear()
            if (done := (self._lanes.oldest or self._read_to + 1) - 1) > saved:
                began = time.monotonic()
                await self._save_checkpoint(saved := done)
                await asyncio.sleep(min(2 * (time.monotonic() - began), _SKIPS_NOTED_AFTER))  # longer if busy

    async def _save_checkpoint(self, done: int = 0) -> None:
        mine = self._checkpoint
        for slot in self._slots():
            mine.done[slot] = max(mine.done[slot], done)
        key = mine.stream, self._ctx.group, self._subscription.name
        stored = await self._ctx.store(CHECKPOINTS).update(key, lambda stored, _: advance(stored, mine))
        if stored is None or stored.epoch != mine.epoch:
            raise Stalled(f"{mine.stream} was created anew")
        self._checkpoint = stored

    async def _handle(self, messages: list[Message[T]]) -> None:
        async with self._ctx.session.working():
            await self._deliver(messages)
        for message in messages:
            del self._entries[message.position.seq]

    async def _decode(self, batch: list[StreamEntry]) -> list[Message[T]]:
        topic, done, epoch = self._subscription.topic, self._checkpoint.done, self._checkpoint.epoch
        readers = [f"{self._subscription.name}/{shard}" for shard in self._shards]
        messages: list[Message[T]] = []
        bad: list[tuple[str, bytes]] = []

        def set_aside(reason: str, data: bytes) -> None:
            bad.append((reason, data))

        for entry in batch:
            try:
                name = topic.name_in(entry.subject)
                if name is None or entry.headers.get(RETRY_HEADER, self._id) != self._id:
                    continue
                slot = crc32(name.encode()) % len(done)
                shard = slot % len(readers)
                if shard in self._mine and entry.seq > done[slot]:
                    body = topic.decode(entry.data, name, set_aside)
                    messages.append(Message(name, body, entry.ts, Position(readers[shard], epoch, entry.seq)))
                    self._entries[entry.seq] = entry
            except Exception as error:  # decoding is pure, so trying again cannot help
                set_aside(_reason(error), entry.data)
            while bad:
                await self._dead_letter(entry, *bad.pop(), part=len(bad))
        return messages

    async def _deliver(self, messages: list[Message[T]]) -> None:
        """Handle messages; if that keeps failing, halve them until the one at fault is found."""
        with bound_contextvars(name=messages[0].name, seq=messages[0].position.seq):
            failure = await self._try(messages, tries=_TRIES if len(messages) == 1 else 1)
        if failure is None:
            return
        if half := len(messages) // 2:
            await self._deliver(messages[:half])
            await self._deliver(messages[half:])
        else:
            entry = self._entries[messages[0].position.seq]
            await self._dead_letter(entry, _reason(failure), entry.data)

    async def _try(self, messages: list[Message[T]], tries: int) -> Exception | None:
        backoff = Backoff()
        while True:
            try:
                await self._subscription.handler(self._ctx, messages)
            except Stalled:
                raise
            except Rejected as rejection:
                return rejection
            except Exception as bug:
                tries -= 1
                if not tries:
                    self._ctx.log.exception("handler failed")
                    return bug
                await asyncio.sleep(backoff.delay())
            else:
                return None

    async def _dead_letter(self, entry: StreamEntry, reason: str, data: bytes, part: int = -1) -> None:
        origin = f"{self._checkpoint.epoch}/{entry.seq}/{part}"
        await dead_letter(self._ctx, self._id, origin, entry.subject, reason, data)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Rejected) else f"{type(error).__name__}: {error}"
