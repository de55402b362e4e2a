"""How close lessons are to a task in meaning.

The model is fetched, loaded and run over new lessons in the background, so nobody need wait for it.
Until then, or if it fails, nothing is close, and ranking goes by words alone.
"""

import atexit
import logging
import os
import threading
import time
from collections.abc import Collection
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from reknit.learning import embedding, model_files
from reknit.learning.embedding import Model, Vector
from reknit.learning.ranking import Closeness, subject_matter
from reknit.learning.vectors import Vectors
from reknit.model.lessons import Lesson
from reknit.text import one_line

BRIEFLY = 0.05
"""Time enough to embed a few new lessons."""

_AT_ONCE = 8
_SPARE_VECTORS = 20_000
_RETRY_SECONDS = 60
_COMMON_SHARE = 0.7  # of the lessons' mean, which says that they are errors at work and not what about
_TYPICAL_FROM = 20  # lessons; the mean of fewer is mostly their own meaning

_log = logging.getLogger("reknit")


class Meanings:
    """Any thread may use it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fault: str | None = None
        self._loaded: tuple[Model, Vectors] | None = None
        self._retry_at = 0.0
        self._vectors: dict[str, Vector] = {}  # by text
        self._waiting: dict[str, None] = {}  # texts, the newest last
        self._idle = threading.Event()
        self._idle.set()
        self._lock = threading.Lock()
        self._in_native_code = threading.Lock()
        self._pid = os.getpid()
        atexit.register(self._stop)

    def study(self, lessons: Collection[Lesson], patience: float = 0) -> dict[str, Vector]:
        """Have new lessons embedded. Return, by id, the vectors that there are once patience runs out."""
        texts = {lesson.id: subject_matter(lesson) for lesson in sorted(lessons, key=attrgetter("ts"))}
        with self._lock:
            if len(self._vectors) > len(texts) + _SPARE_VECTORS:
                self._vectors.clear()
            if time.monotonic() >= self._retry_at:
                self._waiting.update((text, None) for text in texts.values() if text not in self._vectors)
            if self._waiting and self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._work, name="reknit meanings", daemon=True).start()
        self._idle.wait(patience)
        return {id: vector for id, text in texts.items() if (vector := self._vectors.get(text)) is not None}

    def closeness(self, lessons: Collection[Lesson], task: str, patience: float = BRIEFLY) -> Closeness:
        vectors = self.study(lessons, patience if task.strip() else 0)
        if not (self._loaded and vectors and task.strip()):
            return {}
        numpy = import_module("numpy")
        try:
            rows = numpy.array([*vectors.values(), self._loaded[0].embed(task)], "float32")
        except Exception as error:  # the libraries raise plain exceptions
            self._complain(error)
            return {}
        rows -= _COMMON_SHARE * rows[:-1].sum(axis=0) / (len(vectors) + _TYPICAL_FROM)
        rows /= numpy.linalg.norm(rows, axis=1, keepdims=True)
        return dict(zip(vectors, (rows[:-1] * rows[-1]).sum(axis=1).tolist(), strict=True))

    def _work(self) -> None:
        try:
            self._loaded = self._loaded or self._load()
            while texts := self._take():
                self._embed(texts, *self._loaded)
        except Exception as error:  # the libraries raise plain exceptions
            self._complain(error)
            with self._lock:
                self._waiting, self._retry_at = {}, time.monotonic() + _RETRY_SECONDS
                self._idle.set()

    def _complain(self, error: Exception) -> None:
        why = embedding.INSTALL_HINT if isinstance(error, ImportError) else one_line(str(error), 300)
        is_news, self.fault = self.fault is None, f"the embedding model {self.name} cannot be used: {why}"
        if is_news:
            _log.warning("Lessons are ranked by their words alone, since %s", self.fault)

    def _load(self) -> tuple[Model, Vectors]:
        weights, tokenizer = model_files.fetch(self.name, insist=False)
        with self._in_native_code:
            loaded, self.fault = (Model(weights, tokenizer), Vectors(weights)), None
        return loaded

    def _take(self) -> list[str]:
        with self._lock:
            if not self._waiting:
                self._idle.set()
            return [self._waiting.popitem()[0] for _ in range(min(len(self._waiting), _AT_ONCE))]

    def _embed(self, texts: list[str], model: Model, stored: Vectors) -> None:
        with self._in_native_code:
            known = stored.load(texts)
            if new := {text: model.embed(text).tobytes() for text in texts if text not in known}:
                stored.save(new)
            for text, data in (known | new).items():
                self._vectors[text] = import_module("numpy").frombuffer(data, "float16")

    def _stop(self) -> None:
        """A thread that is in onnxruntime while Python shuts down would abort the process."""
        if os.getpid() == self._pid:
            self._in_native_code.acquire(timeout=10)


def chosen(setting: bool | str, workspace: Path) -> Meanings | None:
    """The process's one copy of the model that `[lessons] embeddings` asks for."""
    if isinstance(setting, str):
        folder = workspace / os.path.expanduser(setting)  # noqa: PTH111, which raises for an unknown user
        return _shared(str(folder) if folder.is_dir() else setting, os.getpid())
    return _shared(embedding.DEFAULT_MODEL, os.getpid()) if setting and embedding.is_installed() else None


@cache
def _shared(name: str, _pid: int) -> Meanings:
    return Meanings(name)
