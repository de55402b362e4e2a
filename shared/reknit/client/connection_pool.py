"""A process's shared connections, and what becomes of them when it forks or ends."""

import asyncio
import logging
from pathlib import Path

from reknit.client import offline
from reknit.client.connection import LOCK, Connection
from reknit.client.shutdown import ExitFlush
from reknit.util import paths
from reknit.util.processes import at_fork

_connections: dict[tuple[str | None, Path], Connection] = {}
_for_tests = offline.TestRunConnection()

_log = logging.getLogger("reknit")


def shared(url: str | None) -> Connection:
    """Return this process's one connection to a bus. A test run reaches only a bus that it names."""
    key = paths.given_url(url), paths.home()
    if key[0] is None and offline.is_a_test_run():
        return _for_tests
    with LOCK:
        return _connections.get(key) or _connections.setdefault(
            key, Connection(*key, on_start=_exit_flush.install)
        )


async def _flush_all() -> None:
    flushes = [connection.flush_async() for connection in list(_connections.values()) if connection.has_work]
    for outcome in await asyncio.gather(*flushes, return_exceptions=True):
        if isinstance(outcome, Exception):
            _log.warning("Calls were lost at exit: %s", outcome)


_exit_flush = ExitFlush(
    _flush_all, lambda: any(connection.has_work for connection in list(_connections.values()))
)


def _after_fork() -> None:
    LOCK._at_fork_reinit()
    for connection in _connections.values():
        connection.forked()


at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_after_fork)
