"""A sentence-embedding model that runs on this machine. Its libraries are an extra, loaded when needed."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reknit.model.lessons import identity

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

INSTALL_HINT = "Run `pip install '.[embeddings]'` in reknit's folder."

CHARACTERS, TOKENS = 2000, 128
"""How much of a text is read."""

POOLED = "sentence_embedding"
"""The output by which a model stands for a whole text. Without it, the mean of the tokens does."""

Embedding = bytes
"""A vector of length one, in half precision."""


@cache
def is_installed() -> bool:
    return all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))


def cosines(task: Embedding, texts: Sequence[Embedding]) -> list[float]:
    """Return how close each text is to a task. A matrix product would wake threads in somebody's agent."""
    numpy = import_module("numpy")
    rows = numpy.frombuffer(b"".join([task, *texts]), "float16").reshape(len(texts) + 1, -1).astype("float32")
    return list(map(float, numpy.einsum("ij,j->i", rows[1:], rows[0])))


def file_version(weights: Path) -> str:
    """Return an id that changes when the file is replaced, without reading it."""
    status = weights.stat()
    return identity(weights, status.st_size, status.st_mtime_ns)


class Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self._numpy, self._onnx, tokenizers = map(import_module, ("numpy", "onnxruntime", "tokenizers"))
        self._onnx.disable_telemetry_events()
        self._weights, self._version = weights, file_version(weights)
        self._session: Any = self._open()
        splitter = tokenizers.Tokenizer.from_file(str(tokenizer))
        splitter.padding, splitter.truncation = None, tokenizers.Truncation(TOKENS)
        self._tokenizer = splitter.compile()

    def embed(self, text: str) -> Embedding:
        numpy = self._numpy
        self._session = self._session or self._open()
        tokens = self._tokenizer.encode(text[:CHARACTERS].encode(errors="replace").decode())
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {it.name: numpy.array([given[it.name]], "int64") for it in self._session.get_inputs()}
        names = [it.name for it in self._session.get_outputs()]
        outputs = [batch[0] for batch in self._session.run(None, inputs)]
        whole = outputs[names.index(POOLED)] if POOLED in names else outputs[0].mean(axis=0)
        return Embedding((whole / numpy.linalg.norm(whole)).astype("float16").tobytes())

    def unload(self) -> None:
        """Give the weights' memory back until the next text."""
        self._session = None
        if trim := getattr(import_module("ctypes").CDLL(None), "malloc_trim", None):
            trim(0)  # glibc would keep what is freed

    def _open(self) -> Any:
        if file_version(self._weights) != self._version:
            raise OSError("its weights were replaced")  # and their vectors would not match the earlier ones
        options = self._onnx.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        options.add_session_config_entry("session.disable_prepacking", "1")  # a second copy of the weights
        return self._onnx.InferenceSession(self._weights, options)
