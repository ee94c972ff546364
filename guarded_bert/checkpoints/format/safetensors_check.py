"""Verifying a safetensors file a block at a time, on any storage and with no extra package."""

from __future__ import annotations

import json
from typing import Any

from ...families.variables import Variable
from ...storage import files, limits
from ...storage.wire import Malformed
from . import floats
from .weights import FileContents, Truncated

_DTYPES = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def read_safetensors(path: str, values: bool) -> FileContents:
    """Raises OSError, BeyondLimit, Malformed or Truncated."""
    size, block = files.status(path).size, files.block_size(path)
    with files.open_binary(path) as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            raise Truncated(size)
        if start > limits.INDEX_BYTES:
            raise limits.BeyondLimit(f"its header is above {limits.INDEX_BYTES // limits.MIB} MiB")
        entries = _entries(file.read(start - 8))
        expected = start + max((end for _, end, _ in entries), default=0)
        if size < expected:
            raise Truncated(size, expected)
        if size > expected:  # The format forbids it, and its library refuses the file.
            raise Malformed(f"it has {size:,} bytes, but its tensors end at {expected:,}")
        contents = FileContents([tensor for _, _, tensor in entries], [], [])
        for begin, end, tensor in entries:
            if values and tensor.shape and tensor.dtype in floats.FLOAT_TYPES:
                file.seek(start + begin)
                blocks = (file.read(min(block, end - at)) for at in range(begin, end, block))
                contents.add_values(
                    tensor.name, (floats.from_bytes(b, tensor.dtype) for b in blocks)
                )
    return contents


def _entries(header: bytes) -> list[tuple[int, int, Variable]]:
    """Each tensor with the offsets of its start and end, in the file's order."""
    try:
        return sorted(
            _entry(*item) for item in json.loads(header).items() if item[0] != "__metadata__"
        )
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise Malformed("its header does not describe its tensors") from error


def _entry(name: str, fields: Any) -> tuple[int, int, Variable]:
    begin, end = map(int, fields["data_offsets"])
    dtype = _DTYPES.get(fields["dtype"], str(fields["dtype"]).lower())
    tensor = Variable(name, tuple(map(int, fields["shape"])), dtype)
    is_float = dtype in floats.FLOAT_TYPES
    if not 0 <= begin <= end or (is_float and (end - begin) * 8 != tensor.size * int(dtype[-2:])):
        raise ValueError(name)
    return begin, end, tensor
