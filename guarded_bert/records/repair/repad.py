"""Padding records to other lengths, where that changes nothing but padding."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ...families.layouts import CANDIDATES, LENGTH, PREDICTIONS, Layout
from ..format import example
from ..format.example import FLOAT, INT64

# The feature whose non-zero values mark what is not padding, for each size.
_OCCUPANCY = {LENGTH: "input_mask", PREDICTIONS: "masked_lm_weights"}


class DoesNotFit(Exception):
    """The record needs a size of at least `needed`; None if its features allow no re-padding."""

    def __init__(self, size: str, needed: int | None) -> None:
        super().__init__(size, needed)
        self.size, self.needed = size, needed


def repad(
    features: Mapping[str, bytes], layout: Layout, sizes: Mapping[str, int]
) -> dict[str, bytes]:
    """The encoded features at the new sizes. `sizes` has num_cands if the layout has rows."""
    decoded = {s.name: example.decode(features[s.name]) for s in layout.slots if s.name in features}
    rows = sizes[CANDIDATES] if CANDIDATES in layout.size_names else 1
    result = dict(features)
    for size in (name for name in _OCCUPANCY if name in sizes and name in layout.size_names):
        slots = [slot for slot in layout.slots if size in slot.dims and slot.name in decoded]
        marks = decoded.get(_OCCUPANCY[size], ("", ()))[1]
        shapes = [
            (decoded[slot.name][0] in (INT64, FLOAT), len(decoded[slot.name][1])) for slot in slots
        ]
        if not marks or len(marks) % rows or set(shapes) != {(True, len(marks))}:
            raise DoesNotFit(size, None)
        old, new = len(marks) // rows, sizes[size]
        needed = max((at % old + 1 for at, mark in enumerate(marks) if mark), default=0)
        pointers = [
            decoded[s.name][1] for s in layout.slots if s.below == size and s.name in decoded
        ]
        needed = max([needed, *(int(max(values)) + 1 for values in pointers if values)])
        if new < old and needed > new:
            raise DoesNotFit(size, needed)
        for slot in slots if new != old else ():
            kind, values = decoded[slot.name]
            result[slot.name] = example.encode_feature(kind, _resized(values, old, new))
    return result


def _resized(values: Sequence[Any], old: int, new: int) -> list[Any]:
    padding = [0] * max(new - old, 0)
    return [
        value
        for start in range(0, len(values), old)
        for value in (*values[start : start + min(old, new)], *padding)
    ]
