"""One event loop in one daemon thread, for code that must never block its caller's."""

import asyncio
import os
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited: list[object] = []


def loop() -> asyncio.AbstractEventLoop:
    """This process's loop. A forked child gets its own, on which nothing of its parent's runs."""
    global _loop
    with _lock:
        if _loop is None:
            fresh = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(fresh,), name="reknit", daemon=True).start()
            _loop = fresh
        return _loop


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, loop())


def run(work: Coroutine[Any, Any, T]) -> T:
    return submit(work).result()


def _run(running: asyncio.AbstractEventLoop) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))  # those are the agent's
    running.run_forever()


def _after_fork() -> None:
    global _lock, _loop
    if _loop is not None:
        # Collecting these would unregister and close sockets that the parent is still using.
        _inherited.append((_loop, asyncio.all_tasks(_loop)))
    _lock, _loop = threading.Lock(), None


os.register_at_fork(after_in_child=_after_fork)
