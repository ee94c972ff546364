"""Writing a name-based checkpoint of float32 tensors in one shard, without TensorFlow."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO, Iterable, Sequence

from ...storage.crc import masked_crc
from ...storage.wire import delimited, varint
from .sstable import FOOTER, MAGIC

DATA_SUFFIX, INDEX_SUFFIX = ".data-00000-of-00001", ".index"

_FLOAT32 = 1


def write_checkpoint(tensors: Iterable[tuple[str, Any]], data: BinaryIO, index: BinaryIO) -> None:
    """Takes names with numpy arrays, and holds one of them at a time."""
    entries = {b"": _number(1, 1) + delimited(3, _number(1, 1))}  # One shard; format version 1.
    offset = 0
    for name, array in tensors:
        content = array.astype("<f4", copy=False).tobytes()
        data.write(content)
        entries[name.encode()] = _entry(array.shape, offset, content)
        offset += len(content)
    index.write(_table(sorted(entries.items())))


def _number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def _entry(shape: Sequence[int], offset: int, content: bytes) -> bytes:
    dims = b"".join(delimited(2, _number(1, size)) for size in shape)
    place = _number(4, offset) + _number(5, len(content))
    checksum = struct.pack("<BI", 6 << 3 | 5, masked_crc(content))
    return _number(1, _FLOAT32) + delimited(2, dims) + place + checksum


def _table(entries: Sequence[tuple[bytes, bytes]]) -> bytes:
    """One block of entries, an empty block of metadata, a block that lists the first, a footer."""
    table = bytearray()

    def append(items: Sequence[tuple[bytes, bytes]]) -> bytes:
        block = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in items)
        block += struct.pack("<II", 0, 1)  # One restart point, at the start.
        handle = varint(len(table)) + varint(len(block))
        table.extend(block + b"\0" + struct.pack("<I", masked_crc(block + b"\0")))
        return handle

    first = append(entries)
    handles = append([]) + append([(entries[-1][0], first)])
    return bytes(table) + handles.ljust(FOOTER - len(MAGIC), b"\0") + MAGIC
