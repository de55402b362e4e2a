"""What every adapter needs: a monitor, an observer and usage notes for each tool, and lessons."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from reknit.client import capture
from reknit.client.call_outcome import CallObserver, in_asyncio
from reknit.client.lessons import Lessons
from reknit.client.monitor import SkillMonitor
from reknit.errors import Rejected
from reknit.util import paths

T = TypeVar("T")
ToolFunction = Callable[..., Any] | None

_OBSERVERS_KEPT = 4096

_log = logging.getLogger("reknit")
_creating = threading.Lock()
_default_lessons: WeakKeyDictionary[SkillMonitor, Lessons | None] = WeakKeyDictionary()


class Adapter:
    """One agent's link to the fleet. What may wait has an `_async` twin, which waits in a thread."""

    def __init__(self, monitor: SkillMonitor | None, lessons: Lessons | bool) -> None:
        if not isinstance(monitor, SkillMonitor | None):
            raise TypeError(f"monitor takes a SkillMonitor, not {monitor!r}")
        if not isinstance(lessons, Lessons | bool):
            raise TypeError(f"lessons= takes True, False or a Lessons, not {lessons!r}")
        self._monitor, self._lessons = monitor, lessons
        self._observers: dict[tuple[str, object], CallObserver | None] = {}
        if not in_asyncio():
            self._monitor = self.monitor

    @property
    def monitor(self) -> SkillMonitor:
        if self._monitor is None:
            with _creating:
                self._monitor = _default_monitor(
                    paths.workspace(), paths.home(), os.environ.get("REKNIT_URL")
                )
        return self._monitor

    def observer(self, name: str, function: ToolFunction) -> CallObserver | None:
        """Return a tool's observer, or None if no skill can have its name."""
        key = _key(name, function)
        if key in self._observers:
            return self._observers.get(key)
        observer = None
        try:
            observer = self.monitor.tool_observer(name, function)
            observer.recorder.inspect_every_call()
        except Rejected as error:
            _log.warning("The tool %r is not monitored: %s", name, error)
        if len(self._observers) >= _OBSERVERS_KEPT:
            self._observers.clear()
        self._observers[key] = observer
        return observer

    async def observer_async(self, name: str, function: ToolFunction) -> CallObserver | None:
        if _key(name, function) in self._observers:
            return self.observer(name, function)
        return await off_the_loop(lambda: self.observer(name, function))

    def lessons(self, task: str) -> str:
        """Return the lessons for a task, or "". No trouble with them stops a run."""
        try:
            source = self._default_lessons() if self._lessons is True else self._lessons
            return source.context(task) if source else ""
        except Exception:
            _log.warning("Could not read the lessons", exc_info=True)
            return ""

    async def lessons_async(self, task: str) -> str:
        return "" if self._lessons is False else await off_the_loop(lambda: self.lessons(task))

    def _default_lessons(self) -> Lessons | None:
        monitor = self.monitor
        with _creating:
            if monitor not in _default_lessons:
                _default_lessons[monitor] = monitor.fleet_lessons(os.environ.get("REKNIT_ROLE") or None)
            return _default_lessons[monitor]


async def off_the_loop(work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if in_asyncio() else work()


def usage_notes(observer: CallObserver | None) -> str:
    return observer.recorder.usage_notes.text if observer else ""


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _key(name: str, function: ToolFunction) -> tuple[str, object]:
    """Return what identifies a tool, even if a new closure is made for each run."""
    decorated = getattr(function, "__reknit_observer__", None)
    return name, decorated if isinstance(decorated, CallObserver) else function and capture.code_of(function)


@cache
def _default_monitor(workspace: Path, _home: Path, _url: str | None) -> SkillMonitor:
    """Return the process's own monitor, so that an agent built for each request keeps its history."""
    return SkillMonitor(workspace=workspace)
