"""Racing, batching and cancelling asyncio tasks, so that none is left running."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait for them, insisting, because nats-py can swallow a cancellation."""
    everyone = set(tasks)
    for task in everyone:  # seen, so asyncio does not report it later, even if this wait is cancelled too
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
    while running := {task for task in everyone if not task.done()}:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=1)


async def race(*runners: Coroutine[Any, Any, T]) -> T:
    """Run coroutines until one ends, cancel the others, and return or raise what it did."""
    tasks = [asyncio.create_task(runner) for runner in runners]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(tasks)
    results = [task.result() for task in done]
    return results[0]


async def each(runners: Iterable[Coroutine[Any, Any, object]], at_once: int = 64) -> None:
    """Run coroutines a few at a time. Pass a generator: after a failure no more are started."""
    queue = iter(runners)
    first = list(islice(queue, at_once))

    async def work(runner: Coroutine[Any, Any, object]) -> None:
        await runner
        for runner in queue:
            await runner

    if len(first) < 2:
        for runner in first:
            await work(runner)
        return
    tasks = [asyncio.create_task(work(runner)) for runner in first]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(tasks)
        for runner in first:
            runner.close()  # in case its task never began


class Rounds:
    """Does one piece of work for many callers at once. Each waits for a round that began after it asked."""

    def __init__(self) -> None:
        self._begun = self._done = 0
        self._ended: asyncio.Event | None = None

    async def join(self, work: Callable[[], Awaitable[object]]) -> None:
        needed = self._begun + 1
        while self._done < needed:
            if self._ended:
                await self._ended.wait()
                continue
            self._ended = ended = asyncio.Event()
            self._begun += 1
            try:
                await work()
                self._done = self._begun
            finally:
                self._ended = None
                ended.set()
