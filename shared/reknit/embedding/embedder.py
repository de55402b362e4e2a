"""The one thread of a process that fetches, loads and runs an embedding model.

Tasks and lessons take turns, so that neither starves, and a newer lesson goes before an older one.
"""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

from reknit.embedding import model_files, onnx_model
from reknit.embedding.onnx_model import Embedding, Model
from reknit.embedding.vector_cache import VectorCache
from reknit.util.text import one_line

WAITERS = 8
"""Callers who may wait at once. In a burst the rest go without, so that a slow model holds up no queue."""

_TASK_SECONDS = 0.75
_RECENT_TASKS = 256  # an order that is tried again has the same task
_SPARE_TEXTS = 20_000
_UNLOAD_AFTER_SECONDS = 60
_RETRY_SECONDS = 60

_log = logging.getLogger("reknit")


class Embedder:
    """Embeds texts in the background, and caches them. Any thread may use it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fault: str | None = None
        self._loaded: tuple[Model, VectorCache] | None = None
        self._retry_at = 0.0
        self._texts: dict[str, str] = {}  # these four by key
        self._embedded: dict[str, Embedding] = {}  # of an earlier text, while the key is waiting
        self._waiting: dict[str, None] = {}  # the newest last
        self._not_looked_up: set[str] = set()  # waiting, and perhaps on disk
        self._asked: list[str] = []  # a task for each waiter, or ""
        self._tasks: dict[str, Embedding] = {}
        self._is_working = self._last_did_task = False
        self._changed = threading.Condition()
        self._in_native_code = threading.Lock()
        self._pid = os.getpid()
        atexit.register(self._stop)

    def embed(
        self, texts: Mapping[str, str], task: str, timeout: float
    ) -> tuple[dict[str, Embedding], Embedding | None]:
        """Return the embeddings that are ready within `timeout`, of the texts (oldest first) and the task.

        Once the model is loaded, the task is waited for a little longer.
        """
        with self._changed:
            if time.monotonic() >= self._retry_at:
                self._enqueue(texts)
                with self._waiter_slot(task) as may_wait:
                    if may_wait:
                        self._wait(task, timeout)
            done = {key: found for key in texts if (found := self._embedded.get(key))}
            return done, self._tasks.get(task)

    def _enqueue(self, texts: Mapping[str, str]) -> None:
        if len(self._texts) > len(texts) + _SPARE_TEXTS:
            self._forget()
        for key, text in texts.items():
            if self._texts.get(key) != text:
                self._waiting.pop(key, None)
                self._texts[key], self._waiting[key] = text, None
                self._not_looked_up.add(key)

    def _forget(self) -> None:
        self._texts, self._embedded, self._waiting, self._not_looked_up = {}, {}, {}, set()

    @contextmanager
    def _waiter_slot(self, task: str) -> Iterator[bool]:
        if may_wait := len(self._asked) < WAITERS:
            self._asked.append(task)
        try:
            if self._has_work() and not self._is_working:
                threading.Thread(target=self._work, name="reknit embedder", daemon=True).start()
                self._is_working = True
            self._changed.notify_all()
            yield may_wait
        finally:
            if may_wait:
                self._asked.remove(task)

    def _wait(self, task: str, timeout: float) -> None:
        def has_task() -> bool:
            return not task or task in self._tasks or not self._is_working

        latest = time.monotonic() + _TASK_SECONDS
        self._changed.wait_for(lambda: has_task() and not self._waiting, timeout)
        if self._loaded:
            self._changed.wait_for(has_task, latest - time.monotonic())

    def _next_task(self) -> str | None:
        return next((task for task in self._asked if task and task not in self._tasks), None)

    def _has_work(self) -> bool:
        return bool(self._waiting or self._next_task())

    def _work(self) -> None:
        try:
            self._loaded = self._loaded or self._load()
            while self._await_work(self._loaded[0]):
                with self._in_native_code:
                    self._step(*self._loaded)
        except Exception as error:  # the libraries raise plain exceptions
            self._report_failure(error)
            with self._changed:
                self._forget()
                self._loaded, self._tasks = None, {}
                self._is_working, self._retry_at = False, time.monotonic() + _RETRY_SECONDS
                self._changed.notify_all()

    def _load(self) -> tuple[Model, VectorCache]:
        weights, tokenizer = model_files.fetch(self.name, retry=False)
        with self._in_native_code:
            return Model(weights, tokenizer), VectorCache(weights)

    def _await_work(self, model: Model) -> bool:
        with self._changed:
            self._changed.notify_all()
            if self._changed.wait_for(self._has_work, _UNLOAD_AFTER_SECONDS):
                return True
        with self._in_native_code:
            model.unload()
        with self._changed:
            self._is_working = self._has_work()
            return self._is_working

    def _step(self, model: Model, stored: VectorCache) -> None:
        with self._changed:
            not_looked_up, self._not_looked_up = {key: self._texts[key] for key in self._not_looked_up}, set()
            newest = {key: self._texts[key] for key in islice(reversed(self._waiting), 1)}
            task = self._next_task()
        if not_looked_up:
            self._keep(not_looked_up, stored.load(not_looked_up.values()))
            return
        if task and not (self._last_did_task and newest):
            self._last_did_task = True
            self._remember(task, model.embed(task))
        else:
            self._last_did_task = False
            if not (found := stored.load(newest.values())):  # another process may have done it since
                found = {text: model.embed(text) for text in newest.values()}
                stored.save(found)
            self._keep(newest, found)
        self.fault = None

    def _keep(self, texts: Mapping[str, str], found: Mapping[str, Embedding]) -> None:
        with self._changed:
            for key, text in texts.items():
                if text in found and self._texts.get(key) == text:
                    self._embedded[key] = found[text]
                    self._waiting.pop(key, None)

    def _remember(self, task: str, embedded: Embedding) -> None:
        with self._changed:
            self._tasks[task] = embedded
            if len(self._tasks) > _RECENT_TASKS:
                del self._tasks[next(iter(self._tasks))]

    def _report_failure(self, error: Exception) -> None:
        why = onnx_model.INSTALL_HINT if isinstance(error, ImportError) else one_line(str(error), 300)
        is_news, self.fault = self.fault is None, f"the embedding model {self.name} cannot be used: {why}"
        if is_news:
            _log.warning("Lessons are ranked by their words alone, since %s", self.fault)

    def _stop(self) -> None:
        """Wait at exit for the thread to leave onnxruntime, or it would abort the process."""
        if os.getpid() == self._pid:
            self._in_native_code.acquire(timeout=10)
