"""The float tensors of a checkpoint, as numpy arrays."""

from __future__ import annotations

import errno
import functools
from typing import Any, Callable, NamedTuple

from ...storage import files
from ...storage.crc import masked_crc
from .checkpoint import Checkpoint, Tensor

_FLOATS = {"float16": "<f2", "bfloat16": "<u2", "float32": "<f4", "float64": "<f8"}


class Stored(NamedTuple):
    """A tensor in a file, which is read only when it is needed."""

    shape: tuple[int, ...]
    is_float: bool
    load: Callable[[], Any]


def as_float32(data: bytes, dtype: str) -> Any:
    import numpy

    values = numpy.frombuffer(data, _FLOATS[dtype])
    if dtype == "bfloat16":  # numpy has no such type. It is the upper half of a float32.
        return (values.astype("uint32") << 16).view("float32")
    return values.astype("float32", copy=False)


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
    return as_float32(data, tensor.dtype).reshape(tensor.shape)
