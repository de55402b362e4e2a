"""Connections that never leave the process, so that an agent's own tests cannot touch its fleet."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from tempfile import gettempdir
from traceback import walk_stack
from types import FrameType

from reknit.client.connection import LOCK, Connection
from reknit.errors import BusUnavailable
from reknit.model.calls import Call
from reknit.model.circuits import ProbeAnswer, ProbeRequest
from reknit.model.places import Endpoint, Reply, Request
from reknit.util import paths

_UNITTEST = ("unittest.main", "unittest.loader", "unittest.case")


class LocalConnection(Connection):
    """A connection with no bus and no spool. Calls go nowhere, and each process probes for itself."""

    no_workers = "This monitor has no workers to ask."

    def __init__(self) -> None:
        super().__init__(None, paths.home())
        self._synced.set()

    def send(self, skill: str, call: Call, *, at_once: bool) -> None:
        pass

    def flush(self) -> None:
        with LOCK:
            while self._collectors:
                self._collectors.pop(0)()

    def claim(self, claim: ProbeRequest) -> Future[ProbeAnswer | None]:
        nobody_to_ask: Future[ProbeAnswer | None] = Future()
        nobody_to_ask.set_result(None)
        return nobody_to_ask

    def release(self, claim: ProbeRequest) -> None:
        pass

    def ask(self, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
        raise BusUnavailable(self.no_workers)

    def _schedule(self, delay: float) -> None:
        pass

    def _start(self) -> None:
        pass


class TestRunConnection(LocalConnection):
    """The connection of a test run that names no bus. Its circuits are reset for each test."""

    no_workers = (
        "Under a test runner, a monitor has no bus unless it is given one: set REKNIT_URL, or pass url=."
    )
    wants_every_call = True

    def __init__(self) -> None:
        super().__init__()
        self._test: object = None

    def before_call(self) -> None:
        test = _current_test()
        if test is not None and test != self._test:
            with LOCK:
                self._test = test
                self.default_names.clear()
                for listener in self._listeners:
                    listener.reset()


def is_a_test_run() -> bool:
    """Return whether this process is pytest or unittest, or was started by pytest with no home of its own."""
    is_under_pytest = os.environ.keys() & {"PYTEST_VERSION", "PYTEST_CURRENT_TEST"}
    if is_under_pytest and ("_pytest.config" in sys.modules or not _has_a_home_of_its_own()):
        return True
    is_named_so = Path(sys.argv[0] if sys.argv else "").match("test*.py") or sys.argv[1:2] == ["test"]
    is_called_by_it = any(module in _UNITTEST for module, _ in _callers())
    return "unittest" in sys.modules and (is_named_so or is_called_by_it)


def _has_a_home_of_its_own() -> bool:
    return bool(os.environ.get("REKNIT_HOME")) or paths.home().is_relative_to(gettempdir())


def _current_test() -> object:
    for module, frame in _callers():
        if module == "unittest.case" and frame.f_code.co_name == "run":
            return frame.f_locals["self"].id()
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0] or None


def _callers() -> Iterator[tuple[str, FrameType]]:
    for frame, _ in walk_stack(sys._getframe()):
        yield frame.f_globals.get("__name__", ""), frame
