"""Sending a process's last calls before it ends: by a normal exit, by `os._exit` or by SIGTERM."""

import asyncio
import atexit
import ctypes
import faulthandler
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import NoReturn

from reknit.client import background
from reknit.client.connection import LOCK
from reknit.client.eager_flush import is_daemonic
from reknit.util.processes import at_fork

_FLUSH_TIMEOUT = 3  # the most by which an abrupt end is put off

_os_kill, _signal_raise = os.kill, signal.raise_signal


class ExitFlush:
    """Runs `flush` on the background loop when the process ends, which it then does as it would have."""

    def __init__(self, flush: Callable[[], Awaitable[None]], has_work: Callable[[], bool]) -> None:
        self._flush, self._has_work = flush, has_work
        self._is_installed = False
        self._signal_pipe: int | None = None  # a pipe that SIGTERM writes to
        self._handler: object = None  # what `signal.getsignal` gives while nothing has replaced ours
        at_fork(after_in_child=self._after_fork)
        atexit.register(self._flush_now, None)

    def install(self) -> None:
        """Watch for the abrupt ends. SIGTERM is watched only while nothing else handles or ignores it."""
        if not self._is_installed:
            self._is_installed = True
            os._exit = self._wrap_exit(os._exit)  # type: ignore[assignment]
            os.kill, signal.raise_signal = self._kill, self._raise_signal
        can_watch = hasattr(faulthandler, "register") and self._signal_pipe is None and not is_daemonic()
        if can_watch and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            self._handler = signal.SIG_DFL
            with suppress(ValueError):  # only the main thread may set a handler
                signal.signal(signal.SIGTERM, self._on_sigterm)
                self._handler = self._on_sigterm
            read_end, self._signal_pipe = os.pipe()
            os.set_blocking(self._signal_pipe, False)
            # Python's handlers wait while the main thread is in C code. This one writes at once.
            is_chained = self._handler is not signal.SIG_DFL
            faulthandler.register(signal.SIGTERM, self._signal_pipe, all_threads=False, chain=is_chained)
            background.loop().call_soon_threadsafe(
                background.loop().add_reader, read_end, self._on_signal_pipe, read_end
            )

    def _flush_now(self, timeout: float | None) -> None:
        if self._has_work():
            background.block(background.submit(self._flush_within(timeout)), timeout)

    async def _flush_within(self, timeout: float | None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._flush(), timeout)

    def _wrap_exit(self, exit_now: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
        @wraps(exit_now)
        def flush_and_exit(status: int) -> NoReturn:
            try:
                self._flush_now(_FLUSH_TIMEOUT)
            finally:
                exit_now(status)

        return flush_and_exit

    def _kill(self, pid: int, number: int, /) -> None:
        if pid == os.getpid():
            self._before_signalling_itself(number)
        _os_kill(pid, number)

    def _raise_signal(self, number: int, /) -> None:
        self._before_signalling_itself(number)
        _signal_raise(number)

    def _before_signalling_itself(self, number: int) -> None:
        """Flush before a fatal SIGTERM. uvicorn handles one, restores the default and sends it again."""
        if number == signal.SIGTERM and signal.getsignal(number) is signal.SIG_DFL:
            self._flush_now(_FLUSH_TIMEOUT)

    def _on_sigterm(self, *_: object) -> None:
        """Hold the main thread while the calls leave, unless it has the lock that sending them needs."""
        if not self._is_the_handler():  # a later handler has passed the signal on, and decides what follows
            return
        if LOCK._is_owned():
            with suppress(OSError):
                os.write(self._signal_pipe or -1, b"!")
            return
        try:
            self._flush_now(_FLUSH_TIMEOUT)
        finally:
            _die()

    def _on_signal_pipe(self, read_end: int) -> None:
        os.read(read_end, 65536)
        if self._is_the_handler():
            self._ending = asyncio.ensure_future(self._flush_within(_FLUSH_TIMEOUT))
            self._ending.add_done_callback(lambda _: _die())

    def _is_the_handler(self) -> bool:
        return bool(signal.getsignal(signal.SIGTERM) == self._handler)

    def _after_fork(self) -> None:
        if self._signal_pipe is not None and self._is_the_handler():
            faulthandler.unregister(signal.SIGTERM)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._signal_pipe = None


def _die() -> None:
    """End by SIGTERM's default action. `signal.signal` would restore that only on the main thread."""
    ctypes.CDLL(None).signal(signal.SIGTERM, None)
    _os_kill(os.getpid(), signal.SIGTERM)
