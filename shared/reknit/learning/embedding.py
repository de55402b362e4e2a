"""A sentence-embedding model that runs on this machine. Its libraries are an extra, loaded when needed."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
INSTALL_HINT = "Run `pip install '.[embeddings]'` in reknit's folder."

_TOKENS = 128
_CHARACTERS = 2000

Vector = Any


@cache
def is_installed() -> bool:
    return all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))


class Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self._numpy, onnx, tokenizers = map(import_module, ("numpy", "onnxruntime", "tokenizers"))
        onnx.disable_telemetry_events()
        options = onnx.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        options.add_session_config_entry("session.disable_prepacking", "1")  # a second copy of the weights
        self._session = onnx.InferenceSession(weights, options)
        splitter = tokenizers.Tokenizer.from_file(str(tokenizer))
        splitter.padding, splitter.truncation = None, tokenizers.Truncation(_TOKENS)
        self._tokenizer = splitter.compile()

    def embed(self, text: str) -> Vector:
        """Of length one, in half precision."""
        tokens = self._tokenizer.encode(text[:_CHARACTERS].encode(errors="replace").decode())
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {it.name: self._numpy.array([given[it.name]], "int64") for it in self._session.get_inputs()}
        vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return (vector / self._numpy.linalg.norm(vector)).astype("float16")
