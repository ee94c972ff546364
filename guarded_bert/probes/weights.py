"""A checkpoint's masked-LM model, read a tensor at a time."""

from __future__ import annotations

import contextlib
import tempfile
from typing import Any, BinaryIO, Iterator, Mapping

import numpy as np

from ..checkpoints.format.checkpoint import Checkpoint, Tensor
from ..families.config import VOCABULARY, BertConfig
from ..families.layouts import Layout
from ..families.variables import WORD_BIAS, WORD_TABLE, implied_sizes, model_variables
from ..storage import files
from ..storage.limits import MIB

Array = Any

SEGMENTS, POSITIONS = "embeddings/token_type_embeddings", "embeddings/position_embeddings"

_HEAD = "cls/predictions"
_TYPES = {"float16": "<f2", "float32": "<f4", "float64": "<f8"}
_BLOCK_BYTES = 16 * MIB


class CannotProbe(Exception):
    """Why the probe has nothing to say. It is no fault of the job's."""


class Weights:
    """The encoder's tensors go by their names within its scope. Its sizes are the checkpoint's."""

    def __init__(self, checkpoint: Checkpoint, stack: contextlib.ExitStack) -> None:
        """The files stay open as long as the stack, even if a job retires the checkpoint."""
        config, self._tensors = _model_in(checkpoint.tensors)
        self.depth, self.width = config.num_hidden_layers, config.hidden_size
        self._places: dict[str, tuple[Any, int]] = {}
        shards = {
            shard: stack.enter_context(files.open_binary(checkpoint.shard_path(shard)))
            for shard in {tensor.pieces[0].shard for tensor in self._tensors.values()}
        }
        for name, tensor in self._tensors.items():
            self._places[name] = shards[tensor.pieces[0].shard], tensor.pieces[0].offset
        if files.has_scheme(checkpoint.prefix):
            self._copy_to(stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115

    def rows_of(self, name: str) -> int:
        return self._tensors[name].shape[0]

    def __getitem__(self, name: str) -> Array:
        return self._read(name, 0, self.rows_of(name))

    def blocks(self, name: str) -> Iterator[tuple[int, Array]]:
        """A table that may be large: the number of each block's first row, and the block."""
        rows = self.rows_of(name)
        step = max(_BLOCK_BYTES * rows // self._tensors[name].size, 1)
        for start in range(0, rows, step):
            yield start, self._read(name, start, min(step, rows - start))

    def _read(self, name: str, start: int, count: int) -> Array:
        tensor, (file, offset) = self._tensors[name], self._places[name]
        values = np.empty((count, *tensor.shape[1:]), _TYPES[tensor.dtype])
        file.seek(offset + start * (values.nbytes // count))
        if file.readinto(values.reshape(-1).view("uint8").data) != values.nbytes:
            raise CannotProbe("the checkpoint's data is cut short")
        return values.astype("float32", copy=False)

    def _copy_to(self, copy: BinaryIO) -> None:
        """Remote storage is read once and in order, since each step back costs a large fetch."""
        for name, tensor in sorted(self._tensors.items(), key=lambda item: item[1].pieces):
            (file, offset), self._places[name] = self._places[name], (copy, copy.tell())
            file.seek(offset)
            for done in range(0, tensor.size, _BLOCK_BYTES):
                size = min(_BLOCK_BYTES, tensor.size - done)
                if copy.write(file.read(size)) != size:
                    raise CannotProbe("the checkpoint's data is cut short")


def _model_in(tensors: Mapping[str, Tensor]) -> tuple[BertConfig, dict[str, Tensor]]:
    if WORD_BIAS not in tensors:
        raise CannotProbe("the checkpoint has no masked-LM head")
    scopes = [name[: -len(WORD_TABLE)] for name in tensors if name.endswith(f"/{WORD_TABLE}")]
    scope = min(scopes, key=len, default="")
    shapes = ((name, tensor.shape) for name, tensor in tensors.items() if name.startswith(scope))
    sizes: dict[str, Any] = {VOCABULARY: 0, **implied_sizes(shapes)}
    config = BertConfig(**{key: size for key, size in sizes.items() if key in BertConfig._fields})
    if config.num_hidden_layers > len(tensors):
        raise CannotProbe("the checkpoint's model is not BERT")
    found = {}
    for name, shape, *_ in model_variables(config, Layout("", (), (_HEAD,), scope.rstrip("/"))):
        tensor = tensors.get(name)
        if tensor is None or tensor.shape != shape or not tensor.size:
            raise CannotProbe("the checkpoint's model is not BERT")
        if len(tensor.pieces) != 1 or tensor.dtype not in _TYPES:
            raise CannotProbe("the checkpoint's tensors are partitioned, or of a rare type")
        found[name if name.startswith(_HEAD) else name[len(scope) :]] = tensor
    return config, found
