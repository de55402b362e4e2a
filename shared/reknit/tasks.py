"""Ending asyncio tasks for certain."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait for them, insisting, because nats-py can swallow a cancellation."""
    everyone = set(tasks)
    while running := {task for task in everyone if not task.done()}:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=1)
    for task in everyone:
        task.cancelled() or task.exception()  # seen, so asyncio does not report it later


async def race(*runners: Coroutine[Any, Any, object]) -> None:
    """Run coroutines until one ends, cancel the others, and raise what it raised."""
    tasks = [asyncio.create_task(runner) for runner in runners]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(tasks)
    for task in done:
        task.result()


async def each(runners: Iterable[Coroutine[Any, Any, object]], at_once: int = 64) -> None:
    """Run coroutines a few at a time. Pass a generator: after a failure no more are started."""
    queue = iter(runners)

    async def work() -> None:
        for runner in queue:
            await runner

    tasks = [asyncio.create_task(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(tasks)
