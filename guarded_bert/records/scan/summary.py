"""What a run of records holds, in a size that does not grow with the run.

A summary knows nothing of what any reader expects, so one scan serves every check, the manifest
and `inspect`. Summaries of adjacent runs join, so threads and machines can share one file.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import marshal
import math
from typing import Any, Dict, Mapping, NamedTuple, Sequence, Tuple

from ...storage import limits
from ...storage.wire import UINT64, Malformed
from ..format import example
from ..format.example import ABSENT, FLOAT, INT64
from ..format.tfrecord import OVERHEAD

MAX_SHAPES = 32  # For each feature. Further lengths are counted together as OTHER_LENGTH.
OTHER_LENGTH = -1
CHECKSUM_BASE = 0x9E3779B97F4A7C15

NOT_AN_EXAMPLE = "not_an_example"
VALUE_FIRST = "value_first"
TOO_MANY_FEATURES = "too_many_features"

Shape = Tuple[str, int]  # A kind and a length.


class Seen(NamedTuple):
    """How many records have some trait, and the first. Its number is unknown in a file's tail."""

    records: int
    record: int | None
    offset: int


class Extreme(NamedTuple):
    value: float
    record: int | None
    offset: int


Ranges = Dict[str, Tuple[Extreme, Extreme]]  # By kind.


class FeatureSummary:
    __slots__ = ("_ranges", "nan", "shapes")

    def __init__(
        self, shapes: dict[Shape, Seen], ranges: Ranges | None = None, nan: Extreme | None = None
    ) -> None:
        self.shapes, self.nan = shapes, nan
        self._ranges: Ranges | bytes = ranges or {}

    def __eq__(self, other: Any) -> bool:
        return (self.shapes, self.ranges, self.nan) == (other.shapes, other.ranges, other.nan)

    @property
    def ranges(self) -> Ranges:
        if isinstance(self._ranges, bytes):
            rows = marshal.loads(self._ranges)
            return {row[0]: (Extreme(*row[1:4]), Extreme(*row[4:])) for row in rows}
        return self._ranges

    def pack(self) -> None:
        """Shrinks to a tenth. Nothing may be added afterwards."""
        self.shapes = _shared_shapes(tuple(self.shapes.items()))
        self._ranges = marshal.dumps([(k, *low, *high) for k, (low, high) in self.ranges.items()])

    def count(self, shape: Shape, seen: Seen) -> None:
        if shape not in self.shapes and len(self.shapes) >= MAX_SHAPES and shape[0] != ABSENT:
            shape = (shape[0], OTHER_LENGTH)
        self.shapes[shape] = _added(self.shapes.get(shape), seen)

    def widen(self, kind: str, low: Extreme, high: Extreme) -> None:
        lowest, highest = self.ranges.get(kind, (low, high))
        self.ranges[kind] = (
            low if low.value < lowest.value else lowest,
            high if high.value > highest.value else highest,
        )

    def add_values(self, kind: str, values: Sequence[Any], record: int, offset: int) -> None:
        self.count((kind, len(values)), Seen(1, record, offset))
        if kind == FLOAT and any(map(math.isnan, values)):
            self.nan = self.nan or Extreme(math.nan, record, offset)
            values = [value for value in values if not math.isnan(value)]
        if values and kind in (INT64, FLOAT):
            low, high = min(values), max(values)
            self.widen(kind, Extreme(low, record, offset), Extreme(high, record, offset))


