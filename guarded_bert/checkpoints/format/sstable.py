"""The LevelDB table that holds a checkpoint's index."""

from __future__ import annotations

import struct
from typing import Iterator

from ...storage.compression import unsnappy
from ...storage.crc import masked_crc
from ...storage.limits import INDEX_BYTES, MIB, BeyondLimit
from ...storage.wire import Malformed, read_varint

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
FOOTER = 48
_TRAILER = 5  # A compression byte and a checksum follow each block.


def has_footer(table: bytes) -> bool:
    return len(table) >= FOOTER and table.endswith(MAGIC)


def items(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values in order. Raises Malformed at a bad block, where TensorFlow just stops."""
    if not has_footer(table):
        raise Malformed("the footer is missing")
    footer = table[-FOOTER:]
    _, _, after_metaindex = _handle(footer, 0)
    offset, size, _ = _handle(footer, after_metaindex)
    room, blocks_end = INDEX_BYTES, 0
    for _, handle in _entries(_block(table, offset, size)):
        offset, size, _ = _handle(handle, 0)
        if offset < blocks_end:
            raise Malformed("two blocks overlap")
        blocks_end = offset + size
        for key, value in _entries(_block(table, offset, size)):
            room -= len(key) + len(value) + 1
            if room < 0:
                raise _too_large()
            yield key, value


def _too_large() -> BeyondLimit:
    return BeyondLimit(f"the index unpacks to more than the limit of {INDEX_BYTES // MIB} MiB")


def _handle(data: bytes, at: int) -> tuple[int, int, int]:
    offset, at = read_varint(data, at, len(data))
    size, at = read_varint(data, at, len(data))
    return offset, size, at


def _block(table: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    if end + _TRAILER > len(table) - FOOTER:
        raise Malformed(f"the block at byte {offset} lies outside the file")
    if masked_crc(table[offset : end + 1]) != struct.unpack_from("<I", table, end + 1)[0]:
        raise Malformed(f"the block at byte {offset} fails its checksum")
    if table[end] > 1:
        raise Malformed(f"the block at byte {offset} has an unknown compression")
    # Early versions of TensorFlow compressed the index.
    block = unsnappy(table[offset:end], INDEX_BYTES) if table[end] else table[offset:end]
    if block is None:
        raise _too_large()
    return block


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restart_points = int.from_bytes(block[-4:], "little")
    at, end, key = 0, len(block) - 4 * (restart_points + 1), b""
    if end < 0:
        raise Malformed("a block is shorter than its restart table")
    while at < end:
        shared, at = read_varint(block, at, end)
        fresh, at = read_varint(block, at, end)
        size, at = read_varint(block, at, end)
        if shared > len(key) or at + fresh + size > end:
            raise Malformed("an entry runs past the end of its block")
        key = key[:shared] + block[at : at + fresh]
        at += fresh + size
        yield key, block[at - size : at]
