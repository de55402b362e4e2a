"""The fleet's lessons, for an agent that builds its own prompts."""

import asyncio
import logging
import os
import threading
import time
import weakref
from concurrent.futures import Future
from typing import Self

import msgspec

from reknit.bus import Bus, run_with_reconnect
from reknit.client import background
from reknit.lessons import briefing, semantic
from reknit.model.lessons import LESSONS, Lesson, identity
from reknit.settings import labels
from reknit.settings.lessons import LessonSettings
from reknit.settings.loader import load_for_agent
from reknit.store import mirror
from reknit.util import codec, files, names, paths, times

_BUDGET = LessonSettings().budget

_log = logging.getLogger("reknit")


class Lessons:
    """A watched copy of the lessons for a role and a node. With no role, those of every role.

    The copy is also kept on disk, and is used while the bus is away. The first read waits up to
    `wait` seconds for the bus, and as long for the embedding model; later ones make no round trip.
    Any thread may read.

    `embeddings` takes the place of the workspace's setting of that name.
    """

    def __init__(
        self,
        role: str | None = None,
        node: str | None = None,
        *,
        url: str | None = None,
        wait: float = 2,
        embeddings: bool | str | None = None,
        workspace: str | os.PathLike[str] | None = None,
    ) -> None:
        self.role = None if role is None else names.check(role)
        self.node = names.check(paths.node(node))
        self._workspace, self._wait = paths.workspace(workspace), wait
        self._waited_in: int | None = None  # a process id, since a forked child loads the model anew
        local = load_for_agent(self._workspace, "lessons")
        self._embeddings = local.lessons.embeddings if embeddings is None else embeddings
        self._labels = labels.here(self._workspace, local.project)
        self._cache = _LessonCache(self.role, self.node, url, wait)
        weakref.finalize(self, self._cache.stop).atexit = False

    @property
    def online(self) -> bool:
        """Whether the copy is following the bus now."""
        return self._cache.online

    def context(self, task: str = "", budget: int = _BUDGET) -> str:
        """Return standing rules, then the most relevant lessons, in at most `budget` characters."""
        return briefing.render(self.for_task(task), budget)[0]

    def for_task(self, task: str = "") -> list[Lesson]:
        """Return the lessons that `context` would tell, given room."""
        known = list(filter(self._labels.may_see, self._cache.read()))
        model = semantic.index_for(self._embeddings, self._workspace)
        timeout = semantic.EMBED_TIMEOUT if self._waited_in == os.getpid() else self._wait
        self._waited_in = os.getpid()
        return briefing.choose(
            known, task, role=self.role, node=self.node, now=times.now(), index=model, timeout=timeout
        )

    def close(self) -> None:
        """Stop watching. The copy can still be read."""
        self._cache.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _LessonCache:
    def __init__(self, role: str | None, node: str, url: str | None, wait: float) -> None:
        self._role, self._node, self._url, self._wait = role, node, url, wait
        self._file = paths.home() / "lessons" / f"{identity(role, node)}.json"
        self._lessons = self._saved()
        self._start()

    def read(self) -> list[Lesson]:
        if self._pid != os.getpid():  # a forked child needs a watch of its own
            self._start()
        background.wait(self._tried, max(self._wait_until - time.monotonic(), 0))
        return self._lessons

    def stop(self) -> None:
        if self._pid == os.getpid():
            self._watching.cancel()
            self._wait_until = 0.0

    def _start(self) -> None:
        self.online = False
        self._pid = os.getpid()
        self._tried = threading.Event()
        self._wait_until = time.monotonic() + self._wait
        self._watching: Future[None] = background.submit(self._keep_watching())

    async def _keep_watching(self) -> None:
        try:
            await run_with_reconnect(
                self._url, "reknit lessons", self._watch, self._go_offline, as_agent=True
            )
        finally:
            self._go_offline("it was closed")

    def _go_offline(self, why: object, _is_news: bool = True) -> None:
        _log.debug("using the last copy of the lessons: %s", why)
        self.online = False
        self._tried.set()

    async def _watch(self, bus: Bus) -> None:
        async for everything in mirror.watch(bus, LESSONS):
            began = time.monotonic()
            mine = [
                lesson
                for lesson in everything.values()
                if lesson.status == "active" and lesson.applies_to(self._role, self._node)
            ]
            if mine != self._lessons:
                self._save(mine)
                self._lessons = mine
            self.online = True
            self._tried.set()
            await asyncio.sleep(min(4 * (time.monotonic() - began), 1))  # the loop is shared: leave it time

    def _saved(self) -> list[Lesson]:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=list[Lesson])
        except (OSError, msgspec.DecodeError):
            return []

    def _save(self, lessons: list[Lesson]) -> None:
        """Save lessons before they are read, so that what an agent was once told is there offline."""
        try:
            files.write_atomically(self._file, codec.encode(lessons), private=True)
        except OSError as error:
            _log.debug("could not save the lessons: %s", error)
