"""One event loop in one daemon thread, for code that must never block its caller's.

It is a thread of the operating system even where gevent or eventlet has replaced `threading`. Their locks
belong to one such thread, so whatever both sides use comes from here.
"""

import asyncio
import importlib
import signal
import sys
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from reknit.util.processes import at_fork

T = TypeVar("T")

_POLL_SECONDS = 0.002
_LOCK_METHODS = (
    *("__enter__", "__exit__", "acquire", "release"),
    *("_is_owned", "_release_save", "_acquire_restore", "_at_fork_reinit"),
)


def _native(name: str) -> Any:
    """Return a member of `_thread` as it was before any monkey patching."""
    if gevent := sys.modules.get("gevent.monkey"):
        return gevent.get_original("_thread", name)
    eventlet = sys.modules.get("eventlet.patcher")
    return getattr(eventlet.original("_thread") if eventlet else importlib.import_module("_thread"), name)


def new_lock() -> Any:
    """Return a reentrant lock that the background thread can share with any other.

    Only its methods are kept, since eventlet swaps each lock that it can find for a green one.
    """
    lock = _native("RLock")()
    return type("Lock", (), {name: getattr(lock, name) for name in _LOCK_METHODS if hasattr(lock, name)})()


_lock = new_lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited: list[object] = []


def loop() -> asyncio.AbstractEventLoop:
    """Return this process's loop. A forked child gets its own, on which nothing of its parent's runs."""
    global _loop
    with _lock:
        if _loop is None:
            _loop = _start()
        return _loop


def _start() -> asyncio.AbstractEventLoop:
    """Start the thread, and have it make the loop: gevent ties a selector to the thread that made it."""
    made: list[asyncio.AbstractEventLoop | Exception] = []
    (pending := _native("allocate_lock")()).acquire()

    def run_loop() -> None:
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))  # those are the agent's
        try:
            made.append(running := asyncio.new_event_loop())
        except Exception as error:
            made.append(error)
            return
        finally:
            pending.release()
        running.run_forever()

    _native("start_new_thread")(run_loop, ())
    pending.acquire()
    if isinstance(made[0], Exception):
        raise made[0]
    return made[0]


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _lock:  # so that the work cannot begin before its future has a lock that both threads may use
        loop().call_soon_threadsafe(_await_submitter)
        future = asyncio.run_coroutine_threadsafe(work, loop())
        future._condition = threading.Condition(new_lock())
    return future


def _await_submitter() -> None:
    with _lock:
        pass


def run(work: Coroutine[Any, Any, T]) -> T:
    finish(future := submit(work))
    return future.result()


def finish(future: Future[Any], timeout: float | None = None) -> None:
    """Wait until a future from `submit` is done, or the time is up."""
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    wait(done, timeout)


def block(future: Future[Any], timeout: float | None) -> None:
    """Wait like `finish`, but let no green thread run meanwhile, so that a signal handler may use it."""
    (pending := _native("allocate_lock")()).acquire()
    future.add_done_callback(lambda _: pending.release())
    pending.acquire(timeout=-1 if timeout is None else timeout)


def wait(event: threading.Event, timeout: float | None = None) -> None:
    """Wait for an event that the background thread sets. A green thread cannot be woken so, and polls."""
    if threading.get_ident is _native("get_ident"):
        event.wait(timeout)
        return
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while not event.is_set() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _after_fork() -> None:
    global _lock, _loop
    if _loop is not None:
        # Collecting these would unregister and close sockets that the parent is still using.
        _inherited.append((_loop, asyncio.all_tasks(_loop)))
    _lock, _loop = new_lock(), None


at_fork(after_in_child=_after_fork)
