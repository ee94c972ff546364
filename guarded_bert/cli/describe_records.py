"""Record files, for `inspect`."""

from __future__ import annotations

import collections
import itertools
from typing import Iterator, Sequence

from ..families.layouts import LENGTH
from ..findings.text import byte_size, clip, flag, listing, plural
from ..records.format import example
from ..records.format.example import ABSENT, FLOAT
from ..records.input_check import InputCheck
from ..records.scan.sample import Row, rows, sample
from ..records.scan.summary import OTHER_LENGTH, Summary
from ..storage.compression import NONE
from ..storage.limits import MIB
from .table import table
from .terminal import UsageError

_BINS, _BAR = 8, 40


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
        return
    words = [flag("layout", reader.layout.name), *(flag(*size) for size in reader.sizes.items())]
    yield f"the flags that fit: {' '.join(words)}"
    if reader.layout.json_flag and reader.sizes:
        yield f"for its own trainer, {reader.advice(reader.sizes)}"
    if LENGTH in reader.sizes:
        yield from _histogram(sample(found, 16 * MIB, 8 * MIB), reader.sizes[LENGTH], total.records)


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


def _histogram(decoded: Sequence[Row], width: int, records: int) -> Iterator[str]:
    masks = (row.values("input_mask") for row in decoded)
    lengths = [
        mask[at : at + width].count(1) for mask in masks for at in range(0, len(mask), width)
    ]
    if not lengths:
        return
    step = -(-width // _BINS)
    bins = collections.Counter(max(length - 1, 0) // step for length in lengths)
    which = "all records" if len(decoded) >= records else f"a sample of {len(decoded):,} records"
    yield ""
    yield f"real sequence lengths, from {which}: the longest is {max(lengths)}"
    yield from table(
        [
            (
                f"{index * step + bool(index)}..{min(index * step + step, width)}",
                f"{bins[index]:,}",
                "#" * -(-_BAR * bins[index] // max(bins.values())),
            )
            for index in range(-(-width // step))
        ]
    )


def describe_record(check: InputCheck, number: int, tokens: Sequence[str]) -> Iterator[str]:
    row = _find(check, number)
    yield f"record {row.record} of {row.path}"
    ids, shown = row.values("input_ids"), set()
    if tokens and ids:
        width = check.settled.sizes.get(LENGTH, len(ids))
        yield from (
            f"  {_as_text(row, tokens, range(at, min(at + width, len(ids))))}"
            for at in range(0, len(ids), width)
        )
        shown = {"input_ids", "masked_lm_ids", "masked_lm_weights"}
    for name in sorted(set(row.features) - shown):
        values = " ".join(map(str, example.decode(row.features[name])[1]))
        yield f"  {clip(name, 60)}: {clip(values, 1100)}"


def _find(check: InputCheck, number: int) -> Row:
    left = number
    for file in check.file_set.files.values():
        if left < file.summary.records:
            later = itertools.dropwhile(lambda row: (row.record or 0) < left, rows(file))  # noqa: B023
            row = next(later, None)
            if row is None or row.record != left:
                raise UsageError(f"record {number} is not an Example")
            return row
        left -= file.summary.records
    raise UsageError(f"there is no record {number}: the last intact one is {number - left - 1}")


def _as_text(row: Row, tokens: Sequence[str], span: range) -> str:
    """The tokens without their padding. A predicted one has its answer behind it in braces."""

    def word(token: int) -> str:
        return tokens[token] if 0 <= token < len(tokens) else f"<id {token}>"

    predictions = zip(
        row.values("masked_lm_positions"),
        row.values("masked_lm_ids"),
        row.values("masked_lm_weights", FLOAT),
    )
    answers = {position: f"{{{word(token)}}}" for position, token, weight in predictions if weight}
    ids, mask = row.values("input_ids"), row.values("input_mask")
    real = [at for at in span if at >= len(mask) or mask[at]]
    padding = f" (+{len(span) - len(real)} padding)" if len(real) < len(span) else ""
    return " ".join(word(ids[at]) + answers.get(at, "") for at in real) + padding
