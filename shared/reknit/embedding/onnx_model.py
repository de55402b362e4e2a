"""A sentence-embedding model that runs on this machine. Its libraries are an extra, loaded when needed."""

import math
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from reknit.model.lessons import identity

DEFAULT_MODEL = "ibm-granite/granite-embedding-english-r2"
DEFAULT_REVISION = "47ea694b257b703fee9253d75c2b1f2985180498"
ADAPTER = Path(__file__).with_name("adapter.safetensors")
"""Small changes to the default's weights, which bring a task closer to the failures that it may repeat."""

INSTALL_HINT = "Run `pip install '.[embeddings]'` in reknit's folder."

CHARACTERS, TOKENS = 2000, 128
"""How much of a text is read."""

POOLED = "sentence_embedding"
"""The output by which a model stands for a whole text. Without it, the mean of the tokens does."""


class Embedding(NamedTuple):
    whole: bytes  # a vector of length one, in half precision
    tokens: bytes  # a bit for each dimension of each token: its sign

    @property
    def token_size(self) -> int:
        return math.ceil(len(self.whole) / 2 / 8)

    @property
    def is_well_formed(self) -> bool:
        return (
            bool(self.whole and self.tokens)
            and len(self.whole) % 2 == len(self.tokens) % self.token_size == 0
        )


@cache
def is_installed() -> bool:
    return all(
        map(find_spec, ("huggingface_hub", "numpy", "onnx", "onnxruntime", "safetensors", "tokenizers"))
    )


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
        states = outputs[0][1:-1] if len(outputs[0]) > 2 else outputs[0]  # without the marks at its ends
        return Embedding(
            (whole / numpy.linalg.norm(whole)).astype("float16").tobytes(),
            numpy.packbits(states > 0, axis=1).tobytes(),
        )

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
