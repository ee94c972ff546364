"""Labels that a model cannot learn from: all alike, or in runs that the reader does not mix."""

from __future__ import annotations

import bisect
import collections
import itertools
import math
import random
from typing import Iterator, Sequence

from ...families.layouts import PRETRAINING, layout_with
from ...families.text_features import NEXT_SENTENCE
from ...findings import Finding
from ...findings.text import plural
from ...storage.compression import NONE
from ...storage.files import has_scheme
from ..expectation import TRAIN, Expectation
from ..format.example import INT64
from ..scan.record_file import RecordFile
from ..scan.sample import Row, rows

FEWEST_ROWS, _FEWEST_SENTENCE_PAIRS = 20, 50
_PAIRS, _MOST_FILES = 128, 16
_SHORTEST_REACH = 48  # A batch mixes about this many, even if the reader does not.
_MOST_STREAMED = 400_000  # Records of compressed files, in which one cannot seek.


def check_labels(
    files: Sequence[RecordFile], sample: Sequence[Row], label: str, reader: Expectation
) -> Iterator[Finding]:
    if any(want.name == NEXT_SENTENCE for want in reader.wanted or ()):
        yield from _constant_next_sentence(sample)
    if not label or reader.mode != TRAIN:  # Data to predict on has a made-up label.
        return
    if reader.blended:  # Each class may have files of its own.
        return
    layout = layout_with(sample[0].features) if sample else None
    if layout and label in layout.choices:  # One set of weights scores each, whatever its place.
        return
    summaries = [file.known.features.get(label) for file in files]
    ends = {end.value for each in summaries if each for r in each.ranges.values() for end in r}
    count = sum(file.known.examples for file in files)
    if len(ends) == 1 and count >= FEWEST_ROWS and all(file.finished for file in files):
        (value,) = ends
        yield Finding(
            "degenerate-labels",
            f"{label} is {value} in all {count:,} training records",
            path=files[0].path,
            name=label,
            found=value if math.isfinite(value) else str(value),
            count=len(files),
            help="check which column the writer takes the label from, and that it did not write "
            "the data as a test set",
        )
    elif len(ends) > 1 and reader.shuffle_buffer and _has_runs(sample, label):
        yield from _ordered(files, sample, label, reader.shuffle_buffer)


def _constant_next_sentence(sample: Sequence[Row]) -> Iterator[Finding]:
    values = [value for row in sample for value in row.values(NEXT_SENTENCE)]
    if len(values) < _FEWEST_SENTENCE_PAIRS:
        return
    ((value, count),) = collections.Counter(values).most_common(1)
    # A relative with features of its own, such as TAPAS, may fill this one in without using it.
    is_filler = value == 0 and set(sample[0].features) - {slot.name for slot in PRETRAINING.slots}
    if count >= 0.95 * len(values) and not is_filler:
        yield Finding(
            "degenerate-labels",
            f"{NEXT_SENTENCE} is {value} in {count / len(values):.0%} of the records",
            path=sample[0].path,
            name=NEXT_SENTENCE,
            found=value,
            notes=(
                f"that is {count:,} of {len(values):,} sampled records, where about half is usual",
                "a document of one line has no next sentence, so it always gets a random one",
            ),
            help="give the corpus one sentence a line and a blank line between documents, and "
            "write the data again",
        )


def _has_runs(sample: Sequence[Row], label: str) -> bool:
    """The sample is made of neighbours, so mixed data costs no further read."""
    labels = [row.features.get(label) for row in sample]
    return sum(a == b for a, b in zip(labels, labels[1:])) >= 0.7 * (len(labels) - 1)


def _ordered(
    files: Sequence[RecordFile], sample: Sequence[Row], label: str, buffer: int
) -> Iterator[Finding]:
    reach = max(buffer // 2, _SHORTEST_REACH)  # So runs of about twice the buffer are found.
    chosen = files[:: len(files) // (_MOST_FILES + 1) + 1]
    labels = (
        (first.values(label, INT64), second.values(label, INT64))
        for file in chosen
        for first, second in (
            _sampled_pairs(file, sample, reach)
            if has_scheme(file.path)  # There, each seek can cost megabytes.
            else _pairs(file, reach, len(chosen))
        )
    )
    pairs = [(first[0], second[0]) for first, second in labels if first and second]
    counts = collections.Counter(itertools.chain(*pairs))
    if len(counts) < 2:
        return
    chance = sum((count / (2 * len(pairs))) ** 2 for count in counts.values())
    alike = [first for first, second in pairs if first == second]
    agreement = len(alike) / len(pairs)
    kappa = (agreement - chance) / (1 - chance)
    # Two neighbours of a rare class can be luck.
    beyond_commonest = len(alike) - alike.count(counts.most_common(1)[0][0])
    if kappa >= max(0.5, 4 / math.sqrt(len(pairs))) and beyond_commonest >= 4:
        mixing = f"shuffles only {buffer:,} records" if buffer > 1 else "does not shuffle"
        yield Finding(
            "degenerate-labels",
            f"the training records are ordered by {label}, and the reader {mixing}",
            path=files[0].path,
            name=label,
            expected=round(chance, 3),
            found=round(agreement, 3),
            count=len(files),
            notes=(
                f"of {plural(len(pairs), 'pair')} of records {reach:,} or more apart, "
                f"{agreement:.0%} share their label; if mixed, {chance:.0%} would",
                "so the model sees one class at a time, and remembers the last",
            ),
            help="shuffle the examples before they are written, or give the reader a shuffle "
            "buffer that holds them all",
        )


def _pairs(file: RecordFile, reach: int, files: int) -> list[tuple[Row, Row]]:
    """Records that lie a little further apart than `reach`."""
    size, can_seek = _record_size(file), file.compression == NONE
    streamed = min(file.summary.records, _MOST_STREAMED // files)
    count = int(file.size / size) if can_seek else streamed
    rng, room = random.Random(0), count - reach - reach // 4 - 1
    wanted = min(_PAIRS // files, room)
    starts = [int((n + rng.random()) * room / wanted) for n in range(wanted)]
    # The distance varies, so that classes that take turns do not pass for runs.
    pairs = [(start, start + reach + rng.randrange(reach // 4)) for start in starts]
    numbers = set(itertools.chain(*pairs))
    if can_seek:
        near = {n: next(rows(file, int(n * size), 4 * int(size)), None) for n in numbers}
        found = {number: row for number, row in near.items() if row}
    else:
        head = itertools.islice(rows(file), max(numbers, default=-1) + 1)
        found = {number: row for number, row in enumerate(head) if number in numbers}
    return [(found[a], found[b]) for a, b in pairs if a in found and b in found]


def _sampled_pairs(file: RecordFile, sample: Sequence[Row], reach: int) -> list[tuple[Row, Row]]:
    own = sorted((row for row in sample if row.path == file.path), key=lambda row: row.offset)
    offsets, rng = [row.offset for row in own], random.Random(0)
    beyond = (bisect.bisect(offsets, offset + reach * _record_size(file)) for offset in offsets)
    later = (index + rng.randrange(8) for index in beyond)
    return [(row, own[index]) for row, index in zip(own, later) if index < len(own)]


def _record_size(file: RecordFile) -> float:
    return max(file.summary.end / (file.summary.records or 1), 1)
