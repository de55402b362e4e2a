"""Child processes that do not outlive their purpose."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> Callable[[], object] | None:
    """Return a `preexec_fn` by which a child is told to end when its parent is killed. Linux only."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def kill_group(pid: int) -> None:
    """Kill a child that was started in its own session, and all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(pid, signal.SIGKILL)
        else:  # Windows, where this ends the child alone
            os.kill(pid, signal.SIGTERM)


def at_fork(**handlers: Callable[[], object]) -> None:
    """Register handlers as `os.register_at_fork` does, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)
