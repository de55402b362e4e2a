"""The driver of long jobs: it runs one step after another on a record, and stores the outcome of each.

A step may be cut off at any line, and is then run again from the stored record. A graceful stop does not
wait for it.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from typing import Generic

from reknit.bus import Reader
from reknit.errors import ReknitError, Stalled
from reknit.model.change import Change
from reknit.model.places import Key, R, Table
from reknit.runtime.context import Context, Started
from reknit.store.table import Store
from reknit.util import files, paths, tasks
from reknit.util.backoff import Backoff

StepOutcome = Change[R] | Callable[[R], Change[R] | None] | None
"""The record's next state, or a rule that makes it from the record as it then stands, or nothing."""

Step = Callable[[Context, R], Awaitable[StepOutcome[R]]]
OnFailure = Callable[[Context, R, str], Awaitable[StepOutcome[R]]]

_GRACE_SECONDS = 0.25


@dataclass(frozen=True)
class StepDriver(Generic[R]):
    """The service behind `Worker.drives`."""

    table: Table[R]
    step: Step[R]
    when: Callable[[Context, R], bool]
    at: Callable[[R], object]
    failed: OnFailure[R] | None

    @property
    def name(self) -> str:
        return f"steps of {self.table.name}"

    async def run(self, ctx: Context, started: Started) -> None:
        store = Store(ctx.bus, self.table)
        changed: set[str] = set()
        running: dict[str, asyncio.Task[None]] = {}

        async def drive(subject: str) -> None:
            while subject in changed:
                changed.remove(subject)
                try:
                    await _through_outages(ctx, lambda: self._run_steps(ctx, subject))
                except Exception:
                    ctx.log.exception("set aside until it changes or the worker restarts", key=subject)
            del running[subject]

        try:
            async with Reader(ctx.bus, self.table.stream, f"{self.table.prefix}>") as reader:
                started()
                async for batch in reader:
                    changed.update(it.subject for it in batch if self._is_wanted(ctx, store.open(it)))
                    for subject in changed - running.keys():
                        running[subject] = asyncio.create_task(drive(subject))
        finally:
            await tasks.cancel(running.values())

    def _is_wanted(self, ctx: Context, record: R | None) -> bool:
        return record is not None and self.when(ctx, record)

    async def _run_steps(self, ctx: Context, subject: str) -> None:
        store, key = ctx.store(self.table), self.table.key_in(subject)

        async def called_off() -> None:
            await ctx.wait_for(self.table, key, lambda record: not self._is_wanted(ctx, record))
            await asyncio.sleep(_GRACE_SECONDS)  # the step itself may have just ended the work

        async with _machine_lock(subject):
            while (record := await store.wake(subject)) and self.when(ctx, record):
                await tasks.race(self._run_step(ctx, key, record), called_off())

    async def _run_step(self, ctx: Context, key: Key, before: R) -> None:
        record = deepcopy(before)
        try:
            outcome = await self.step(ctx, record)
            record = deepcopy(before)  # for `failed`, should the outcome be too large to store
            await self._store(ctx, key, before, outcome)
        except Exception as error:
            if isinstance(error, Stalled) or self.failed is None:
                raise
            reason = str(error) or type(error).__name__
            if not isinstance(error, ReknitError | OSError):
                ctx.log.exception("step failed", key=key)
                reason = f"the {ctx.worker} worker failed ({type(error).__name__}); see its log"
            await self._store(ctx, key, before, await self.failed(ctx, record, ctx.redactor.text(reason)))

    async def _store(self, ctx: Context, key: Key, before: R, outcome: StepOutcome[R]) -> None:
        """Store an outcome unless the record has moved on. An outage does not cost the step's work."""
        change: Change[R] | None = None

        def rule(stored: R) -> Change[R] | None:
            nonlocal change
            is_stored = change and change.state == stored  # by an attempt whose answer was lost
            if is_stored or not self.when(ctx, stored) or self.at(stored) != self.at(before):
                return None
            change = outcome(stored) if callable(outcome) else outcome
            return change

        if outcome:
            await _through_outages(ctx, lambda: ctx.amend(self.table, key, rule))


async def _through_outages(ctx: Context, work: Callable[[], Awaitable[object]]) -> object:
    backoff = Backoff(first=0.5, longest=60)
    while True:
        try:
            return await work()
        except Stalled as fault:
            ctx.log.warning("step is waiting", reason=str(fault))
            await asyncio.sleep(backoff.delay())


@asynccontextmanager
async def _machine_lock(subject: str) -> AsyncIterator[None]:
    """Keep out this machine's other replicas. Records never share a lock: one may wait for another."""
    path = paths.private("locks") / sha256(subject.encode()).hexdigest()
    while True:
        with path.open("w") as lock:
            while not files.try_lock(lock):
                await asyncio.sleep(_GRACE_SECONDS)
            if os.fstat(lock.fileno()).st_nlink:  # otherwise its last holder has removed it
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
