"""Checks on data quality that need two inputs, the job's weights, or arrays in memory.

The rules that need only one set of record files run with the other checks on those files.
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
    """Returns the findings on rows that are in both the training files and another input's.

    The comparison takes at most `seconds`. It is skipped for remote files above the policy's limit.
    """
    remote = [c.file_set.size for c in (training, other) if any(map(files.has_scheme, c.paths))]
    # A script that reads the same files for both does so on purpose, or splits them itself.
    if shares_files(training, other) or max(remote, default=0) > other.policy.remote_bytes:
        return []
    return list(check_overlap(training, other, seconds))


def probe(prefix: str, config: BertConfig | None, records: InputCheck) -> Report:
    """Runs the checkpoint's masked-LM head on the job's rows, to see if they suit each other.

    This runs only once for each pair of data and checkpoint folder. The report is empty after that,
    and also if the checkpoint has no such head or is remote and too large.
    """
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
    """Yields the findings on arrays whose labels are all equal, or whose rows' lengths are off."""
    input, tokens, label = feed.input, _token_component(feed), _label_component(feed)
    # A script may take its classes in turn, one to a batch.
    if label is not None and input.mode == TRAIN and not input.is_one_batch:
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
    masks = (c for c, name in enumerate(input.names) if _is_mask(name) and _is_in_memory(input, c))
    mask = next(masks, None)
    if tokens is not None and mask is not None and label is not None:
        yield from check_row_lengths(_sampled_texts(input, tokens, mask), flags)


def check_array_overlap(training: Feed, validation: Input) -> Iterator[Finding]:
    """Yields a finding if rows of the validation arrays are also training rows."""
    tokens = _token_component(training)
    if tokens is None or not _is_in_memory(validation, tokens):
        return
    ours, theirs = training.input.arrays[tokens], validation.arrays[tokens]
    if ours.shape[1:] != theirs.shape[1:] or ours.dtype != theirs.dtype:
        return
    shared, example = _shared_rows(ours, theirs)
    # A script that validates on exactly its training data does so on purpose.
    if example and not len(shared) == len(theirs) == len(ours):
        yield overlap_finding(len(shared), len(theirs), validation.name_of(tokens), example)


def _shared_rows(training: Array, validation: Array) -> tuple[set[int], str | None]:
    """Returns the validation rows that equal a training row, and a sentence on the first match.

    Rows of only zeros do not count.
    """
    shared: set[int] = set()
    example = None
    # Only rows whose starts have the same hash need to be compared in full.
    validation_hashes = _hash_row_starts(validation)
    order = numpy.argsort(validation_hashes)
    sorted_hashes = validation_hashes[order]
    for rows in slices(training):
        hashes = _hash_row_starts(training[rows.start : rows.stop])
        first: Array = numpy.searchsorted(sorted_hashes, hashes, "left")
        last: Array = numpy.searchsorted(sorted_hashes, hashes, "right")
        for at in numpy.flatnonzero(last > first):
            row, candidates = training[rows[at]], order[first[at] : last[at]]
            is_equal = (validation[candidates] == row).reshape(len(candidates), -1).all(1)
            same = candidates[is_equal]
            if same.size and row.any():
                shared.update(same.tolist())
                example = example or f"validation row {same[0]} is training row {rows[at]}"
    return shared, example


def _hash_row_starts(rows: Array) -> Array:
    """Returns a hash of the first tokens of each row."""
    start = rows.reshape(len(rows), -1)[:, : 4 * SHORTEST_TEXT].astype("int64")
    return start @ (1_000_003 ** numpy.arange(start.shape[1], dtype="int64"))


def _is_in_memory(input: Input, component: int) -> bool:
    """Returns whether the input has an array for this component."""
    return component < len(input.arrays) and input.arrays[component] is not None


def _is_mask(name: str) -> bool:
    """Returns whether a component's name, such as `x['mask']`, is that of an attention mask."""
    return any(name.endswith(f"[{mask!r}]") for mask in text_features.MASKS)


def _index_components(feed: Feed, *, by_tables: bool) -> list[int]:
    """Returns the components that are used as indices, those of the largest size first.

    With `by_tables` these are the ids that are looked up in tables, and without it the labels.
    """
    ops = [op for op in feed.ops if (op.kind == GATHER) == by_tables and len(op.sources) == 1]
    ops.sort(key=lambda op: -(op.size or 0))
    components = (feed.components[op.sources[0]] for op in ops)
    return [component for component in components if _is_in_memory(feed.input, component)]


def _values_per_row(feed: Feed, component: int) -> int:
    array = feed.input.arrays[component]
    return array.size // max(len(array), 1)


def _token_component(feed: Feed) -> int | None:
    """Returns the component that holds the token ids, if the input is text."""
    return next(
        (
            c
            for c in _index_components(feed, by_tables=True)
            if _values_per_row(feed, c) >= SHORTEST_TEXT
        ),
        None,
    )


def _label_component(feed: Feed) -> int | None:
    """Returns the component that holds one label for each row, if there is one.

    That is what a cross-entropy takes or, for a text model with another loss, Keras's `y`.
    """
    input = feed.input
    labels = _index_components(feed, by_tables=False)
    if _token_component(feed) is not None:
        labels += [
            c for c, name in enumerate(input.names) if name == "y" and _is_in_memory(input, c)
        ]
    return next((component for component in labels if _values_per_row(feed, component) == 1), None)


def _sampled_texts(input: Input, tokens: int, mask: int) -> Texts:
    """Returns evenly spaced rows of two components, in the form that the rules on records take."""
    name, token_rows, mask_rows = input.name_of(tokens), input.arrays[tokens], input.arrays[mask]
    count = len(token_rows)
    rows = [
        Row("", row, 0, {name: _encoded(token_rows[row]), "mask": _encoded(mask_rows[row])})
        for row in range(0, count, count // _SAMPLED_ROWS + 1)
    ]
    shapes = {name: (INT64, token_rows[0].size)}
    return Texts.of(rows, Roles(name, "mask", label="label", shapes=shapes), Expectation())


def _encoded(values: Array) -> bytes:
    """Returns the values as a serialised int64 Feature."""
    return encode_feature(INT64, values.astype("int64").ravel().tolist())
