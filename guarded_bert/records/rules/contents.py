"""Every rule on what sound records hold, with each consequence tied to its cause."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Mapping, Sequence

from ...findings import ERROR, Finding, unchecked
from ..expectation import Expectation
from ..scan.sample import Row
from . import features
from .features import Summaries
from .lengths import check_lengths
from .row_structure import check_rows
from .values import Bound, check_values


def check_contents(
    summaries: Summaries,
    reader: Expectation,
    rows: Sequence[Row],
    bounds: Mapping[str, Bound],
    unknown_id: int | None,
) -> Iterator[Finding]:
    """`reader` has been settled against the records."""
    if reader.wanted is None:
        yield from features.check_agreement(summaries)
        if reader.sizes and summaries:
            what = " and ".join(reader.sizes)
            yield unchecked(what, "the records are of no known layout", next(iter(summaries)))
        return
    missing, foreign = features.check_presence(summaries, reader)
    yield from missing
    summaries = {path: summary for path, summary in summaries.items() if path not in foreign}
    rows = [row for row in rows if row.path in summaries]
    yield from features.check_types(summaries, reader)
    longest = bounds.get("max_position_embeddings")
    misshapen = [
        *check_lengths(summaries, reader, rows, longest and longest.value),
        *check_rows(rows, reader, unknown_id),
    ]
    yield from misshapen
    if any(finding.severity == ERROR for finding in misshapen):
        # Positions and labels beyond a wrong size are only its consequence.
        reader = dataclasses.replace(reader, sizes={})
    yield from check_values(summaries, reader, bounds)


def check_shapes(summaries: Summaries, reader: Expectation) -> list[Finding]:
    """The rules that the head of each file is enough for."""
    return [*features.check_presence(summaries, reader)[0], *check_lengths(summaries, reader, ())]
