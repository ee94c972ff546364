"""Record files, for `inspect`."""

from __future__ import annotations

import collections
from typing import Iterator, Sequence

from ..families.text_features import NEXT_SENTENCE
from ..findings.text import byte_size, clip, flag, listing, plural
from ..records.format.example import ABSENT
from ..records.input_check import InputCheck
from ..records.scan.sample import Row, sample
from ..records.scan.summary import OTHER_LENGTH, Summary
from ..storage.compression import NONE
from ..storage.limits import MIB
from .table import table

_BINS, _BAR, _MOST_LABELS = 8, 40, 10


def describe_records(check: InputCheck) -> Iterator[str]:
    found, reader = list(check.file_set.files.values()), check.settled
    total = Summary()
    for file in found:
        total.extend(file.known, adjacent=False)
    packed = sorted({f.compression for f in found if f.compression not in (None, NONE)})
    yield ", ".join(
        [
            f"{plural(total.records, 'record')} in {plural(len(found), 'file')}",
            byte_size(check.file_set.size),
            *map(str, packed),
        ]
    )
    yield ""
    yield from table([("feature", "type", "length", "min", "max", "records"), *_features(total)])
    yield ""
    if reader.layout is None:
        yield "the layout is not a known one"
    else:
        sizes = (flag(*size) for size in reader.sizes.items())
        yield f"the flags that fit: {' '.join([flag('layout', reader.layout.name), *sizes])}"
    if reader.layout and reader.layout.json_flag and reader.sizes:
        yield f"for its own trainer, {reader.advice(reader.sizes)}"
    decoded, roles = sample(found, 16 * MIB, 8 * MIB), check.texts.roles
    is_all = len(decoded) >= total.records
    which = "all records" if is_all else f"a sample of {len(decoded):,} records"
    for name in (roles.label, NEXT_SENTENCE):
        yield from _labels(decoded, name, which)
    width = check.texts.split or roles.shapes.get(roles.mask, ("", 0))[1]
    if width > 0:
        yield from _lengths([row.values(roles.mask) for row in decoded], width, which)


def _features(total: Summary) -> Iterator[tuple[str, ...]]:
    for name, feature in sorted(total.features.items()):
        for kind in sorted({kind for kind, _ in feature.shapes} - {ABSENT}):
            shapes = {length: seen for (of, length), seen in feature.shapes.items() if of == kind}
            lengths = listing(sorted(shapes), 3) if OTHER_LENGTH not in shapes else "varies"
            ends = [_number(end.value) for end in feature.ranges.get(kind, ())] or ["", ""]
            yield (
                clip(name, 60),
                kind,
                lengths,
                *ends,
                f"{sum(s.records for s in shapes.values()):,}",
            )


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:g}"


def _labels(decoded: Sequence[Row], name: str, which: str) -> Iterator[str]:
    counts = collections.Counter(value for row in decoded for value in row.values(name))
    if counts:
        common = sorted(counts.most_common(_MOST_LABELS))
        others = sum(counts.values()) - sum(count for _, count in common)
        bars = [(str(value), count) for value, count in common]
        yield from ("", f"{clip(name, 60)}, from {which}: {plural(len(counts), 'value')}")
        yield from _histogram(bars + [("others", others)] * bool(others))


def _lengths(masks: Sequence[Sequence[int]], width: int, which: str) -> Iterator[str]:
    lengths = [
        mask[at : at + width].count(1) for mask in masks for at in range(0, len(mask), width)
    ]
    if lengths:
        step = -(-width // _BINS)
        bins = collections.Counter(max(length - 1, 0) // step for length in lengths)
        yield from ("", f"real sequence lengths, from {which}: the longest is {max(lengths)}")
        yield from _histogram(
            [
                (f"{start + bool(start)}..{min(start + step, width)}", bins[start // step])
                for start in range(0, width, step)
            ]
        )


def _histogram(bars: Sequence[tuple[str, int]]) -> Iterator[str]:
    most = max(count for _, count in bars)
    return table([(name, f"{count:,}", "#" * -(-_BAR * count // most)) for name, count in bars])
