"""A process's links to the fleet, and what becomes of them when it forks or ends."""

import asyncio
import logging
from pathlib import Path

from reknit.client import offline
from reknit.client.connection import LOCK, Connection
from reknit.client.shutdown import LastFlush
from reknit.util import paths
from reknit.util.processes import at_fork

_links: dict[tuple[str | None, Path], Connection] = {}
_for_tests = offline.TestRunConnection()

_log = logging.getLogger("reknit")


def shared(url: str | None) -> Connection:
    """Return this process's one link to a bus. A test run reaches only a bus that it names."""
    key = paths.given_url(url), paths.home()
    if key[0] is None and offline.is_a_test_run():
        return _for_tests
    with LOCK:
        return _links.get(key) or _links.setdefault(key, Connection(*key, on_start=_last_flush.install))


async def _flush_all() -> None:
    flushes = [link.flush_async() for link in list(_links.values()) if link.has_work]
    for outcome in await asyncio.gather(*flushes, return_exceptions=True):
        if isinstance(outcome, Exception):
            _log.warning("Calls were lost at exit: %s", outcome)


_last_flush = LastFlush(_flush_all, lambda: any(link.has_work for link in list(_links.values())))


def _after_fork() -> None:
    LOCK._at_fork_reinit()
    for link in _links.values():
        link.forked()


at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_after_fork)
