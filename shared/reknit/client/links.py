"""A process's links to the fleet, and what becomes of them when it forks or ends."""

import atexit
import logging
import os
import sys
from pathlib import Path

from reknit import locate
from reknit.client.link import LOCK, Link

_links: dict[tuple[str | None, Path], Link] = {}

_log = logging.getLogger("reknit")


def shared(url: str | None) -> Link:
    """This process's one link to a bus."""
    key = locate.given_url(url), locate.home()
    with LOCK:
        return _links.get(key) or _links.setdefault(key, Link(*key, on_start=_flush_when_a_child_ends))


@atexit.register
def _flush_all() -> None:
    for link in list(_links.values()):
        try:
            if link.has_work:
                link.flush()
        except Exception as error:
            _log.warning("Calls were lost at exit: %s", error)


def _flush_when_a_child_ends() -> None:
    """multiprocessing ends a forked child without running `atexit`."""
    if finalizers := sys.modules.get("multiprocessing.util"):
        finalizers.Finalize(None, _flush_all, exitpriority=0)


def _after_fork() -> None:
    for link in _links.values():
        link.forked()
    LOCK.release()


os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_after_fork)
