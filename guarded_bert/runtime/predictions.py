"""Searches arrays and record files for a bad id or label, before the job gets to it."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Callable, Iterator, Sequence

from ..findings import Finding, Flags
from ..records.input_check import InputCheck
from ..records.rules.values import CLASSES, ROWS, Bound
from .events import GATHER, SLICE, Feed, PipelineFailed, Stream
from .index_checks import Violation, findings_of, violations
from .input_rules import doubt_about_value, reach
from .rows import ArrayRows, RecordRows, Rows

# How long to search records whose lowest and highest values do not settle the matter. The rest is
# checked batch by batch as the job runs.
_SECONDS_TO_REPLAY = 2.0


def check_arrays(feed: Feed, flags: Flags, dry_run: bool) -> Iterator[Finding]:
    """Returns the findings on ids and labels in an input that is held in memory.

    Sets `feed.is_settled` if every row is in range, so that its batches need no more checks.

    Args:
        feed: The input, with the step's ops that take an index from it.
        flags: The program's flags, so that the help can name them.
        dry_run: Whether to search without a time limit, since no batch will be checked later.
    """
    input, search = feed.input, _Search(feed, ArrayRows(feed.input))
    search.run(float("inf") if dry_run else input.policy.scan_seconds)
    feed.is_settled = search.is_complete and not search.found
    doubt = doubt_about_value(input, None, dry_run)
    found = findings_of(search.found, flags, sample=search.rows.sample)
    return (f.softened(doubt) if doubt else f for f in found)


def note_roles(feed: Feed, stream: Stream, check: InputCheck) -> None:
    """Records in `check.bounds` which features the step uses as token ids or as labels.

    The rules on rows can then recognise these features whatever their names are.
    """
    rows = RecordRows(feed.input, stream, check)
    for op in feed.ops:
        name = rows.feature(feed.components[op.sources[0]]) if op.sources else None
        if name:
            bound = Bound(op.size or 0, op.table, ROWS if op.kind == GATHER else CLASSES)
            check.bounds.setdefault(name, bound)


def check_records(
    feed: Feed, stream: Stream, check: InputCheck, flags: Flags, dry_run: bool
) -> tuple[list[Finding], bool]:
    """Searches one stream's files for ids and labels that are out of range.

    Args:
        feed: The input, with the step's ops that take an index from it.
        stream: One of the input's streams.
        check: The scan of that stream's files.
        flags: The program's flags, so that the help can name them.
        dry_run: Whether to search without a time limit, since no batch will be checked later.

    Returns:
        The findings, and whether every record of these files is known to be in range.
    """
    input, search = feed.input, _Search(feed, RecordRows(feed.input, stream, check))
    seconds = float("inf") if dry_run else min(input.policy.scan_seconds, _SECONDS_TO_REPLAY)
    search.run(seconds, even_if_computed=dry_run)
    doubt, limit = doubt_about_value(input, stream, dry_run), reach(input, stream)
    if search.found and not doubt and limit is not None and len(check.paths) == 1:
        # The job reads only the start of the file, so see whether a bad value lies there.
        early = _Search(feed, search.rows)
        early.scan(seconds, limit)
        search.found = early.found or search.found
        doubt = None if early.found else f"the job ends within the first {limit:,} records"
    keys = {want.name: want.slot.below for want in check.settled.wanted or ()}
    found = findings_of(search.found, flags, keys, search.rows.sample)
    findings = [f.softened(doubt) if doubt else f for f in found]
    is_read = all(file.finished for file in check.judged_files())
    return findings, search.is_complete and is_read and not search.found


def failing_record(rows: RecordRows, seconds: float) -> Finding | None:
    """Returns a finding for the first record on which the input pipeline fails.

    Returns None if none is found within `seconds`, or if no single record causes the failure.
    """
    failures: list[PipelineFailed] = []

    def fails(records: Sequence[Any]) -> bool:
        """Returns whether the pipeline fails on the records, and keeps the failure."""
        try:
            list(rows.replay(records) or ())
        except PipelineFailed as failure:
            failures.append(failure)
            return True
        return False

    deadline = time.monotonic() + seconds
    for chunk in rows.chunks():
        if fails(chunk):
            record = _first_faulty_row(chunk, fails)
            return rows.describe_failure(record, failures[-1]) if fails([record]) else None
        if time.monotonic() > deadline:
            break
    return None


def _first_faulty_row(rows: Sequence[Any], has_fault: Callable[[Sequence[Any]], object]) -> Any:
    """Returns the first row that has a fault, by bisection. At least one row must have it."""
    while len(rows) > 1:
        half = rows[: len(rows) // 2]
        rows = half if has_fault(half) else rows[len(half) :]
    return rows[0]


class _Search:
    """A search of one input's rows for indices that are out of range.

    Attributes:
        found: Each violation, with a finding that says where it is.
        is_complete: Whether the search has ruled out an error in any other row.
    """

    def __init__(self, feed: Feed, rows: Rows) -> None:
        self._feed, self.rows = feed, rows
        self.found: list[tuple[Violation, Finding]] = []
        self.is_complete = True

    def run(self, seconds: float, *, even_if_computed: bool = False) -> None:
        """Checks the rows with the lowest and highest values, and then all rows if need be.

        The extremes do not settle the matter if, say, the step masks them. The scan of all rows
        takes at most `seconds`. It is skipped if the input pipeline computes an index, unless
        `even_if_computed` is set.
        """
        suspects: list[Any] = []
        any_is_computed = False
        for op in self._feed.ops:
            by_source = [self.rows.extremes(self._feed.components[s]) for s in op.sources]
            is_computed, is_position = None in by_source, not by_source
            ends = [end for extremes in by_source for end in extremes or ()]
            fits = not is_computed and all(0 <= end.value < (op.size or 0) for end in ends)
            if not (fits and op.is_direct) and op.kind != SLICE:
                if is_computed or is_position:
                    ends += self.rows.extremes(None) or ()
                suspects += [end.row for end in ends]
            if is_computed:
                any_is_computed = True
            # Positions depend on a row's length, which is the same in all rows only for arrays.
            if not fits or (is_position and not isinstance(self.rows, ArrayRows)):
                self.is_complete = False

        distinct = {self.rows.identity(row): row for row in suspects}
        for row in distinct.values():
            self._check_row(row)
        is_doomed = any(violation.doubt is None for violation, _ in self.found)
        if self.is_complete or is_doomed:
            return
        if even_if_computed or not any_is_computed:
            self.scan(seconds)

    def scan(self, seconds: float, limit: int | None = None) -> None:
        """Checks the rows in order, up to the first that would stop the job.

        It gives up after `limit` rows or, if there is no limit, after `seconds`.
        """

        def is_doomed(rows: Sequence[Any]) -> bool:
            return any(violation.doubt is None for violation in self._violations(rows))

        self.is_complete = False
        deadline, count = time.monotonic() + seconds, 0
        for chunk in self.rows.chunks():
            if limit is not None:
                chunk = chunk[: limit - count]
            count += len(chunk)
            if time.monotonic() > deadline and limit is None:
                return
            if is_doomed(chunk):
                self._check_row(_first_faulty_row(chunk, is_doomed))
                return
            if count == limit:
                return
        self.is_complete = self.rows.is_whole

    def _check_row(self, row: Any) -> None:
        """Adds the violations in one row to `found`."""
        self.found += [(each, self.rows.place(row, each)) for each in self._violations([row])]

    def _violations(self, rows: Sequence[Any]) -> list[Violation]:
        """Returns the violations in these rows, other than slices, which may be harmless."""
        with contextlib.suppress(PipelineFailed):  # The job reports that, if it gets there.
            batches = self.rows.batches(rows)
            found = (each for batch in batches for each in violations(self._feed, batch))
            return [each for each in found if each.op.kind != SLICE]
        return []
