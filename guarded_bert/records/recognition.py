"""Learning from the records what a reader leaves open: the layout, the sizes, the rows."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
from typing import Iterable, Mapping, Sequence, TypeVar

from ..families.layouts import LENGTH, TOKEN_IDS, TOKEN_MASK, Layout, layout_with
from .expectation import Expectation
from .format.example import ABSENT
from .scan.sample import Row
from .scan.summary import Shape, Summary

Choice = TypeVar("Choice")

_SHORTEST_ROW = 4


def majority(
    ballots: Iterable[Mapping[Choice, int]], favourite: Choice | None = None
) -> Choice | None:
    """Each file has one vote, shared among its records. Ties go to `favourite`, then to records."""
    votes: dict[Choice, float] = collections.defaultdict(float)
    records: dict[Choice, int] = collections.defaultdict(int)
    for ballot in ballots:
        total = sum(ballot.values())
        for choice, count in ballot.items():
            votes[choice] += count / (total or 1)
            records[choice] += count
    return max(votes, key=lambda c: (votes[c], c == favourite, records[c]), default=None)


def usual_shapes(summaries: Sequence[Summary]) -> dict[str, Shape]:
    """The shape of each feature that most records have."""
    held = collections.Counter(name for summary in summaries for name in summary.features)
    names = [name for name, count in held.items() if 2 * count >= len(summaries)]
    usual = {}
    for name in names:
        shapes = {shape for summary in summaries for shape in summary.shapes_of(name)}
        if len(shapes) == 1:  # No vote is needed, which matters with thousands of files.
            (usual[name],) = shapes
            continue
        ballots = [
            {shape: seen.records for shape, seen in summary.shapes_of(name).items()}
            for summary in summaries
        ]
        presence = (_presence(ballot) for ballot in ballots)
        if majority(presence, favourite=True):
            present = ({s: n for s, n in ballot.items() if s[0] != ABSENT} for ballot in ballots)
            usual[name] = majority(present) or (ABSENT, 0)
    return usual


def _presence(ballot: Mapping[Shape, int]) -> dict[bool, int]:
    absent = ballot.get((ABSENT, 0), 0)
    return {True: sum(ballot.values()) - absent, False: absent}


def is_ragged(summaries: Sequence[Summary], name: str) -> bool:
    """Whether a feature's length varies by design, and not through a stale record or two."""
    return any(
        len({length for kind, length in summary.shapes_of(name) if kind != ABSENT}) > 2
        for summary in summaries
    )


def settle(reader: Expectation, summaries: Sequence[Summary], rows: Sequence[Row]) -> Expectation:
    """The reader with the layout and sizes that it left open taken from most of the records."""
    if reader.wanted is not None:
        return reader
    sizes = dict(reader.sizes)
    if reader.layout and all(name in sizes for name in reader.layout.size_names):
        return reader.with_sizes(reader.layout, sizes)
    usual = usual_shapes(summaries)
    layout = reader.layout
    if layout is None and (sizes or not is_ragged(summaries, TOKEN_IDS)):
        layout = _recognised(usual, rows)
    if layout is None:
        return reader
    for slot in layout.required:
        if slot.name in usual:
            sizes.update(sizes_for(slot.dims, usual[slot.name][1], sizes, rows))
    inferred = tuple(name for name in sizes if name not in reader.sizes)
    settled = dataclasses.replace(reader, inferred=inferred, guessed=reader.layout is None)
    return settled.with_sizes(layout, sizes)


def _recognised(usual: Mapping[str, Shape], rows: Sequence[Row]) -> Layout | None:
    """Names alone mislead: a tagger has a classifier's features, with a label for each token.

    So most records must fit the layout in every kind and shape.
    """
    layout = layout_with(usual)
    if layout is None:
        return None
    lengths: dict[object, int] = {(): 1, (1,): 1}
    for slot in layout.required:
        kind, length = usual[slot.name]
        if kind not in slot.kinds or lengths.setdefault(slot.dims, length) != length:
            return None
    # Multiple choice puts several sequences into the features of one.
    width = lengths.get((LENGTH,))
    return None if width and layout.one_pass_evaluation and row_length(rows, width) else layout


def sizes_for(
    dims: Sequence[str | int], length: int, given: Mapping[str, int], rows: Sequence[Row]
) -> dict[str, int]:
    """The sizes not `given` under which a feature has `length` values, as far as they show."""
    names = [dim for dim in dims if isinstance(dim, str)]
    open_names = [name for name in names if name not in given]
    if not open_names or length < 1:
        return {}
    if len(names) == 1:
        fixed = functools.reduce(operator.mul, (d for d in dims if isinstance(d, int)), 1)
        return {} if length % fixed else {names[0]: length // fixed}
    width = row_length(rows, length)
    if width:
        split = {names[0]: length // width, names[1]: width}
        return {name: split[name] for name in open_names}
    known = [given[name] for name in names if name in given]
    return {open_names[0]: length // known[0]} if known and length % known[0] == 0 else {}


def row_length(rows: Sequence[Row], total: int) -> int | None:
    """The length of the rows in flat features of `total` values, if the sample leaves no doubt.

    A row begins with the same token as the record, and with a mask of 1 after the padding of
    the row before it.
    """
    records = [(row.values(TOKEN_IDS), row.values(TOKEN_MASK)) for row in rows[:64]]
    records = [(ids, mask) for ids, mask in records if len(ids) == len(mask) == total]
    rises = [at for _, mask in records for at in range(1, total) if mask[at] > mask[at - 1]]
    widths = [
        width
        for width in range(_SHORTEST_ROW, total)
        if total % width == 0 and sum(at % width == 0 for at in rises) >= 0.95 * len(rises)
    ]
    if records and all(ids[0] != ids[1] for ids, _ in records if total > 1):
        for width in widths:
            if all(set(ids[::width]) == {ids[0]} for ids, _ in records):
                return width
    if not widths or len(rises) < 8:
        return None
    boundaries = len(records) * (total // widths[-1] - 1)
    return widths[-1] if len(rises) >= boundaries / 4 else None
