"""The tensors of an HDF5 file, read a block at a time."""

from __future__ import annotations

import functools
import re
from typing import Any, Iterator

from ...families.variables import Variable
from ...findings.text import byte_size, clip
from ...storage.limits import MIB
from ...storage.wire import Malformed
from . import floats
from .arrays import Stored
from .weights import FileContents, Truncated

_CUT = re.compile(r"truncated file: eof = (\d+), .*stored_eo[fa] = (\d+)")
_BEST_COMPRESSION = 1100  # Deflate cannot pass 1,032 to 1.


def read_hdf5(source: Any, values: bool) -> FileContents:
    """From a path or an open file. Raises ImportError, OSError, Malformed or Truncated."""
    import h5py

    try:
        with h5py.File(source, "r") as file:
            return _read(file, values)
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        if getattr(error, "errno", None):  # The storage failed, not the file.
            raise
        cut = _CUT.search(str(error))
        raise Truncated(*map(int, cut.groups())) if cut else Malformed(str(error)) from error


def _read(file: Any, values: bool) -> FileContents:
    import h5py

    # h5py's low-level calls, since an object for each group would take most of the time.
    paths: list[bytes] = []
    h5py.h5o.visit(
        file.id,
        lambda path, info: paths.append(path) if info.type == h5py.h5o.TYPE_DATASET else None,
        info=True,
    )
    weights = FileContents([], [], [])
    for path in paths:
        stored = h5py.h5d.open(file.id, path)
        shape, dtype = stored.shape, stored.dtype
        if shape is None:
            continue
        is_bfloat16 = dtype.str == "|V2"  # HDF5 lacks the type, so Keras stores two opaque bytes.
        name = path.decode("utf-8", "surrogateescape")
        tensor = Variable(name, shape, "bfloat16" if is_bfloat16 else dtype.name)
        weights.tensors.append(tensor)
        size = tensor.size * dtype.itemsize
        if size > max(_BEST_COMPRESSION * stored.get_storage_size(), 64 * MIB):
            held = byte_size(stored.get_storage_size())
            raise Malformed(f"{clip(name, 60)} declares {byte_size(size)}, but stores {held}")
        # A scalar may well be infinite, as a best loss so far is.
        if values and shape and size and tensor.dtype in floats.FLOAT_TYPES:
            dataset = h5py.Dataset(stored)
            blocks = (dataset[at] for at in _blocks(shape, 4 * MIB // dtype.itemsize))
            if is_bfloat16:
                blocks = (floats.from_bytes(block.tobytes(), "bfloat16") for block in blocks)
            weights.add_values(name, blocks)
    return weights


def _blocks(shape: tuple[int, ...], most: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cover an array in pieces of at most `most` values."""
    rows = most // Variable("", shape[1:]).size
    if rows:
        yield from ((slice(start, start + rows),) for start in range(0, shape[0], rows))
    else:
        yield from ((row, *rest) for row in range(shape[0]) for rest in _blocks(shape[1:], most))


def arrays_in(path: str) -> dict[str, Stored]:
    """Returns the arrays of a local file by their paths in it. Raises as `read_hdf5` does."""
    import h5py

    def load(name: str) -> Any:
        with h5py.File(path, "r") as file:
            values = file[name][()]
        if tensors[name].dtype == "bfloat16":
            return floats.from_bytes(values.tobytes(), "bfloat16").reshape(values.shape)
        return values

    tensors = {tensor.name: tensor for tensor in read_hdf5(path, values=False).tensors}
    return {
        name: Stored(
            tuple(size or 0 for size in tensor.shape or ()),
            "float" in tensor.dtype,
            functools.partial(load, name),
        )
        for name, tensor in tensors.items()
    }
