"""Values outside their bounds. The check is on the data, so it holds on any device."""

from __future__ import annotations

import math
from typing import Iterator, Mapping, NamedTuple

from ...families.config import LABELS, VOCABULARY
from ...families.flags import table_size_name
from ...families.layouts import WEIGHT
from ...findings import Finding
from ...findings.text import clip, listing, plural
from ..expectation import Expectation, Wanted
from ..format.example import FLOAT, INT64
from ..scan.summary import Extreme, FeatureSummary
from .features import Summaries
from .index_help import CLASSES as CLASSES
from .index_help import ROWS as ROWS
from .index_help import TooHigh, advice_for

_INT32 = 1 << 31
_REWRITE = "fix the writer, and write the data again"
_GUESS = "that limit is usual for a feature of this name, but this model may have another"


class Bound(NamedTuple):
    """A limit that the model sets, and where it was learned.

    Bounds are kept by a config's key or, where a graph shows them, by the feature's own name.
    """

    value: int
    source: str
    unit: str = ROWS


class _Breach(NamedTuple):
    cause: object  # Breaches of one cause make one finding.
    complaint: str
    limit: int | None
    at: Extreme
    help: str = _REWRITE
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # Why it is only suspected.


def check_values(
    summaries: Summaries, reader: Expectation, bounds: Mapping[str, Bound]
) -> Iterator[Finding]:
    causes: dict[tuple[object, str | None], list[tuple[str, str, _Breach]]] = {}
    for path, summary in summaries.items():
        for want in reader.wanted or ():
            feature = summary.features.get(want.name)
            breach = feature and _breach(want, feature, reader, bounds)
            if breach:
                key = (breach.cause, breach.doubt)
                causes.setdefault(key, []).append((path, want.name, breach))
    for (_, doubt), breaches in causes.items():
        finding = _finding(breaches)
        if breaches[0][2].cause in reader.sizes:  # Positions beyond a wrong size only follow.
            finding = finding.following("feature-length", "row-layout")
        yield finding.softened(doubt) if doubt else finding


def _finding(breaches: list[tuple[str, str, _Breach]]) -> Finding:
    # The largest value tells what the bound would have to be.
    path, name, breach = max(breaches, key=lambda each: each[2].at.value)
    value = breach.at.value
    paths = list(dict.fromkeys(each[0] for each in breaches))
    others = dict.fromkeys(each[1] for each in breaches if each[1] != name)
    spread = f"{plural(len(paths), 'file')} hold such values: {listing(paths, 3)}"
    return Finding(
        "value-out-of-range",
        f"{clip(name)} holds {value}, {breach.complaint}",
        path=path,
        record=breach.at.record,
        offset=breach.at.offset,
        name=name,
        expected=breach.limit,
        found=value if math.isfinite(value) else str(value),
        count=len(paths),
        notes=(
            *breach.notes,
            spread if len(paths) > 1 else "",
            f"also out of range: {listing(others)}" if others else "",
        ),
        help=breach.help,
    )


def _breach(
    want: Wanted, feature: FeatureSummary, reader: Expectation, bounds: Mapping[str, Bound]
) -> _Breach | None:
    below = want.slot.below
    if FLOAT in want.slot.kinds and below is not None:
        ends = feature.ranges.get(FLOAT, ())
        broken = feature.nan or next((end for end in ends if math.isinf(end.value)), None)
        if broken:
            return _Breach(want.name, "but it must be a finite number", None, broken)
        if below == WEIGHT and ends and ends[0].value < 0:
            doubt = _doubt(reader, bounds)
            return _Breach(want.name, "but a weight cannot be negative", 0, ends[0], doubt=doubt)
    if INT64 not in want.slot.kinds or INT64 not in feature.ranges:
        return None
    low, high = feature.ranges[INT64]
    if want.name in bounds:  # A running job evaluates what its step does with this feature.
        return None
    breach = _beyond_the_layouts(want, low, high, reader, bounds)
    if not breach and reader.casts_to_int32 and (high.value >= _INT32 or low.value < -_INT32):
        at = high if high.value >= _INT32 else low
        # An id that is only carried along wraps around without harm.
        doubt = "the model may not use it" if below is None and _doubt(reader, bounds) else None
        complaint = "which does not survive the cast to int32"
        return _Breach("int32", complaint, _INT32, at, doubt=doubt)
    return breach


def _doubt(reader: Expectation, bounds: Mapping[str, Bound]) -> str | None:
    """A model's config or checkpoint bears a guessed layout out."""
    return _GUESS if reader.guessed and VOCABULARY not in bounds else None


def _beyond_the_layouts(
    want: Wanted, low: Extreme, high: Extreme, reader: Expectation, bounds: Mapping[str, Bound]
) -> _Breach | None:
    below, doubt = want.slot.below, _doubt(reader, bounds)
    if isinstance(below, int) and high.value >= below:
        return _Breach(want.name, f"but it must be below {below}", below, high, doubt=doubt)
    if isinstance(below, str) and below in bounds and high.value >= bounds[below].value:
        limit, source, *_ = bounds[below]
        index = TooHigh(CLASSES if below == LABELS else ROWS, limit, int(high.value), below)
        advice = advice_for(index, reader.flags)
        name = table_size_name(below, limit, reader.flags)
        notes = (f"{name} comes from {source}", advice.note)
        return _Breach(below, f"but {name} is {limit}", limit, high, advice.help, notes)
    if isinstance(below, str) and below in reader.sizes and high.value >= reader.sizes[below]:
        complaint = f"but {reader.settings([below])}"
        unsure = doubt if below in reader.inferred else None
        return _Breach(below, complaint, reader.sizes[below], high, doubt=unsure)
    if below is not None and low.value < 0:
        return _Breach("negative", "but it cannot be negative", 0, low, doubt=doubt)
    return None
