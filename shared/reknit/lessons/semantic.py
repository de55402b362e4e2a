"""How close lessons are to a task in meaning.

The model is fetched, loaded and run over new lessons in the background, so nobody need wait for it.
Until then, or if it fails, nothing is close, and ranking goes by words alone.
"""

import os
from collections.abc import Collection
from functools import cache
from importlib import import_module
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

# Closeness is measured against what all lessons have in common. A fleet with only a few cannot show that.
_BASELINE_TEXTS = (
    "Finish the assignment\nError: it did not work",
    "Water the plants in the greenhouse\nRuntimeError: the valve is stuck",
    "Tune the piano before the recital\nValueError: the pitch is out of range",
    "Bake a loaf of rye bread\nKeyError: 'flour'",
    "Chart the orbit of a comet\nTypeError: unsupported operand",
    "Knit a winter scarf\nHTTP 500: something went wrong",
    "Referee the chess match\nThe request was denied",
    "Paint the garden fence\nexit status 1",
    "Could you catalogue the fossils for us, please?",
    "I need someone to look after the horses on Tuesday.",
    "Write a short poem about the sea.",
    "Find out why the old clock runs slow, and fix it",
)


class SemanticIndex:
    """Measures how close lessons are to a task in meaning. Any thread may use it."""

    def __init__(self, name: str) -> None:
        self.name, self.embedder = name, Embedder(name)

    def add(self, lessons: Collection[Lesson], timeout: float = 0) -> set[str]:
        """Queue new lessons for embedding. Return the ids of those that are embedded within `timeout`."""
        return self._embed(lessons, "", timeout)[0].keys() - _BASELINE_TEXTS

    def closeness(self, lessons: Collection[Lesson], task: str, timeout: float = EMBED_TIMEOUT) -> Closeness:
        task = _ends(task.strip())
        known, sought = self._embed(lessons, task, timeout if task else 0)
        if not sought or len(known) <= len(_BASELINE_TEXTS):
            return {}
        scores = import_module("reknit.embedding.similarity").closeness(sought, list(known.values()))
        return {key: score for key, score in zip(known, scores, strict=True) if key not in _BASELINE_TEXTS}

    def _embed(
        self, lessons: Collection[Lesson], task: str, timeout: float
    ) -> tuple[dict[str, Embedding], Embedding | None]:
        texts = {lesson.id: searchable_text(lesson) for lesson in sorted(lessons, key=attrgetter("ts"))}
        return self.embedder.embed(texts | {text: text for text in _BASELINE_TEXTS}, task, timeout)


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
