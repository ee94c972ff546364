"""The tensors of a safetensors file, as numpy arrays."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

from ...storage.wire import Malformed


class Stored(NamedTuple):
    shape: tuple[int, ...]
    is_float: bool
    load: Callable[[], Any]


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
        import numpy  # It has no bfloat16, which is the upper half of a float32.

        halves = numpy.frombuffer(undecoded()[name]["data"], "<u2")
        return (halves.astype("uint32") << 16).view("float32").reshape(views[name].get_shape())

    views = {name: file.get_slice(name) for name in list(file.keys())}
    return {
        name: Stored(
            tuple(view.get_shape()),
            view.get_dtype() in ("F16", "BF16", "F32", "F64"),
            functools.partial(load, name),
        )
        for name, view in views.items()
    }
