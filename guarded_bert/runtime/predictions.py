"""Finding a bad id or label in arrays and files before the job comes to it."""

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

# For records whose extremes decide nothing. What is left is checked as it comes to the step.
_SECONDS_TO_REPLAY = 2.0


def check_arrays(feed: Feed, flags: Flags, dry_run: bool) -> Iterator[Finding]:
    input, search = feed.input, _Search(feed, ArrayRows(feed.input))
    search.run(float("inf") if dry_run else input.policy.scan_seconds)
    feed.is_settled = search.is_complete and not search.found
    doubt = doubt_about_value(input, None, dry_run)
    return (f.softened(doubt) if doubt else f for f in findings_of(search.found, flags))


def note_roles(feed: Feed, stream: Stream, check: InputCheck) -> None:
    """Tells the rules on rows which features are tokens and labels, whatever their names."""
    rows = RecordRows(feed.input, stream, check)
    for op in feed.ops:
        for name in filter(None, (rows.feature(feed.components[s]) for s in op.sources[:1])):
            bound = Bound(op.size or 0, op.table, ROWS if op.kind == GATHER else CLASSES)
            check.bounds.setdefault(name, bound)


def check_records(
    feed: Feed, stream: Stream, check: InputCheck, flags: Flags, dry_run: bool
) -> tuple[list[Finding], bool]:
    """The findings, and whether no batch from these files can have others."""
    input, search = feed.input, _Search(feed, RecordRows(feed.input, stream, check))
    seconds = float("inf") if dry_run else min(input.policy.scan_seconds, _SECONDS_TO_REPLAY)
    search.run(seconds, even_if_computed=dry_run)
    doubt, limit = doubt_about_value(input, stream, dry_run), reach(input, stream)
    if search.found and not doubt and limit is not None and len(check.paths) == 1:
        early = _Search(feed, search.rows)
        early.scan(seconds, limit)
        search.found = early.found or search.found
        doubt = None if early.found else f"the job ends within the first {limit:,} records"
    keys = {want.name: want.slot.below for want in check.settled.wanted or ()}
    findings = [f.softened(doubt) if doubt else f for f in findings_of(search.found, flags, keys)]
    is_read = all(file.finished for file in check.judged_files())
    return findings, search.is_complete and is_read and not search.found


def failing_record(rows: RecordRows, seconds: float) -> Finding | None:
    """The record on which a function of the input pipeline fails."""
    failures: list[PipelineFailed] = []

    def fails(records: Sequence[Any]) -> bool:
        try:
            list(rows.replay(records) or ())
        except PipelineFailed as failure:
            failures.append(failure)
            return True
        return False

    deadline = time.monotonic() + seconds
    for chunk in rows.chunks():
        record = _first(chunk, fails) if fails(chunk) else None
        if record is not None and fails([record]):
            return rows.describe_failure(record, failures[-1])
        if record is not None or time.monotonic() > deadline:
            break
    return None


def _first(rows: Sequence[Any], has_fault: Callable[[Sequence[Any]], object]) -> Any:
    """The first row with the fault that some of them have."""
    while len(rows) > 1:
        half = rows[: len(rows) // 2]
        rows = half if has_fault(half) else rows[len(half) :]
    return rows[0]


class _Search:
    def __init__(self, feed: Feed, rows: Rows) -> None:
        self._feed, self.rows = feed, rows
        self.found: list[tuple[Violation, Finding]] = []
        self.is_complete = True

    def run(self, seconds: float, *, even_if_computed: bool = False) -> None:
        """Tries the rows that hold the extremes, and all rows if a mask may hide others."""
        suspects: list[Any] = []
        is_computed = False
        for op in self._feed.ops:
            each = [self.rows.extremes(self._feed.components[source]) for source in op.sources]
            ends = [end for extremes in each for end in extremes or ()]
            fits = None not in each and all(0 <= end.value < (op.size or 0) for end in ends)
            if not (fits and op.is_direct) and op.kind != SLICE:
                others = self.rows.extremes(None) if None in each or not each else None
                suspects += [end.row for end in (*ends, *(others or ()))]
            is_computed |= None in each
            self.is_complete &= fits and (bool(each) or isinstance(self.rows, ArrayRows))
        for row in {self.rows.identity(row): row for row in suspects}.values():
            self._try(row)
        is_doomed = any(violation.doubt is None for violation, _ in self.found)
        if not (self.is_complete or is_doomed) and (even_if_computed or not is_computed):
            self.scan(seconds)

    def scan(self, seconds: float, limit: int | None = None) -> None:
        """Goes through the rows in order, up to the first that would stop the job."""

        def is_doomed(rows: Sequence[Any]) -> bool:
            return any(violation.doubt is None for violation in self._violations(rows))

        deadline, count, self.is_complete = time.monotonic() + seconds, 0, False
        for chunk in self.rows.chunks():
            chunk = chunk if limit is None else chunk[: limit - count]
            count += len(chunk)
            if time.monotonic() > deadline and limit is None:
                return
            if is_doomed(chunk):
                self._try(_first(chunk, is_doomed))
                return
            if count == limit:
                return
        self.is_complete = self.rows.is_whole

    def _try(self, row: Any) -> None:
        self.found += [(each, self.rows.place(row, each)) for each in self._violations([row])]

    def _violations(self, rows: Sequence[Any]) -> list[Violation]:
        with contextlib.suppress(PipelineFailed):  # The job will say so, if it gets there.
            batches = self.rows.batches(rows)
            found = (each for batch in batches for each in violations(self._feed, batch))
            return [each for each in found if each.op.kind != SLICE]
        return []
