"""Whether the values of a weight can be trained on."""

from __future__ import annotations

from typing import Any

_PARTS = {"complex64": "float32", "complex128": "float64"}
FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64", *_PARTS)


def from_bytes(data: bytes | bytearray, dtype: str) -> Any:
    """Little-endian values of one of FLOAT_TYPES, as a flat numpy array."""
    import numpy

    is_bfloat16 = dtype == "bfloat16"  # numpy lacks it. It is the upper half of a float32.
    stored = numpy.dtype("uint16" if is_bfloat16 else _PARTS.get(dtype, dtype)).newbyteorder("<")
    values = numpy.frombuffer(data, stored, len(data) // stored.itemsize)
    return (values.astype("uint32") << 16).view("float32") if is_bfloat16 else values


def are_usable(values: Any) -> bool:
    """Finite values are. So is an attention mask: nothing but zeros and minus infinity."""
    import numpy

    return bool(numpy.isfinite(values).all() or ((values == 0) | (values == -numpy.inf)).all())
