"""Turns a ModernBERT embedding model into ONNX, since its publishers offer only weights for PyTorch.

The weights become 8-bit integers in a file beside the graph. onnxruntime maps that file instead of reading
it, so a model opens quickly, and all processes on a machine share one copy.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from safetensors import safe_open

from reknit.embedding.onnx_model import ADAPTER, POOLED, TOKENS
from reknit.util import files

_CONTRIB = "com.microsoft"  # onnxruntime's own operators
_ALIGNMENT = 2**14  # a mapping starts on a page
_MOST_INLINE = 1024  # bytes
_WORDS_DEPTH = 0.8  # of the layers; the later ones blend every token into the whole
_PLAIN = {"hidden_activation": "gelu", "attention_bias": False, "mlp_bias": False, "norm_bias": False}

Value = str  # its name in the graph


def configs(source: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the configs of the network and its pooling. Raise if they cannot be converted."""
    config, pooling = (json.loads((source / it / "config.json").read_bytes()) for it in ("", "1_Pooling"))
    if config.get("model_type") != "modernbert" or any(config.get(key) != it for key, it in _PLAIN.items()):
        raise ValueError("it has no ONNX file, and only a standard ModernBERT model can be converted")
    if not (pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode_mean_tokens")):
        raise ValueError("it pools neither by its first token nor by the mean")
    return config, pooling


def convert(source: Path, target: Path) -> None:
    """Convert a folder with `config.json`, `1_Pooling/config.json` and `model.safetensors`."""
    config, pooling = configs(source)
    data = target.with_suffix(".onnx_data")
    target.parent.mkdir(parents=True, exist_ok=True)
    data.unlink(missing_ok=True)  # another process may have it mapped
    weights = _reader(source / "model.safetensors")
    with data.open("wb") as file:
        graph = _Graph(file)
        words, last = _Encoder(graph, config, weights).encode("input_ids")
        if pooling.get("pooling_mode_cls_token"):
            whole = graph.add("Gather", last, np.int64(0), axis=1)
        else:
            whole = graph.add("ReduceMean", last, axes=[1], keepdims=0)
        onnx.save(graph.model("input_ids", {"token_embeddings": words, POOLED: whole}), target)


def _reader(path: Path) -> Callable[[str], Any]:
    """Return a reader of layers' weights, with the adapter's changes if it was trained on this model."""
    base: Any = safe_open(path, "numpy")
    adapter: Any = safe_open(ADAPTER, "numpy")
    adapted = adapter.keys() if adapter.metadata()["base_sha256"] == files.sha256(path) else ()

    def read(name: str) -> Any:
        weight = base.get_tensor(f"{name}.weight").astype("float32")
        if f"{name}.up" in adapted:
            weight += adapter.get_tensor(f"{name}.up").astype("float32") @ adapter.get_tensor(f"{name}.down")
        return weight

    return read


class _Graph:
    def __init__(self, data: BinaryIO) -> None:
        self._data = data
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self._node(operator, inputs, 1, attributes)[0]

    def split(self, value: Value, parts: int, axis: int = -1) -> list[Value]:
        return self._node("Split", (value,), parts, {"axis": axis})

    def model(self, token_ids: Value, outputs: dict[str, Value]) -> onnx.ModelProto:
        graph = helper.make_graph(
            [*self._nodes, *(helper.make_node("Identity", [it], [name]) for name, it in outputs.items())],
            "modernbert",
            [helper.make_tensor_value_info(token_ids, TensorProto.INT64, [1, "tokens"])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, ir_version=9, opset_imports=versions)

    def _node(self, operator: str, inputs: tuple[Any, ...], count: int, attributes: Any) -> list[Value]:
        given = [it if isinstance(it, Value) else self._constant(it) for it in inputs]
        results = [f"{operator}.{len(self._nodes)}.{number}" for number in range(count)]
        self._nodes.append(helper.make_node(operator, given, results, **attributes))
        return results

    def _constant(self, array: Any) -> Value:
        tensor = numpy_helper.from_array(np.asarray(array), f"constant.{len(self._constants)}")
        if len(data := tensor.raw_data) > _MOST_INLINE:
            offset = self._data.seek(-self._data.tell() % _ALIGNMENT, 1)
            set_external_data(tensor, Path(self._data.name).name, offset, self._data.write(data))
            tensor.ClearField("raw_data")
            tensor = TensorProto.FromString(tensor.SerializeToString())  # only a copy frees the bytes
        self._constants.append(tensor)
        return tensor.name


class _Encoder:
    """The network for one text, so with no padding."""

    def __init__(self, graph: _Graph, config: dict[str, Any], weight: Callable[[str], Any]) -> None:
        self._add, self._split, self._config, self._weight = graph.add, graph.split, config, weight
        self._heads = config["num_attention_heads"]
        self._head_size = config["hidden_size"] // self._heads

    def encode(self, ids: Value) -> tuple[Value, Value]:
        """Return the tokens' states while they still stand for their own words, and after the last layer."""
        add, config = self._add, self._config
        positions = add("Range", np.int64(0), add("Size", ids), np.int64(1))
        distances = add("Abs", add("Sub", add("Unsqueeze", positions, [1]), positions))
        is_far = add("Greater", distances, np.int64(config["local_attention"] // 2))
        window = add("Where", is_far, np.float32(-1e9), np.float32(0))
        wide, narrow = (
            self._rotary_tables(positions, config[f"{it}_rope_theta"]) for it in ("global", "local")
        )

        rows = add("Gather", self._weight("embeddings.tok_embeddings").astype("float16"), ids)
        states = self._norm(add("Cast", rows, to=TensorProto.FLOAT), "embeddings.norm")
        depths = []
        for number in range(config["num_hidden_layers"]):
            layer = f"layers.{number}"
            seen = self._norm(states, f"{layer}.attn_norm") if number else states
            sight = (narrow, window) if number % config["global_attn_every_n_layers"] else (wide, None)
            states = add("Add", states, self._attention(seen, f"{layer}.attn", *sight))
            states = add(
                "Add", states, self._feed_forward(self._norm(states, f"{layer}.mlp_norm"), f"{layer}.mlp")
            )
            depths.append(states)
        return depths[round(_WORDS_DEPTH * len(depths)) - 1], self._norm(states, "final_norm")

    def _attention(self, states: Value, name: str, rotary: list[Value], window: Value | None) -> Value:
        add = self._add
        heads = add("Reshape", self._linear(states, f"{name}.Wqkv"), [0, 0, 3 * self._heads, -1])
        queries, keys, values = self._split(add("Transpose", heads, perm=[0, 2, 1, 3]), 3, axis=1)
        keys = add("Transpose", self._rotate(keys, *rotary), perm=[0, 1, 3, 2])
        scores = add("MatMul", self._rotate(queries, *rotary), keys)
        scores = add("Mul", scores, np.float32(self._head_size**-0.5))
        mixed = add("MatMul", add("Softmax", add("Add", scores, window) if window else scores), values)
        joined = add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
        return self._linear(joined, f"{name}.Wo")

    def _rotary_tables(self, positions: Value, base: float) -> list[Value]:
        """Return the cosines and sines by which each token is rotated, to show its place."""
        speeds = base ** -(np.arange(0, self._head_size, 2) / self._head_size)
        angles = np.tile(np.outer(np.arange(TOKENS), speeds), 2).astype("float32")
        return [self._add("Gather", table, positions) for table in (np.cos(angles), np.sin(angles))]

    def _rotate(self, heads: Value, cosines: Value, sines: Value) -> Value:
        add, (first, second) = self._add, self._split(heads, 2)
        across = add("Concat", add("Neg", second), first, axis=-1)
        return add("Add", add("Mul", heads, cosines), add("Mul", across, sines))

    def _feed_forward(self, states: Value, name: str) -> Value:
        signal, gate = self._split(self._linear(states, f"{name}.Wi"), 2)
        gated = self._add("Mul", self._add("Gelu", signal, domain=_CONTRIB), gate)
        return self._linear(gated, f"{name}.Wo")

    def _linear(self, states: Value, name: str) -> Value:
        """Add an 8-bit linear layer. Each token has its own scale, since a few would dwarf the others."""
        add, weight, step, zero = self._add, self._weight(name).T, np.float32(1 / 127), np.uint8(128)
        scales = np.abs(weight).max(axis=0).clip(min=1e-12) * step
        peaks = add("Max", add("ReduceMax", add("Abs", states), axes=[-1]), np.float32(1e-12))
        small = add("QuantizeLinear", add("Div", states, peaks), step, zero)
        integers = np.round(weight / scales + 128).astype("uint8")  # signed ones overflow on some processors
        product = add("MatMulIntegerToFloat", small, integers, step, scales, zero, zero, domain=_CONTRIB)
        return add("Mul", product, peaks)

    def _norm(self, states: Value, name: str) -> Value:
        return self._add("LayerNormalization", states, self._weight(name), epsilon=self._config["norm_eps"])
