"""The variables of BERT's TensorFlow 2 ports: Model Garden's and Hugging Face's."""

from __future__ import annotations

import re
from typing import Iterable, Sequence

from .config import DEPTH, INNER_WIDTH, POSITIONS, SEGMENTS, VOCABULARY, WIDTH

# A variable's own name, and the config key behind each of its dimensions.
_DIMENSIONS = {
    r"word_embeddings/(embeddings|weight)$": (VOCABULARY, None),
    r"position_embeddings?/embeddings$": (POSITIONS, None),
    r"type_embeddings/embeddings$": (SEGMENTS, None),
    r"layer_(\._)?\d+/intermediate/(dense/)?kernel$": (WIDTH, INNER_WIDTH),
}
_LAYER = re.compile(r"(?:transformer|encoder)/layer_(?:\._)?(\d{1,9})/")


def object_sizes(shapes: Iterable[tuple[str, Sequence[int | None]]]) -> dict[str, int]:
    """The config keys that the variables imply. A key on which two encoders differ is left out."""
    values: dict[str, set[int]] = {}
    depth = 0
    for name, shape in shapes:
        depth = max([depth, *(int(layer) + 1 for layer in _LAYER.findall(name))])
        for pattern, keys in _DIMENSIONS.items():
            for key, size in zip(keys, shape) if re.search(pattern, name) else ():
                values.setdefault(key or "", set()).add(size or 0)
    sizes = {key: min(found) for key, found in values.items() if key and len(found) == 1}
    return {**sizes, DEPTH: depth} if sizes and depth else sizes
