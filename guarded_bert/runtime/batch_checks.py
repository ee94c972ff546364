"""Checks the batches that reach a step. Each is checked, at once or later, or reported as not."""

from __future__ import annotations

import math
import time
from typing import Iterable

from ..findings import ERROR, Report
from ..findings.text import listing
from .culprits import traced
from .events import SLICE, Batch, Input, Unchecked
from .index_checks import Violation, at, findings_of, violations
from .nan_loss import SECONDS_BETWEEN_LOOKS
from .shared import Shared

MOST_HELD_BYTES = 64 << 20
_LEAST_BYTES = 4096  # What a held batch is taken to cost, which bounds their number.

_DROPPED = Unchecked(
    "some batches on a device",
    f"more than {MOST_HELD_BYTES >> 20} MiB of ids and labels came between two reads of the loss",
    is_usual=True,
)
_NOT_COMPUTED = "the host could not compute them, or could not tell whether the step uses them"
_LATE = "the batch was on a device, so it was checked after its step"


def unchecked_indices(tables: Iterable[str], why: str) -> Unchecked:
    """Returns the note that the indices of these tables go unchecked."""
    return Unchecked(f"the indices of {listing(tables)}", why, is_usual=True)


class BatchChecks:
    """The checks on one job's batches. Each method returns its findings."""

    def __init__(self, shared: Shared) -> None:
        self._reporter, self._script = shared.reporter, shared.script
        self._held: list[tuple[Batch, int]] = []  # Each with its number in its input.
        self._held_bytes = 0
        self._held_until = math.inf
        self._has_dropped = False
        self._missed: set[str] = set()  # The tables that have been named as unchecked.

    def check(self, batch: Batch) -> Report:
        """Checks the ids and labels of one batch, or holds it if it is on a device."""
        feed, input = batch.feed, batch.feed.input
        if feed.is_settled or not feed.ops:
            return Report()
        input.batches += 1
        if not batch.device_bytes or input.is_suspect:
            return self._check_now(batch, batch.prefetched or input.batches)
        # An evaluation has no loss to read, so the time between reads is kept here too.
        report = self.check_held() if time.monotonic() >= self._held_until else Report()
        self._hold(batch)
        return report

    def check_held(self) -> Report:
        """Checks the held batches, up to the first with an error. This waits for the device."""
        held, self._held, self._held_bytes, self._held_until = self._held, [], 0, math.inf
        report = Report()
        with self._reporter.checking("some batches on a device"):
            for batch, number in held:
                if report.ok:
                    found = self._check_now(batch, number).findings
                    report += Report(tuple(finding.noting(_LATE) for finding in found))
        return report

    def _hold(self, batch: Batch) -> None:
        size = max(batch.device_bytes, _LEAST_BYTES)
        if self._held_bytes + size <= MOST_HELD_BYTES:
            if not self._held:
                self._held_until = time.monotonic() + SECONDS_BETWEEN_LOOKS
            self._held.append((batch, batch.feed.input.batches))
            self._held_bytes += size
            return
        batch.feed.input.in_range = False
        if not self._has_dropped:
            self._has_dropped = True
            self._reporter.on_unchecked(_DROPPED)

    def _check_now(self, batch: Batch, number: int) -> Report:
        feed = batch.feed
        arrays = feed.batch(batch.read())
        ranges = list(feed.indices.evaluate(arrays))
        evaluated = {id(each.op) for each in ranges}
        missed = [op.table for op in feed.ops if id(op) not in evaluated]
        found = violations(feed, arrays, ranges)
        found = [each if each.doubt else traced(each, feed, arrays)[0] for each in found]
        if missed or found:
            feed.input.in_range = False
        if not missed:
            self._reporter.count_batch()
        report = self._report_on(feed.input, found, number) if found else Report()
        # A bad index may be the very reason why one that follows from it could not be computed.
        if missed and report.ok and not self._missed.issuperset(missed):
            news = [table for table in dict.fromkeys(missed) if table not in self._missed]
            self._missed.update(news)
            gap = unchecked_indices(news, _NOT_COMPUTED)
            self._reporter.on_unchecked(gap._replace(what=f"in some batches, {gap.what}"))
        return report

    def _report_on(self, input: Input, found: list[Violation], number: int) -> Report:
        where = f" in batch {number:,}"
        placed = [(each, at(input.name_of(each.component), where)) for each in found]
        flags = self._script.flags(input.mode)
        # A slice that ends beyond its table is legal, and a fault only if the step then fails.
        slices = [
            (v._replace(op=v.op._replace(kind="")), f) for v, f in placed if v.op.kind == SLICE
        ]
        if slices:
            input.on_failure = Report.of(findings_of(slices, flags), input.policy)
        findings = findings_of([each for each in placed if each[0].op.kind != SLICE], flags)
        news = [f for f in findings if f.severity == ERROR or not input.is_suspect]
        if news:
            input.is_suspect = True
        return Report.of(map(input.noted, news), input.policy)
