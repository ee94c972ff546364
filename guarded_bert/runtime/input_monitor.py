"""The monitor's part for inputs: files and arrays before the step, and batches as they come."""

from __future__ import annotations

import dataclasses
import functools
import threading
from typing import Iterable, Sequence

from ..findings import ERROR, NOTE, Coverage, Finding, Report, attempt, unchecked
from ..findings.text import listing, plural
from ..records.expectation import PREDICT, TRAIN
from ..records.input_check import InputCheck
from . import data_quality, predictions
from .background import BackgroundChecks, yielding
from .events import SLICE, Element, Feed, GraphState, Input, Loop, Stream
from .index_checks import at, findings_of, violations
from .record_checks import RecordChecks
from .reporter import Reporter
from .script import Script


class InputMonitor:
    def __init__(self, reporter: Reporter, script: Script, background: BackgroundChecks) -> None:
        self._reporter, self._script, self._background = reporter, script, background
        self.records = RecordChecks(reporter, script)
        self._training: InputCheck | None = None  # The latest.
        self._compared: set[object] = set()
        self._scanning: set[InputCheck] = set()
        self._batches = 0

    def check_files(
        self, input: Input, feeds: Sequence[Feed] = (), graph: GraphState | None = None
    ) -> Report:
        def note_roles(stream: Stream, check: InputCheck) -> None:
            for feed in feeds:
                predictions.note_roles(feed, stream, check)

        report = self.records.check(input, graph, note_roles)
        for check in input.checks.values() if report.ok and (feeds or input.mode) else ():
            overlap = functools.partial(self._overlap, input, check)
            report += Report.of(attempt("the overlap", overlap), input.policy)
        return report

    def check_ahead(self, feed: Feed, graph: GraphState | None = None) -> Report:
        """All that can be told of an input before the step runs."""
        input = feed.input
        report = self.check_files(input, [feed], graph) if input.streams else Report()
        if report.ok:
            findings = attempt("the ids and labels", lambda: self._predict(feed))
            report += Report.of(map(input.noted, findings), input.policy)
            input.is_suspect |= any(f.rule == "value-out-of-range" for f in report.warnings)
        return report

    def check_validation(self, training: Feed, validation: Input) -> Report:
        """Its own step is traced only after an epoch, but it has the same tables and loss."""
        report = self.check_ahead(Feed(validation, training.indices, training.components))
        overlap = functools.partial(data_quality.check_array_overlap, training, validation)
        return report + Report.of(attempt("the overlap", overlap), validation.policy)

    def check_batch(self, feed: Feed, element: Element) -> Report:
        input = feed.input
        input.batches += 1
        self._batches += 1
        self._reporter.coverage["batches"] = Coverage(batches=self._batches)
        found = violations(feed, element)
        if not found:
            return Report()
        input.in_range = False
        where = f" in batch {input.batches:,}"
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
        input.is_suspect |= bool(news)
        return Report.of(map(input.noted, news), input.policy)

    def note_unchecked(self, what: str, why: str) -> None:
        """For what is beyond the guard in a job that may well be healthy."""
        self._reporter.coverage[what] = Coverage(complete=False)
        self._reporter.judge([dataclasses.replace(unchecked(what, why), severity=NOTE)], None)

    def scan_the_rest(self, loop: Loop, input: Input, feeds: Sequence[Feed]) -> None:
        """Reads what the scan budget left over, and delivers a verdict as soon as there is one."""
        unread = {s: c for s, c in input.checks.items() if c not in self._scanning and c.unread()}
        self._scanning.update(unread.values())

        def scan(stop: threading.Event) -> None:
            try:
                for stream, check in unread.items():
                    for report in check.read_the_rest(yielding(stop)):
                        self._deliver_scan(loop, input, feeds, stream, report)
            finally:
                self._scanning.difference_update(unread.values())

        if unread:
            count = sum(len(check.unread()) for check in unread.values())
            self._reporter.tell(
                f"reading the rest of {plural(count, 'input file')} in the background"
            )
            self._background.start("the rest of the input", loop, input.policy, scan)

    def _deliver_scan(
        self, loop: Loop, input: Input, feeds: Sequence[Feed], stream: Stream, report: Report
    ) -> None:
        report = self.records.weighed(input, stream, input.checks[stream], report)
        for feed in feeds if report.ok else ():
            report += Report.of(map(input.noted, self._predict(feed)), input.policy)
        news = tuple(finding for finding in report.findings if finding.severity != NOTE)
        self._background.deliver(loop, Report(news, report.coverage))
        if report.ok and report.coverage.files and report.coverage.complete:
            self._reporter.tell(str(report.coverage))

    def _predict(self, feed: Feed) -> Iterable[Finding]:
        input, is_dry = feed.input, self.records.reads_everything
        flags = self._script.flags(input.mode)
        findings: list[Finding] = []
        if input.arrays:
            findings += predictions.check_arrays(feed, flags, is_dry)
            findings += data_quality.check_array_rows(feed, flags)
            rows = max(len(array) for array in input.arrays if array is not None)
            self._reporter.coverage["rows", input.mode, rows] = Coverage(rows=rows)
        elif input.checks:
            results = [
                predictions.check_records(feed, stream, check, flags, is_dry)
                for stream, check in input.checks.items()
            ]
            findings += [finding for found, _ in results for finding in found]
            is_all = len(results) == len(input.streams) and not input.has_other_sources
            feed.is_settled = is_all and all(is_settled for _, is_settled in results)
        is_seen = feed.is_settled or input.is_observed
        input.in_range = is_seen and not (findings or feed.indices.not_evaluated) and bool(feed.ops)
        is_scanning = any(check.unread() for check in input.checks.values())
        if feed.indices.not_evaluated:
            tables = listing(dict.fromkeys(feed.indices.not_evaluated))
            self.note_unchecked(f"the indices of {tables}", "only the model can compute them")
        if feed.ops and not (is_seen or is_scanning or findings):
            self.note_unchecked(
                "some ids and labels", "the batches reach the step inside its graph"
            )
        return findings

    def _overlap(self, input: Input, check: InputCheck) -> list[Finding]:
        """An evaluation waits for this, within the scan budget."""
        if check.texts.roles.is_pretraining or not check.texts.items or input.mode == PREDICT:
            return []
        if input.mode == TRAIN:
            self._training = check
        training = self._training
        pair = (*training.paths, None, *check.paths) if training else None
        if training is None or training is check or pair in self._compared:
            return []
        self._compared.add(pair)
        seconds = float("inf") if self.records.reads_everything else check.policy.scan_seconds
        return data_quality.check_file_overlap(training, check, seconds)
