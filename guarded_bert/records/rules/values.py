"""Values outside their bounds. The check is on the data, so it holds on any device."""

from __future__ import annotations

import math
from typing import Iterator, Mapping, NamedTuple

from ...findings import Finding
from ...findings.text import clip, listing, plural
from ..expectation import Expectation, Wanted
from ..format.example import FLOAT, INT64
from ..scan.summary import Extreme, FeatureSummary
from .features import Summaries

_INT32 = 1 << 31
_VOCABULARY_HELP = "use the config and vocabulary that made the data, or write the data again"


class Bound(NamedTuple):
    """A limit that the model sets, such as vocab_size, and where it was learned."""

    value: int
    source: str


class _Breach(NamedTuple):
    cause: str | int  # Breaches of one cause make one finding.
    complaint: str
    limit: int | None
    at: Extreme
    help: str = "fix the writer, and write the data again"


def check_values(
    summaries: Summaries, reader: Expectation, bounds: Mapping[str, Bound]
) -> Iterator[Finding]:
    causes: dict[str | int, list[tuple[str, str, _Breach]]] = {}
    for path, summary in summaries.items():
        for want in reader.wanted or ():
            feature = summary.features.get(want.name)
            breach = feature and _breach(want, feature, reader, bounds)
            if breach:
                causes.setdefault(breach.cause, []).append((path, want.name, breach))
    for breaches in causes.values():
        # The largest value tells what the bound would have to be.
        path, name, breach = max(breaches, key=lambda each: each[2].at.value)
        value = breach.at.value
        paths = list(dict.fromkeys(each[0] for each in breaches))
        others = dict.fromkeys(each[1] for each in breaches if each[1] != name)
        bound = bounds.get(str(breach.cause))
        yield Finding(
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
                f"{breach.cause} comes from {bound.source}" if bound else "",
                f"{plural(len(paths), 'file')} hold such values: {listing(paths, 3)}"
                if len(paths) > 1
                else "",
                f"so does {listing(others)}" if others else "",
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
        if below == "weight" and ends and ends[0].value < 0:
            return _Breach(want.name, "but a weight cannot be negative", 0, ends[0])
    if INT64 not in want.slot.kinds or INT64 not in feature.ranges:
        return None
    low, high = feature.ranges[INT64]
    if isinstance(below, int) and high.value >= below:
        return _Breach(want.name, f"but it must be below {below}", below, high)
    if isinstance(below, str):
        limit = bounds[below].value if below in bounds else reader.sizes.get(below)
        if limit is not None and high.value >= limit:
            breach = _Breach(below, f"but {below} is {limit}", limit, high)
            return breach._replace(help=_help(below, int(high.value)) or breach.help)
    if below is not None and low.value < 0:
        return _Breach("negative", "but it cannot be negative", 0, low)
    if reader.casts_to_int32 and (high.value >= _INT32 or low.value < -_INT32):
        at = high if high.value >= _INT32 else low
        return _Breach("int32", "which does not survive the cast to int32", _INT32, at)
    return None


def _help(key: str, largest: int) -> str | None:
    if key in ("vocab_size", "type_vocab_size") and largest < _INT32:
        return f"{_VOCABULARY_HELP}; this data needs a {key} of at least {largest + 1}"
    if key == "num_labels":
        return f"give the model at least {largest + 1} labels, or number the labels from 0"
    return None
