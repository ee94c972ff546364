"""The tensors of a safetensors file, as numpy arrays."""

from __future__ import annotations

import functools
from typing import Any, Iterable

from ...storage.wire import Malformed
from .arrays import Stored
from .floats import from_bytes


def tensors_in(path: str) -> dict[str, Stored]:
    """Raises ImportError without the library, OSError, or Malformed."""
    import safetensors

    try:
        file = safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise Malformed(str(error)) from error

    @functools.lru_cache(maxsize=None)
    def undecoded() -> dict[str, Any]:
        with open(path, "rb") as raw:
            return dict(safetensors.deserialize(raw.read()))

    def load(name: str) -> Any:
        if views[name].get_dtype() != "BF16":
            return file.get_tensor(name)
        return from_bytes(undecoded()[name]["data"], "bfloat16").reshape(views[name].get_shape())

    views = {name: file.get_slice(name) for name in list(file.keys())}
    return {
        name: Stored(
            tuple(view.get_shape()),
            view.get_dtype() in ("F16", "BF16", "F32", "F64"),
            functools.partial(load, name),
        )
        for name, view in views.items()
    }


def serialized(arrays: Iterable[tuple[str, Any]]) -> bytes:
    """Raises ImportError without the library."""
    import numpy
    import safetensors.numpy

    # The library would write a transposed view in the order of its memory.
    in_order = {name: numpy.ascontiguousarray(array) for name, array in arrays}
    return safetensors.numpy.save(in_order, {"format": "pt"})
