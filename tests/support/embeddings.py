"""Embedding models for tests: real ones from the hub, and a tiny one with random weights."""

import json

import numpy as np
import pytest
from safetensors.numpy import save

from reknit.embedding import model_files

SMALL = "Xenova/all-MiniLM-L6-v2"


def downloaded(name):
    """Its files. They are downloaded once."""
    try:
        return model_files.fetch(name)
    except OSError as error:
        if "download failed" not in str(error):
            raise
        pytest.skip(f"the model cannot be downloaded: {error}")


def tiny_modernbert(**changes):
    """The files of its repository, which has no ONNX."""
    config = {
        "model_type": "modernbert",
        "hidden_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "global_attn_every_n_layers": 3,
        "local_attention": 128,
        "global_rope_theta": 80000.0,
        "local_rope_theta": 10000.0,
        "norm_eps": 1e-5,
        "hidden_activation": "gelu",
        **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), False),
    }
    shapes = {
        "embeddings.tok_embeddings": (4, 32),
        "layers.0.attn.Wqkv": (96, 32),
        "layers.0.attn.Wo": (32, 32),
        "layers.0.mlp.Wi": (64, 32),
        "layers.0.mlp.Wo": (32, 32),
        **dict.fromkeys(("embeddings.norm", "layers.0.mlp_norm", "final_norm"), 32),
    }
    draw = np.random.default_rng(0)
    words = {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "hotel": 1, "kernel": 2, "a": 3}}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": words,
    }
    return {
        "config.json": json.dumps(config | changes).encode(),
        "1_Pooling/config.json": b'{"pooling_mode_mean_tokens": true}',
        "model.safetensors": save({f"{name}.weight": draw.normal(size=it) for name, it in shapes.items()}),
        "tokenizer.json": json.dumps(tokenizer).encode(),
    }
