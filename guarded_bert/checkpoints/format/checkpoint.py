"""A checkpoint's index: which tensors it holds, and where their bytes lie."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, NamedTuple

from ...storage import files
from ...storage.crc import masked_crc
from ...storage.wire import Malformed, fields
from . import sstable

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"

_DTYPES = dict(
    enumerate(
        "invalid float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 "
        "qint32 bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 "
        "uint64".split()
    )
)
# The key of a slice: a zero byte, the escaped name, a terminator, then the slice's extents.
_SLICE_KEY = re.compile(b"\0((?:[^\0\xff]|\0\xff|\xff\0)*)\0\x01")


class Piece(NamedTuple):
    """Bytes in one data shard. A partitioned tensor has several."""

    shard: int
    offset: int
    size: int
    crc: int  # Masked.


class Tensor(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    pieces: tuple[Piece, ...]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    prefix: str
    shards: int
    tensors: dict[str, Tensor]

    def shard_path(self, shard: int) -> str:
        return f"{self.prefix}.data-{shard:05d}-of-{self.shards:05d}"

    def step(self) -> int | None:
        """The saved global_step, if it is there and intact."""
        tensor = self.tensors.get("global_step")
        if tensor is None or tensor.dtype not in ("int32", "int64") or tensor.size not in (4, 8):
            return None
        piece = tensor.pieces[0]
        try:
            data = files.read_range(self.shard_path(piece.shard), piece.offset, piece.size)
        except OSError:
            return None
        intact = masked_crc(data) == piece.crc
        return int.from_bytes(data, "little", signed=True) if intact else None


def parse_index(prefix: str, index: bytes) -> Checkpoint:
    """Raises BeyondLimit, or Malformed if the index is damaged."""
    shards = 0
    tensors: dict[str, Tensor] = {}
    slices: dict[str, list[Piece]] = {}
    for key, value in sstable.items(index):
        if not key:
            shards = field_of(dict(fields(value)), 1, 0)
            continue
        entry = dict(fields(value))
        piece = Piece(*(field_of(entry, number, 0) for number in (3, 4, 5, 6)))
        if min(piece) < 0 or piece.shard >= shards or piece.offset + piece.size >= 1 << 60:
            raise Malformed("an entry points outside the data shards")
        sliced = _SLICE_KEY.match(key)
        name = (sliced.group(1) if sliced else key).decode("utf-8", "surrogateescape")
        if sliced:
            slices.setdefault(name, []).append(piece)
            continue
        dims = [dim for number, dim in fields(field_of(entry, 2, b"")) if number == 2]
        shape = tuple(field_of(dict(fields(_typed(dim, b""))), 1, 0) for dim in dims)
        if any(size < 0 for size in shape):
            raise Malformed("a tensor has a negative dimension")
        dtype = field_of(entry, 1, 0)
        pieces = tuple(slices.get(name, ())) if 7 in entry else (piece,)
        tensors[name] = Tensor(name, _DTYPES.get(dtype, f"type {dtype}"), shape, pieces)
    if shards < 1:
        raise Malformed("the header is missing")
    return Checkpoint(prefix, shards, tensors)


def field_of(message: dict[int, Any], number: int, default: Any) -> Any:
    return _typed(message.get(number, default), default)


def _typed(value: Any, like: object) -> Any:
    if type(value) is not type(like):
        raise Malformed("a field has the wrong wire type")
    return value
