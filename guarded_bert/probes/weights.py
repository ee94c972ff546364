"""A checkpoint's masked-LM model, read a tensor at a time."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from ..families.config import VOCABULARY, BertConfig
from ..families.layouts import Layout
from ..families.variables import implied_sizes, model_variables
from ..storage import files
from ..storage.limits import MIB
from ..weights.format.checkpoint import Checkpoint

Array = Any

WORDS, WORD_BIAS = "embeddings/word_embeddings", "cls/predictions/output_bias"
SEGMENTS, POSITIONS = "embeddings/token_type_embeddings", "embeddings/position_embeddings"

_HEAD = "cls/predictions"
_TYPES = {"float16": "<f2", "float32": "<f4", "float64": "<f8"}
_BLOCK_BYTES = 16 * MIB


class CannotProbe(Exception):
    """Why the probe has nothing to say. It is no fault of the job's."""


class Weights:
    """The encoder's tensors go by their names within its scope. Its sizes are the checkpoint's."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, tensors = checkpoint, checkpoint.tensors
        if WORD_BIAS not in tensors:
            raise CannotProbe("the checkpoint has no masked-LM head")
        scopes = [name[: -len(WORDS)] for name in tensors if name.endswith(f"/{WORDS}")]
        self._scope = min(scopes, key=len, default="")
        own = [t for t in tensors.values() if t.name.startswith(self._scope)]
        sizes = {VOCABULARY: 0, **implied_sizes((t.name, t.shape) for t in own)}
        config = BertConfig(**{k: v for k, v in sizes.items() if k in BertConfig._fields})  # type: ignore[arg-type]
        self.depth, self.width = config.num_hidden_layers, config.hidden_size
        layout = Layout("", (), (_HEAD,), encoder_scope=self._scope.rstrip("/"))
        for variable in model_variables(config, layout):
            tensor = tensors.get(variable.name)
            if tensor is None or tensor.shape != variable.shape or not tensor.size:
                raise CannotProbe("the checkpoint's model is not BERT")
            if len(tensor.pieces) != 1 or tensor.dtype not in _TYPES:
                raise CannotProbe("the checkpoint's tensors are partitioned, or of a rare type")

    def rows_of(self, name: str) -> int:
        return self._checkpoint.tensors[self._full(name)].shape[0]

    def __getitem__(self, name: str) -> Array:
        return self._read(name, 0, self.rows_of(name))

    def blocks(self, name: str) -> Iterator[tuple[int, Array]]:
        """A table that may be large: the number of each block's first row, and the block."""
        tensor = self._checkpoint.tensors[self._full(name)]
        step = max(_BLOCK_BYTES * tensor.shape[0] // tensor.size, 1)
        for start in range(0, tensor.shape[0], step):
            yield start, self._read(name, start, min(step, tensor.shape[0] - start))

    def _full(self, name: str) -> str:
        return name if name.startswith(_HEAD) else self._scope + name

    def _read(self, name: str, start: int, count: int) -> Array:
        tensor = self._checkpoint.tensors[self._full(name)]
        (piece,) = tensor.pieces
        values = np.empty((count, *tensor.shape[1:]), _TYPES[tensor.dtype])
        with files.open_binary(self._checkpoint.shard_path(piece.shard)) as file:
            file.seek(piece.offset + start * (values.nbytes // count))
            if file.readinto(values.reshape(-1).view("uint8").data) != values.nbytes:
                raise CannotProbe("the checkpoint's data is cut short")
        return values.astype("float32", copy=False)
