"""Waking records when their stored deadlines come.

Each write carries the record's next deadline in a header, so watching a table's headers rebuilds
every timer after a restart. Only the next hour's are held in memory.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic

from reknit.bus import Reader, StreamEntry
from reknit.errors import Stalled
from reknit.model.places import Key, R, Table
from reknit.runtime.context import Context, Started
from reknit.store.table import DUE_HEADER
from reknit.util import tasks, times
from reknit.util.backoff import Backoff
from reknit.util.times import HOUR

_AT_ONCE = 512  # so that handlers which wait, as for a silent node, hold up no others
_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Timers(Generic[R]):
    table: Table[R]
    handler: Callable[[Context, Key, R], Awaitable[None]] | None = None

    @property
    def name(self) -> str:
        return f"timers of {self.table.name}"

    async def run(self, ctx: Context, started: Started) -> None:
        scheduler = _Scheduler(self, ctx)
        try:
            while True:
                await scheduler.watch(until=times.now() + HOUR, started=started)
        finally:
            await scheduler.stop()


class _Scheduler(Generic[R]):
    def __init__(self, timers: Timers[R], ctx: Context) -> None:
        self._timers = timers
        self._ctx = ctx
        self._alarms: dict[str, asyncio.TimerHandle] = {}
        self._awake: dict[str, asyncio.Task[None]] = {}
        self._rung: dict[str, int] = {}  # alarms still to be answered, each with the revision that set it
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def watch(self, until: float, started: Started) -> None:
        table = self._timers.table
        async with Reader(self._ctx.bus, table.stream, f"{table.prefix}>", headers_only=True) as reader:
            started()
            while times.now() < until or not reader.caught_up:
                for entry in await reader.next():
                    self._note(entry, horizon=until + HOUR / 60)

    async def stop(self) -> None:
        while self._alarms or self._awake:  # a task that is ending may set one more alarm
            for subject in list(self._alarms):
                self._clear(subject)
            await tasks.cancel(self._awake.values())
            self._awake = {subject: task for subject, task in self._awake.items() if not task.done()}

    def _note(self, entry: StreamEntry, horizon: float) -> None:
        self._clear(entry.subject)
        due = float(entry.headers.get(DUE_HEADER, "inf"))
        if due < horizon:
            self._set(entry.subject, due - times.now(), entry.seq)

    def _clear(self, subject: str) -> None:
        if alarm := self._alarms.pop(subject, None):
            alarm.cancel()

    def _set(self, subject: str, delay: float, revision: int = 0) -> None:
        # The extra millisecond keeps the loop's clock from ringing just before the wall clock agrees.
        loop = asyncio.get_running_loop()
        self._alarms[subject] = loop.call_later(delay + 0.001, self._ring, subject, revision)

    def _ring(self, subject: str, revision: int) -> None:
        self._clear(subject)
        if not self._ctx.session.replicas.is_mine(self._ctx.group, subject):
            self._set(subject, _POLL_SECONDS)  # in case its replica dies
            return
        self._rung[subject] = revision
        if subject not in self._awake:
            self._awake[subject] = asyncio.create_task(self._answer(subject))

    async def _answer(self, subject: str) -> None:
        """Wake one record, never twice at once."""
        backoff = Backoff(first=0.5, longest=60)
        try:
            while subject in self._rung:
                try:
                    await self._wake(subject, self._rung.pop(subject))
                except Exception as error:
                    self._ctx.log.warning(
                        "timer failed", key=subject, error=str(error), exc_info=not isinstance(error, Stalled)
                    )
                    self._rung[subject] = 0
                    await asyncio.sleep(backoff.delay())
        finally:
            del self._awake[subject]

    async def _wake(self, subject: str, revision: int) -> None:
        async with self._turns, self._ctx.session.working():
            record = await self._ctx.store(self._timers.table).wake(subject, revision)
            due = record.due() if record else None
            if record is None or due is None or self._timers.handler is None:
                return
            if due <= times.now():
                await self._timers.handler(self._ctx, self._timers.table.key_in(subject), record)
            if subject not in self._alarms:  # if nothing was written, no header will set the alarm again
                self._set(subject, max(due - times.now(), _POLL_SECONDS))
