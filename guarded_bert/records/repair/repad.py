"""Padding records to other lengths, where that changes nothing but padding."""

from __future__ import annotations

import collections
from typing import Any, Iterator, Mapping, NamedTuple, Sequence, Tuple

from ...families.layouts import CANDIDATES, NEVER_PADDED, OCCUPANCY, Layout
from ..format import example
from ..format.example import INT64

Decoded = Mapping[str, Tuple[str, Sequence[Any]]]


class Misfit(NamedTuple):
    """Records that need a size of at least `needed`. Without one, `why` none would do."""

    size: str
    needed: int | None = None
    why: str = ""
    records: int = 1


class Axis:
    """The features of one file that run along one size, as all its records show them.

    The layout names some. Any other belongs to them if it always has the mask's length and one
    value wherever the mask has padding, as a tagger's labels and TAPAS's row ids do.
    """

    def __init__(self, size: str, layout: Layout, sizes: Mapping[str, int]) -> None:
        self.size, self.changes = size, 0  # How many records have another length.
        self._new = sizes[size]
        self._rows = sizes[CANDIDATES] if CANDIDATES in layout.size_names else 1
        self._slots = {slot.name: slot for slot in layout.slots if size in slot.dims}
        self._pointers = [slot.name for slot in layout.slots if slot.below == size]
        sized = (slot.name for slot in layout.slots if set(slot.dims) & set(layout.size_names))
        self._known = {*sized, *NEVER_PADDED}
        self._ratios: dict[str, set[float]] = collections.defaultdict(set)  # To the mask's length.
        self._fills: dict[str, dict[str, Any]] = collections.defaultdict(dict)  # By their repr.
        self._grows = False

    @property
    def followers(self) -> list[str]:
        """The features beyond the layout's that have this size."""
        return sorted(name for name, ratios in self._ratios.items() if ratios == {1})

    def learn(self, record: Decoded) -> Misfit | None:
        marks = record.get(OCCUPANCY[self.size], ("", ()))[1]
        named = [(slot, *record[name]) for name, slot in self._slots.items() if name in record]
        if not marks or len(marks) % self._rows:
            return Misfit(self.size, why="they have no mask that shows their padding")
        for slot, kind, values in named:
            if kind not in slot.kinds or len(values) != len(marks):
                return Misfit(self.size, why=f"{slot.name} is not as in any known layout")
        old = len(marks) // self._rows
        ends = [_real_length(marks[at : at + old]) for at in range(0, len(marks), old)]
        if record[OCCUPANCY[self.size]][0] == INT64 and sum(ends) != sum(map(bool, marks)):
            return Misfit(self.size, why="their padding is not all at the end")
        for name, (_, values) in record.items():
            if name not in self._known and old > 1:
                self._ratios[name].add(len(values) / len(marks) if len(values) > 1 else 0)
            if len(values) == len(marks) and any(ends):  # A record of padding alone may be odd.
                padding = (v for row, end in enumerate(ends) for v in values[row * old :][end:old])
                if len(self._fills[name]) < 2:
                    self._fills[name].update((repr(value), value) for value in set(padding))
        self.changes += old != self._new
        self._grows |= old < self._new
        pointed = (max(record[n][1]) + 1 for n in self._pointers if n in record and record[n][1])
        needed = int(max(*ends, *pointed, 0))
        return Misfit(self.size, needed) if self._new < min(old, needed) else None

    def doubts(self) -> Iterator[Misfit]:
        """Once all is learned: features that may have this size, and cannot be given another."""
        for name, ratios in sorted(self._ratios.items()) if self.changes else ():
            fills, why = len(self._fills[name]), ""
            if ratios == {1} and (fills > 1 or (self._grows and not fills)):
                why = f"{name} has the same length, and nothing shows how it is padded"
            elif len(ratios) == 1 and max(ratios) > 1 and max(ratios).is_integer():
                why = f"the length of {name} is a multiple of it, and may depend on it"
            if why:
                yield Misfit(self.size, why=why, records=self.changes)

    def resized(self, features: Mapping[str, bytes]) -> dict[str, bytes]:
        old = len(example.decode(features[OCCUPANCY[self.size]])[1]) // self._rows
        result = dict(features)
        for name in {*self._slots, *self.followers} & features.keys() if old != self._new else ():
            kind, values = example.decode(features[name])
            fills = list(self._fills[name].values())
            padding = (fills if len(fills) == 1 else [0]) * max(self._new - old, 0)
            rows = (values[at : at + min(old, self._new)] for at in range(0, len(values), old))
            result[name] = example.encode_feature(kind, [v for r in rows for v in (*r, *padding)])
        return result


def _real_length(marks: Sequence[Any]) -> int:
    return next((at for at in range(len(marks), 0, -1) if marks[at - 1]), 0)
