"""Long work on records, a step at a time, which a graceful stop does not wait for.

A step may be cut off at any line, and is then run again from the stored record.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Generic

from reknit.bus import Reader
from reknit.errors import Stalled
from reknit.model.places import R, Table
from reknit.runtime.context import Context, Started
from reknit.store.table import Store
from reknit.util import files, paths, tasks
from reknit.util.backoff import Backoff

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class StepDriver(Generic[R]):
    table: Table[R]
    wanted: Callable[[Context, R], bool]
    step: Callable[[Context, R], Awaitable[None]]

    @property
    def name(self) -> str:
        return f"errands of {self.table.name}"

    async def run(self, ctx: Context, started: Started) -> None:
        store = Store(ctx.bus, self.table)
        wanted: set[str] = set()
        running: dict[str, asyncio.Task[None]] = {}

        async def called_off(subject: str) -> None:
            """A step that ends the work itself gets a moment to finish."""
            was_wanted = True
            while was_wanted or subject in wanted:
                was_wanted = subject in wanted
                await asyncio.sleep(_POLL_SECONDS)

        async def take_step(subject: str) -> None:
            record = await store.wake(subject)
            if record and self.wanted(ctx, record):
                await self.step(ctx, record)
            else:
                await asyncio.sleep(_POLL_SECONDS / 10)  # the reader is about to hear of it

        async def drive(subject: str) -> None:
            backoff = Backoff(first=0.5, longest=60)
            while subject in wanted:
                try:
                    async with _alone(subject):
                        while subject in wanted:
                            await tasks.race(take_step(subject), called_off(subject))
                except Exception as error:
                    ctx.log.warning("step failed", error=str(error), exc_info=not isinstance(error, Stalled))
                    await asyncio.sleep(backoff.delay())
            del running[subject]

        try:
            async with Reader(ctx.bus, self.table.stream, f"{self.table.prefix}>") as reader:
                started()
                async for batch in reader:
                    for entry in batch:
                        record = store.open(entry)
                        (wanted.add if record and self.wanted(ctx, record) else wanted.discard)(entry.subject)
                    for subject in wanted - running.keys():
                        running[subject] = asyncio.create_task(drive(subject))
        finally:
            await tasks.cancel(running.values())


@asynccontextmanager
async def _alone(subject: str) -> AsyncIterator[None]:
    """Keeps out this machine's other replicas. Records never share a lock: one may wait for another."""
    path = paths.private("locks") / sha256(subject.encode()).hexdigest()
    while True:
        with path.open("w") as lock:
            while not files.try_lock(lock):
                await asyncio.sleep(_POLL_SECONDS)
            if os.fstat(lock.fileno()).st_nlink:  # otherwise its last holder has removed it
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
