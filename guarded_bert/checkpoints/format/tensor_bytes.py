"""Verifying the bytes of a checkpoint's tensors, a block at a time."""

from __future__ import annotations

import errno
import functools
import math
import operator
import struct
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

from ...storage import accelerator, cache, crc, files
from ...storage.limits import MIB
from ...storage.parallel import ordered_map, threads_for
from ...storage.wire import Malformed, read_varint
from . import floats
from .checkpoint import Checkpoint, Piece, Tensor

INTACT, CORRUPT, NOT_FINITE, OPAQUE = "intact", "corrupt", "not finite", "opaque"

# The exponent bits of each float in a 64-bit word. All ones means NaN or infinity.
_EXPONENTS = {
    "float16": 0x7C007C007C007C00,
    "bfloat16": 0x7F807F807F807F80,
    "float32": 0x7F8000007F800000,
    "complex64": 0x7F8000007F800000,
    "float64": 0x7FF0000000000000,
    "complex128": 0x7FF0000000000000,
}
_BATCH_BYTES = 16 * MIB
_STRING_BYTES = 64 * MIB


class _Batch(NamedTuple):
    path: str
    version: tuple[int, ...]
    pieces: list[tuple[Tensor, Piece]]


def verify(
    checkpoint: Checkpoint,
    tensors: Iterable[Tensor],
    shards: Mapping[int, files.Status],
    *,
    reuse: bool = False,
) -> dict[str, str]:
    """The state of each tensor that is not INTACT. Their bytes must be within the shards."""
    states: dict[str, str] = {}
    work = functools.partial(_verify_batch, reuse=reuse)
    threads = threads_for([checkpoint.prefix])
    for results in ordered_map(work, _batches(checkpoint, tensors, shards), threads):
        for name, state in results:
            if state != INTACT and states.get(name) != CORRUPT:
                states[name] = state
    return states


def is_all_zeros(tensor: Tensor) -> bool:
    """Whether the index's checksums are those of zeros. For small tensors, such as biases."""
    return tensor.size <= 16 * MIB and all(
        piece.crc == crc.masked_crc(bytes(piece.size)) for piece in tensor.pieces
    )


def _batches(
    checkpoint: Checkpoint, tensors: Iterable[Tensor], shards: Mapping[int, files.Status]
) -> Iterator[_Batch]:
    """Threads share a local shard. A remote one is read in one pass, so no byte comes twice."""
    pieces = [(tensor, piece) for tensor in tensors for piece in tensor.pieces if piece.size]
    most = math.inf if files.has_scheme(checkpoint.prefix) else _BATCH_BYTES
    batch, shard, size = None, None, 0
    for tensor, piece in sorted(pieces, key=operator.itemgetter(1)):
        if batch is None or piece.shard != shard or size >= most:
            if batch:
                yield batch
            shard, size = piece.shard, 0
            batch = _Batch(checkpoint.shard_path(shard), shards[shard].version, [])
        batch.pieces.append((tensor, piece))
        size += piece.size
    if batch:
        yield batch


def _verify_batch(batch: _Batch, reuse: bool) -> list[tuple[str, str]]:
    known = cache.facts_about(batch.path, batch.version)
    states = {piece: known[piece] for _, piece in batch.pieces if reuse and piece in known}
    buffer = bytearray(files.block_size(batch.path))
    unread = [item for item in batch.pieces if item[1] not in states]
    for _ in range(2):  # Some faults are transient.
        if unread:
            with files.open_binary(batch.path) as file:
                states.update({item[1]: _verify_piece(file, buffer, *item) for item in unread})
        unread = [item for item in unread if states[item[1]] == CORRUPT]
    if unread and files.status(batch.path).version != batch.version:
        raise OSError(errno.ESTALE, "it changed while it was read", batch.path)
    known.update(states)
    return [(tensor.name, states[piece]) for tensor, piece in batch.pieces]


def _verify_piece(file: Any, buffer: bytearray, tensor: Tensor, piece: Piece) -> str:
    if tensor.dtype == "variant":
        return OPAQUE
    file.seek(piece.offset)
    if tensor.dtype == "string":
        if len(tensor.pieces) > 1 or piece.size > _STRING_BYTES:
            return OPAQUE
        count = functools.reduce(operator.mul, tensor.shape, 1)
        return INTACT if _string_crc(file.read(piece.size), count) == piece.crc else CORRUPT
    checksum, finite, left = 0, True, piece.size
    while left:
        size = min(left, len(buffer))
        if file.readinto(memoryview(buffer)[:size]) != size:
            return CORRUPT
        checksum, block_finite = _digest(buffer, size, checksum, _EXPONENTS.get(tensor.dtype, 0))
        if finite and not block_finite:
            finite = floats.are_usable(floats.from_bytes(buffer[:size], tensor.dtype))
        left -= size
    if crc.mask(checksum) != piece.crc:
        return CORRUPT
    return INTACT if finite else NOT_FINITE


def _digest(buffer: bytearray, size: int, checksum: int, exponents: int) -> tuple[int, bool]:
    if accelerator.native:
        return accelerator.native.digest(buffer, size, checksum, exponents)
    import numpy

    data = bytes(memoryview(buffer)[:size])
    words = numpy.frombuffer(data + bytes(-size % 8), "<u8")
    lowest_bits, signs = exponents & ~(exponents << 1), (exponents << 1) & ~exponents
    # Adding one to an exponent of all ones carries into the sign bit.
    sums = (words & numpy.uint64(exponents)) + numpy.uint64(lowest_bits)
    return crc.extend(checksum, data), not int(numpy.bitwise_or.reduce(sums)) & signs


def _string_crc(data: bytes, count: int) -> int | None:
    """The file holds the lengths as varints, but the checksum covers them as uint32."""
    lengths, at = bytearray(), 0
    try:
        for _ in range(count):
            length, at = read_varint(data, at, len(data))
            lengths += struct.pack("<I", length & 0xFFFFFFFF)
    except Malformed:
        return None
    return crc.masked_crc(bytes(lengths) + data[at:])
