"""Spooling each call at once in a process that is likely to be killed."""

import sys
import time

_EACH_SECOND = 1000


def is_daemonic() -> bool:
    processes = sys.modules.get("multiprocessing.process")
    return processes is not None and bool(processes.current_process().daemon)


class EagerFlush:
    """Decides when a call must be on disk before it returns, which is in a daemonic process.

    Leaving `with multiprocessing.Pool()` kills its workers, and a parent's exit any daemonic child.
    A SIGTERM handler would keep `terminate` from ending a worker that is stuck in C code.
    """

    def __init__(self) -> None:
        self._until = 0.0
        self._left = 0

    def is_due(self) -> bool:
        """Return whether this call should go to disk. Only so many do, so that a tight loop stays fast."""
        if not is_daemonic():
            return False
        if (now := time.monotonic()) > self._until:
            self._until, self._left = now + 1, _EACH_SECOND
        self._left -= 1
        return self._left >= 0