@dataclasses.dataclass
class Summary:
    """The records between two offsets. Record numbers count from the first of them."""

    start: int = 0
    end: int = 0
    records: int = 0
    checksum: int = 0  # Over each record's length and CRC, in order.
    features: dict[str, FeatureSummary] = dataclasses.field(default_factory=dict)
    oddities: dict[str, Seen] = dataclasses.field(default_factory=dict)
    first_example: tuple[int | None, int] | None = None  # Its number and offset.

    @property
    def examples(self) -> int:
        others = self.oddities.get(NOT_AN_EXAMPLE)
        return self.records - (others.records if others else 0)

    def shapes_of(self, name: str) -> dict[Shape, Seen]:
        """A feature's shapes, even if no record has it."""
        if name in self.features:
            return self.features[name].shapes
        return {(ABSENT, 0): Seen(self.examples, *self.first_example)} if self.first_example else {}

    def add(self, payload: bytes, checksum: int) -> None:
        """Takes in the next record. This is the reference that the C scanner must equal."""
        here = Seen(1, self.records, self.end)
        try:
            parsed = example.parse(payload)
        except Malformed:
            self._note(NOT_AN_EXAMPLE, here)
        else:
            if parsed.value_first:
                self._note(VALUE_FIRST, here)
            for name, encoded in parsed.features.items():
                feature = self._feature(name, here)
                if feature is not None:
                    feature.add_values(*example.decode(encoded), self.records, self.end)
            for name in self.features.keys() - parsed.features.keys():
                self.features[name].count((ABSENT, 0), here)
            self.first_example = self.first_example or (self.records, self.end)
        self.records += 1
        self.end += len(payload) + OVERHEAD
        self.checksum = (self.checksum * CHECKSUM_BASE + (len(payload) << 32 | checksum)) & UINT64

    def extend(self, later: Summary, *, adjacent: bool = True) -> None:
        """Takes in later records. If others lie between, these lose their numbers."""

        def moved(place: Any) -> Any:
            known = adjacent and place.record is not None
            return type(place)(place[0], place.record + self.records if known else None, place[2])

        if later.first_example:
            first = moved(Seen(1, *later.first_example))
            for name in {**self.features, **later.features}:
                feature = self._feature(name, first)
                if feature is None:
                    continue
                for shape, seen in later.shapes_of(name).items():
                    feature.count(shape, moved(seen))
                theirs = later.features.get(name, FeatureSummary({}))
                for kind, (low, high) in theirs.ranges.items():
                    feature.widen(kind, moved(low), moved(high))
                feature.nan = feature.nan or (theirs.nan and moved(theirs.nan))
            self.first_example = self.first_example or (first.record, first.offset)
        for oddity, seen in later.oddities.items():
            self._note(oddity, moved(seen))
        shifted = self.checksum * pow(CHECKSUM_BASE, later.records, 1 << 64)
        self.checksum = (shifted + later.checksum) & UINT64
        self.records += later.records
        self.end = later.end

    def joined(self, later: Summary, *, adjacent: bool = True) -> Summary:
        """Like `extend`, leaving both as they are. The result may be one of them."""
        if not later.records:
            return self
        if not self.records and adjacent:
            return later
        both = Summary(self.start, self.start)
        both.extend(self)
        both.extend(later, adjacent=adjacent)
        return both

    def pack(self) -> None:
        for feature in self.features.values():
            feature.pack()

    def _feature(self, name: str, here: Seen) -> FeatureSummary | None:
        if name not in self.features:
            if len(self.features) >= limits.FEATURES:
                self._note(TOO_MANY_FEATURES, here)
                return None
            self.features[name] = FeatureSummary(self.shapes_of(name))
        return self.features[name]

    def _note(self, oddity: str, seen: Seen) -> None:
        self.oddities[oddity] = _added(self.oddities.get(oddity), seen)


def representative_files(summaries: Mapping[str, Summary]) -> Mapping[str, Summary]:
    """A few files that have every shape and extreme of them all, if all have one form."""
    forms: dict[str, object] = {}
    lows: dict[object, tuple[float, str]] = {}
    highs: dict[object, tuple[float, str]] = {}
    chosen = set(itertools.islice(summaries, 1))
    for path, summary in summaries.items():
        forms = forms or {name: feature.shapes.keys() for name, feature in summary.features.items()}
        if summary.oddities or not forms or len(summary.features) != len(forms):
            return summaries
        for name, feature in summary.features.items():
            if feature.nan or len(feature.shapes) > 1 or feature.shapes.keys() != forms.get(name):
                return summaries
            for low, high in feature.ranges.values():
                if name not in lows or low.value < lows[name][0]:
                    lows[name] = low.value, path
                if name not in highs or high.value > highs[name][0]:
                    highs[name] = high.value, path
    chosen.update(path for _, path in (*lows.values(), *highs.values()))
    return {path: summary for path, summary in summaries.items() if path in chosen}


@functools.lru_cache(maxsize=16384)
def _shared_shapes(items: tuple[tuple[Shape, Seen], ...]) -> dict[Shape, Seen]:
    return dict(items)


def _added(earlier: Seen | None, later: Seen) -> Seen:
    return Seen(earlier.records + later.records, *earlier[1:]) if earlier else later
