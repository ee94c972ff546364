"""The float tensors of a checkpoint, as numpy arrays."""

from __future__ import annotations

import errno
import functools
from typing import Any, Callable, NamedTuple

from ...storage import files
from ...storage.crc import masked_crc
from .checkpoint import Checkpoint, Tensor
from .floats import from_bytes

_FLOATS = ("float16", "bfloat16", "float32", "float64")


class Stored(NamedTuple):
    """A tensor in a file, which is read only when it is needed."""

    shape: tuple[int, ...]
    is_float: bool
    load: Callable[[], Any]


def stored_in(checkpoint: Checkpoint) -> dict[str, Stored]:
    """Only a verified tensor that is not partitioned may be loaded, which may raise OSError."""
    return {
        name: Stored(t.shape, t.dtype in _FLOATS, functools.partial(_load, checkpoint, t))
        for name, t in checkpoint.tensors.items()
    }


def _load(checkpoint: Checkpoint, tensor: Tensor) -> Any:
    (piece,) = tensor.pieces
    path = checkpoint.shard_path(piece.shard)
    data = files.read_range(path, piece.offset, piece.size)
    if masked_crc(data) != piece.crc:
        raise OSError(errno.ESTALE, "it changed while it was read", path)
    return from_bytes(data, tensor.dtype).astype("float32", copy=False).reshape(tensor.shape)
