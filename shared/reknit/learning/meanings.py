"""How close lessons are to a task in meaning, by a sentence-embedding model that runs on this machine."""

import threading
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from reknit.errors import SettingsError
from reknit.learning.ranking import Closeness, subject_matter
from reknit.model.lessons import Lesson

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
_TOKENS = 128
_CHARACTERS = 2000


class Meanings:
    """`model` is a Hugging Face repository, or a folder laid out as one. All calls block; any thread may."""

    def __init__(self, model: str) -> None:
        try:
            self._numpy, onnx, tokenizers = map(import_module, ("numpy", "onnxruntime", "tokenizers"))
            options = onnx.SessionOptions()
            options.intra_op_num_threads = 1
            self._session = onnx.InferenceSession(_file(model, *_WEIGHTS), options)
            tokenizer = tokenizers.Tokenizer.from_file(_file(model, "tokenizer.json"))
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_TOKENS)
            self._tokenizer = tokenizer.compile()
        except ImportError as error:
            raise SettingsError(
                "ranking by meaning needs `pip install '.[embeddings]'` in reknit's folder"
            ) from error
        except Exception as error:  # both libraries raise plain exceptions
            raise SettingsError(f"the embedding model {model!r} cannot be loaded: {error}") from error
        self._vectors: dict[str, Any] = {}  # by text
        self._index: tuple[list[str], Any] = [], None
        self._studying = threading.Lock()

    def study(self, lessons: Iterable[Lesson], at_most: int | None = None) -> bool:
        """Embed what is new among these lessons, and forget all others. Returns whether none is left."""
        with self._studying:
            texts = {lesson.id: subject_matter(lesson) for lesson in lessons}
            vectors = {text: self._vectors[text] for text in texts.values() if text in self._vectors}
            new = [text for text in dict.fromkeys(texts.values()) if text not in vectors]
            self._vectors = vectors = vectors | {text: self._embed(text) for text in new[:at_most]}
            ids = [id for id, text in texts.items() if text in vectors]
            if new or ids != self._index[0]:
                self._index = ids, self._numpy.array([vectors[texts[id]] for id in ids])
            return len(ids) == len(texts)

    def closeness(self, task: str) -> Closeness:
        """For the lessons that have been studied."""
        ids, matrix = self._index
        if not (ids and task.strip()):
            return {}
        return dict(zip(ids, (matrix @ self._embed(task)).tolist(), strict=True))

    def _embed(self, text: str) -> Any:
        tokens = self._tokenizer.encode(text[:_CHARACTERS].encode(errors="replace").decode())
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {it.name: self._numpy.array([given[it.name]], "int64") for it in self._session.get_inputs()}
        vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector / self._numpy.linalg.norm(vector)


def _file(model: str, *names: str) -> str:
    """The first of these that the model has. The hub is asked only if none has been downloaded."""
    if (folder := Path(model).expanduser()).is_dir():
        found = [str(folder / name) for name in names if (folder / name).is_file()]
    else:
        hub = import_module("huggingface_hub")
        cached = (hub.try_to_load_from_cache(model, name) for name in names)
        if not (found := [path for path in cached if isinstance(path, str)]):
            for name in names:
                try:
                    return str(hub.hf_hub_download(model, name))
                except hub.errors.EntryNotFoundError:
                    continue
    if not found:
        raise FileNotFoundError(f"found no {' or '.join(names)}")
    return found[0]


def located(model: str, workspace: Path) -> str:
    """The setting `embeddings`, with a folder taken from the workspace."""
    return str(workspace / model) if (workspace / model).is_dir() else model
