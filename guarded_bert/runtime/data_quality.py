"""The checks on a job's rows that need more than one input, its weights, or rows in memory.

The rules on a single set of record files run with its other checks.
"""

from __future__ import annotations

import os
from typing import Iterator

import numpy

from ..checkpoints.locate import open_checkpoint
from ..families import text_features
from ..families.config import BertConfig
from ..families.variables import WORD_BIAS
from ..findings import NOTE, Finding, Flags, Report
from ..jobs.mlm_probe import check_readable
from ..records.expectation import TRAIN, Expectation
from ..records.format.example import INT64, encode_feature
from ..records.input_check import InputCheck
from ..records.overlap import check_overlap, overlap_finding, shares_files
from ..records.rules.labels import FEWEST_ROWS
from ..records.rules.row_lengths import check_row_lengths
from ..records.scan.sample import Row
from ..records.texts import SHORTEST_TEXT, Roles, Texts
from ..storage import cache, files
from .events import GATHER, Array, Feed, Input
from .rows import ArrayRows, slices

_SAMPLED_ROWS = 128


def check_file_overlap(training: InputCheck, other: InputCheck, seconds: float) -> list[Finding]:
    remote = [c.file_set.size for c in (training, other) if any(map(files.has_scheme, c.paths))]
    # A script that reads the same files for both does so on purpose, or splits them itself.
    if shares_files(training, other) or max(remote, default=0) > other.policy.remote_bytes:
        return []
    return list(check_overlap(training, other, seconds))


def probe(prefix: str, config: BertConfig | None, records: InputCheck) -> Report:
    """Tries the job's rows on its checkpoint, once for each pair of data and folder."""
    checkpoint = open_checkpoint(prefix)[0]
    if checkpoint is None or WORD_BIAS not in checkpoint.tensors:
        return Report()
    size = sum(tensor.size for tensor in checkpoint.tensors.values())
    path = records.texts.items[0].row.path
    known = cache.facts_about(path, files.status(path).version)
    key = ("probed with", files.absolute(os.path.dirname(prefix)))
    if key in known or (files.has_scheme(prefix) and size > records.policy.remote_bytes):
        return Report()
    known[key] = True
    findings = check_readable(prefix, config, records).findings
    return Report(tuple(finding for finding in findings if finding.severity != NOTE))


def check_array_rows(feed: Feed, flags: Flags) -> Iterator[Finding]:
    input, tokens, label = feed.input, _tokens(feed), _label(feed)
    if label is not None and input.mode == TRAIN:
        labels, ends = input.arrays[label], ArrayRows(input).extremes(label) or ()
        if len({end.value for end in ends}) == 1 and len(labels) >= FEWEST_ROWS:
            name, value = input.name_of(label), labels.flat[0].item()
            yield Finding(
                "degenerate-labels",
                f"{name} is {value} in all {len(labels):,} training rows",
                name=name,
                found=value,
                help="check which column the labels are taken from",
            )
    masks = (c for c, name in enumerate(input.names) if _is_mask(name) and _is_held(input, c))
    mask = next(masks, None)
    if tokens is not None and mask is not None and label is not None:
        yield from check_row_lengths(_texts(input, tokens, mask), flags)


def check_array_overlap(training: Feed, validation: Input) -> Iterator[Finding]:
    tokens = _tokens(training)
    if tokens is None or not _is_held(validation, tokens):
        return
    ours, theirs = training.input.arrays[tokens], validation.arrays[tokens]
    if ours.shape[1:] != theirs.shape[1:] or ours.dtype != theirs.dtype:
        return
    # Hashing the start of each row leaves few rows to compare whole.
    starts, shared, example = _starts(theirs), set(), None
    order = numpy.argsort(starts)
    starts = starts[order]
    first: Array
    last: Array
    for rows in slices(ours):
        hashes = _starts(ours[rows.start : rows.stop])
        first, last = (numpy.searchsorted(starts, hashes, side) for side in ("left", "right"))
        for at in numpy.flatnonzero(last > first):
            alike = order[first[at] : last[at]]
            same = alike[(theirs[alike] == ours[rows[at]]).reshape(len(alike), -1).all(1)]
            if same.size and ours[rows[at]].any():
                shared.update(same.tolist())
                example = example or f"validation row {same[0]} is training row {rows[at]}"
    # A script that validates on its very training data does so on purpose.
    if example and not len(shared) == len(theirs) == len(ours):
        yield overlap_finding(len(shared), len(theirs), validation.name_of(tokens), example)


def _starts(rows: Array) -> Array:
    start = rows.reshape(len(rows), -1)[:, : 4 * SHORTEST_TEXT].astype("int64")
    return start @ (1_000_003 ** numpy.arange(start.shape[1], dtype="int64"))


def _is_held(input: Input, component: int) -> bool:
    return component < len(input.arrays) and input.arrays[component] is not None


def _is_mask(name: str) -> bool:
    return any(name.endswith(f"[{mask!r}]") for mask in text_features.MASKS)


def _taken(feed: Feed, *, by_tables: bool) -> list[int]:
    """The components that are indices, those of the largest table or head first."""
    ops = [op for op in feed.ops if (op.kind == GATHER) == by_tables and len(op.sources) == 1]
    ops.sort(key=lambda op: -(op.size or 0))
    components = (feed.components[op.sources[0]] for op in ops)
    return [component for component in components if _is_held(feed.input, component)]


def _width(feed: Feed, component: int) -> int:
    array = feed.input.arrays[component]
    return array.size // max(len(array), 1)


def _tokens(feed: Feed) -> int | None:
    return next((c for c in _taken(feed, by_tables=True) if _width(feed, c) >= SHORTEST_TEXT), None)


def _label(feed: Feed) -> int | None:
    """What a cross-entropy takes or, for a text model with another loss, Keras's `y`."""
    input, is_text = feed.input, _tokens(feed) is not None
    named = [c for c, name in enumerate(input.names) if name == "y" and _is_held(input, c)]
    labels = [*_taken(feed, by_tables=False), *(named if is_text else ())]
    return next((component for component in labels if _width(feed, component) == 1), None)


def _texts(input: Input, tokens: int, mask: int) -> Texts:
    name, count = input.name_of(tokens), len(input.arrays[tokens])
    rows = [
        Row("", row, 0, {key: _encoded(input.arrays[c][row]) for key, c in parts.items()})
        for parts in [{name: tokens, "mask": mask}]
        for row in range(0, count, count // _SAMPLED_ROWS + 1)
    ]
    shapes = {name: (INT64, input.arrays[tokens][0].size)}
    return Texts.of(rows, Roles(name, "mask", label="label", shapes=shapes), Expectation())


def _encoded(values: Array) -> bytes:
    return encode_feature(INT64, values.astype("int64").ravel().tolist())
