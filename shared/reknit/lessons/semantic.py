"""How close lessons are to a task in meaning.

The model is fetched, loaded and run over new lessons in the background, so nobody need wait for it.
Until then, or if it fails, nothing is close, and ranking goes by words alone.
"""

import os
from collections.abc import Collection, Mapping
from functools import cache
from operator import attrgetter
from pathlib import Path

from reknit.embedding import onnx_model
from reknit.embedding.embedder import Embedder
from reknit.embedding.onnx_model import Embedding
from reknit.lessons.ranking import Closeness, searchable_text
from reknit.model.lessons import Lesson

EMBED_TIMEOUT = 0.25
"""Time enough to embed a new lesson or two."""

_END = 280  # characters from each end of a long task, which together about fill `onnx_model.TOKENS`


class SemanticIndex:
    """Measures how close lessons are to a task in meaning. Any thread may use it."""

    def __init__(self, name: str) -> None:
        self.name, self.embedder = name, Embedder(name)

    def add(self, lessons: Collection[Lesson], timeout: float = 0) -> set[str]:
        """Queue new lessons for embedding. Return the ids of those that are embedded within `timeout`."""
        return set(self._embed(lessons, "", timeout)[0])

    def closeness(self, lessons: Collection[Lesson], task: str, timeout: float = EMBED_TIMEOUT) -> Closeness:
        """Return for each embedded lesson the mean of two cosines: with all of it, and with its own task."""
        task = _ends(task.strip())
        known, sought = self._embed(lessons, task, timeout if task else 0)
        if not sought:
            return {}
        found = onnx_model.cosines(sought, [vector for pair in known.values() for vector in pair])
        return {id: (whole + own) / 2 for id, whole, own in zip(known, found[::2], found[1::2], strict=True)}

    def closeness_of_texts(self, texts: Mapping[str, str], task: str, timeout: float) -> Closeness:
        """Return the cosine with a task of each text that is embedded within `timeout`, by its key."""
        if not texts or self.embedder.fault:
            return {}
        done, sought = self.embedder.embed(texts, _ends(task.strip()), timeout)
        return dict(zip(done, onnx_model.cosines(sought, list(done.values())), strict=True)) if sought else {}

    def _embed(
        self, lessons: Collection[Lesson], task: str, timeout: float
    ) -> tuple[dict[str, tuple[Embedding, Embedding]], Embedding | None]:
        texts = {}
        for lesson in sorted(lessons, key=attrgetter("ts")):
            texts[lesson.id] = whole = searchable_text(lesson)
            texts[f"task of {lesson.id}"] = lesson.tasks[-1] if lesson.tasks else whole
        done, sought = self.embedder.embed(texts, task, timeout)
        pairs = ((it.id, done.get(it.id), done.get(f"task of {it.id}")) for it in lessons)
        return {id: (whole, own) for id, whole, own in pairs if whole and own}, sought


def _ends(task: str) -> str:
    """Return a long task's start and end, since what it asks may stand before its background or after it.

    Unlike `text.trim`, it cuts between words and leaves no mark for the model to read.
    """
    if len(task) <= 2 * _END:
        return task
    return task[:_END].rsplit(" ", 1)[0] + "\n" + task[-_END:].split(" ", 1)[-1]


def index_for(setting: bool | str, workspace: Path) -> SemanticIndex | None:
    """Return the process's one copy of the model that `[lessons] embeddings` asks for."""
    if isinstance(setting, str):
        folder = workspace / os.path.expanduser(setting)  # noqa: PTH111, which raises for an unknown user
        return _shared(str(folder) if folder.is_dir() else setting, os.getpid())
    return _shared(onnx_model.DEFAULT_MODEL, os.getpid()) if setting and onnx_model.is_installed() else None


@cache
def _shared(name: str, _pid: int) -> SemanticIndex:
    return SemanticIndex(name)
