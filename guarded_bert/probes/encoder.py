"""BERT's forward pass and masked-LM head. One tensor is in memory at a time, and is read once."""

from __future__ import annotations

import math
from typing import Callable, Iterator, NamedTuple, Sequence

import numpy as np

from ..families.variables import WORD_BIAS, WORD_TABLE
from .weights import POSITIONS, SEGMENTS, Array, Weights


class MaskedRow(NamedTuple):
    """A row without padding, the tokens to predict in it, and how to run the model on it."""

    ids: Array
    segments: Array
    asked: Array  # Positions.
    answers: Array
    heads: int
    activation: str


def _gelu(x: Array) -> Array:
    y = x * x  # In place from here on: this is the largest array of a layer.
    y *= 0.044715 * math.sqrt(2 / math.pi)
    y += math.sqrt(2 / math.pi)
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "linear": lambda x: x,
}


def losses(weights: Weights, masked_rows: Sequence[MaskedRow]) -> list[Array]:
    """For each row, the cross-entropy of each of its answers."""
    encoded = encode(weights, masked_rows)
    rows = _spans([len(row.ids) for row in masked_rows])
    x = np.concatenate([encoded[span][q.asked] for q, span in zip(masked_rows, rows)])
    spans = _spans([len(row.asked) for row in masked_rows])
    scope = "cls/predictions/transform"
    x = _activate(_dense(weights, f"{scope}/dense", x), masked_rows, spans)
    x = _normalise(weights, scope, x)
    answers, bias = np.concatenate([q.answers for q in masked_rows]), weights[WORD_BIAS]
    right, total = np.zeros(len(x)), np.full(len(x), -np.inf)
    for start, block, inside in _word_blocks(weights, answers):
        logits = x @ block.T + bias[start : start + len(block)]
        right[inside] = logits[inside, answers[inside] - start]
        top = logits.max(-1)
        total = np.logaddexp(total, top + np.log(np.exp(logits - top[:, None]).sum(-1)))
    return [(total - right)[span] for span in spans]


def encode(weights: Weights, masked_rows: Sequence[MaskedRow]) -> Array:
    """The last layer's output for each token, with the rows laid end to end."""
    spans = _spans([len(row.ids) for row in masked_rows])
    ids = np.concatenate([row.ids for row in masked_rows])
    x = weights[SEGMENTS][np.concatenate([row.segments for row in masked_rows])]
    x += weights[POSITIONS][np.concatenate([np.arange(len(q.ids)) for q in masked_rows])]
    for start, block, inside in _word_blocks(weights, ids):
        x[inside] += block[ids[inside] - start]
    x = _normalise(weights, "embeddings", x)
    for number in range(weights.depth):
        layer = f"encoder/layer_{number}"
        parts = [
            _dense(weights, f"{layer}/attention/self/{n}", x) for n in ("query", "key", "value")
        ]
        mixed = [_attend([p[span] for p in parts], q.heads) for q, span in zip(masked_rows, spans)]
        x = _rejoin(weights, f"{layer}/attention/output", x, np.concatenate(mixed))
        inner = _activate(_dense(weights, f"{layer}/intermediate/dense", x), masked_rows, spans)
        x = _rejoin(weights, f"{layer}/output", x, inner)
    return x


def _spans(lengths: Sequence[int]) -> list[slice]:
    return [slice(end - length, end) for length, end in zip(lengths, np.cumsum(lengths))]


def _word_blocks(weights: Weights, ids: Array) -> Iterator[tuple[int, Array, Array]]:
    for start, block in weights.blocks(WORD_TABLE):
        yield start, block, (ids >= start) & (ids < start + len(block))


def _activate(x: Array, masked_rows: Sequence[MaskedRow], spans: Sequence[slice]) -> Array:
    for row, span in zip(masked_rows, spans):
        x[span] = ACTIVATIONS[row.activation](x[span])
    return x


def _attend(parts: Sequence[Array], heads: int) -> Array:
    query, key, value = (part.reshape(len(part), heads, -1).transpose(1, 0, 2) for part in parts)
    scores = query @ key.transpose(0, 2, 1) / math.sqrt(query.shape[-1])
    scores = np.exp(scores - scores.max(-1, keepdims=True))
    scores /= scores.sum(-1, keepdims=True)
    return (scores @ value).transpose(1, 0, 2).reshape(parts[0].shape)


def _rejoin(weights: Weights, scope: str, residual: Array, branch: Array) -> Array:
    return _normalise(weights, scope, residual + _dense(weights, f"{scope}/dense", branch))


def _dense(weights: Weights, scope: str, x: Array) -> Array:
    y = x @ weights[f"{scope}/kernel"]
    y += weights[f"{scope}/bias"]
    return y


def _normalise(weights: Weights, scope: str, x: Array) -> Array:
    x = x - x.mean(-1, keepdims=True)
    x /= np.sqrt(np.square(x).mean(-1, keepdims=True) + 1e-12)
    x *= weights[f"{scope}/LayerNorm/gamma"]
    x += weights[f"{scope}/LayerNorm/beta"]
    return x
