"""The fleet's lessons, for an agent that builds its own prompts."""

import asyncio
import logging
import os
import threading
import time
from concurrent.futures import Future
from typing import Self

import msgspec

from reknit import codec, files, locate, names, tasks
from reknit.backoff import Backoff
from reknit.bus import Bus
from reknit.client import background
from reknit.errors import ReknitError
from reknit.learning import briefing, library
from reknit.model.lessons import Lesson, identity
from reknit.settings.lessons import LessonSettings

_BUDGET = LessonSettings().budget

_log = logging.getLogger("reknit")


class Lessons:
    """A watched copy of the lessons for a role and a node. With no role, those of every role.

    The copy is also kept on disk, and is used while the bus is away. The first read waits up to
    `wait` seconds for the bus; later ones make no round trip. Any thread may read.
    """

    def __init__(
        self, role: str | None = None, node: str | None = None, *, url: str | None = None, wait: float = 2
    ) -> None:
        self.role = None if role is None else names.check(role)
        self.node = names.check(locate.node(node))
        self.online = False
        self._url = url
        self._wait = wait
        self._file = locate.home() / "lessons" / f"{identity(self.role, self.node)}.json"
        self._lessons = self._saved()
        self._start()

    def context(self, task: str = "", budget: int = _BUDGET) -> str:
        """Standing rules, then the lessons most relevant to the task, in at most `budget` characters."""
        return briefing.render(self.for_task(task), budget)[0]

    def for_task(self, task: str = "") -> list[Lesson]:
        """The lessons that `context` would tell, given room."""
        if self._pid != os.getpid():
            self._start()
        self._tried.wait(max(self._patient_until - time.monotonic(), 0))
        return briefing.choose(self._lessons, task, role=self.role, node=self.node, now=time.time())

    def close(self) -> None:
        """Stop watching. The copy can still be read."""
        if self._pid == os.getpid():
            self._watching.cancel()
            self._tried.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        self._pid = os.getpid()
        self._tried = threading.Event()
        self._patient_until = time.monotonic() + self._wait
        self._watching: Future[None] = background.submit(self._keep_watching())

    async def _keep_watching(self) -> None:
        backoff = Backoff(longest=2)
        while True:
            try:
                async with await Bus.connect(self._url, name="reknit lessons") as bus:
                    await tasks.race(self._watch(bus), bus.dropped())
            except ReknitError as fault:
                _log.debug("using the last copy of the lessons: %s", fault)
            finally:
                self.online = False
                self._tried.set()
            await asyncio.sleep(backoff.delay())

    async def _watch(self, bus: Bus) -> None:
        async for everything in library.watch(bus):
            mine = [
                lesson
                for lesson in everything.values()
                if lesson.status == "active" and lesson.applies_to(self.role, self.node)
            ]
            if mine != self._lessons:
                self._save(mine)
                self._lessons = mine
            self.online = True
            self._tried.set()

    def _saved(self) -> list[Lesson]:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=list[Lesson])
        except (OSError, msgspec.DecodeError):
            return []

    def _save(self, lessons: list[Lesson]) -> None:
        """Before they can be read, so that what an agent has once been told is there offline."""
        try:
            files.write_atomically(self._file, codec.encode(lessons), private=True)
        except OSError as error:
            _log.debug("could not save the lessons: %s", error)
