"""How close embedded texts are to a task: as wholes, and then token by token.

A whole is mostly about the task's subject. The tokens notice the one detail, such as a tool or a file type,
that it shares with a lesson on another subject.

Nothing here multiplies matrices, which would wake a pool of threads in somebody's agent.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reknit.embedding.onnx_model import Embedding

_COMMON_SHARE = 0.8  # of the texts' mean, which says that they are errors at work and not what about
_CANDIDATES = 100
_AROUND = 500  # texts among which the candidates' neighbours are sought
_NEIGHBOURS = 10
_HUBNESS_WEIGHT = 0.4
_TOKEN_WEIGHT = 0.06
_FEWEST_TOKENS = 10  # a shorter task counts as if padded, since a word or two match something by chance


def closeness(task: Embedding, texts: Sequence[Embedding]) -> list[float]:
    """Score each text from about 0, unrelated to the task, to about 1, a repeat of it."""
    rows = _centred([*texts, task])
    cosines = np.einsum("ij,j->i", rows[:-1], rows[-1])
    around = np.argsort(-cosines)[:_AROUND]
    nearest = around[:_CANDIDATES]
    scores = np.zeros(len(texts))
    scores[nearest] = (
        cosines[nearest]
        - _HUBNESS_WEIGHT * _hubness(rows[nearest], rows[around])
        + _TOKEN_WEIGHT * _token_match(task, [texts[place] for place in nearest])
    )
    return list(map(float, scores))


def _centred(texts: Sequence[Embedding]) -> Any:
    rows = (
        np.frombuffer(b"".join(it.whole for it in texts), "float16").reshape(len(texts), -1).astype("float32")
    )
    rows -= _COMMON_SHARE * rows[:-1].mean(axis=0)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def _hubness(rows: Any, around: Any) -> Any:
    """Return how much each text is like many others. Such a text tends to be near any task."""
    hubness = np.sort(np.einsum("ik,jk->ij", rows, around))[:, -_NEIGHBOURS - 1 : -1].mean(axis=1)
    return hubness - hubness.mean()


def _token_match(task: Embedding, texts: Sequence[Embedding]) -> Any:
    """Return how much better than the others each text matches the task's tokens, in standard deviations."""
    distances = np.array([_distances(task, text) for text in texts])
    leads = (distances.mean(axis=0) - distances) / distances.std(axis=0).clip(min=1)
    return leads.sum(axis=1) / max(leads.shape[1], _FEWEST_TOKENS)


def _distances(task: Embedding, text: Embedding) -> Any:
    """Return the Hamming distance from each token of the task to the nearest one of the text."""
    size = task.token_size
    unit = f"u{math.gcd(size, 8)}"
    ours, theirs = (np.frombuffer(it.tokens, "u1").reshape(-1, size).view(unit) for it in (task, text))
    return np.bitwise_count(ours[:, None] ^ theirs).sum(axis=2, dtype="int32").min(axis=1)
