"""The report of a process: what its user has been told, and how much has been checked."""

from __future__ import annotations

import dataclasses
from typing import Callable, ContextManager, Iterable, Optional

from ..checkpoints.load_report import WeightsSummary
from ..findings import NOTE, Coverage, Finding, GuardError, Policy, Report, unchecked
from ..findings.internal_errors import catch_internal_errors
from ..findings.log import logger, say
from ..findings.render import render
from .events import Unchecked

MakeError = Callable[[Report, Optional[BaseException]], GuardError]


class Reporter:
    """Logs warnings, raises errors, and keeps both for the report.

    Where a method takes `model`, that is `Job.model`. A warning is logged once for each model, so
    one job never hides another's. Without a model, it is logged once in the whole process.
    """

    def __init__(self, make_error: MakeError) -> None:
        self.coverage: dict[object, Coverage] = {}  # By what was read.
        self.weights: WeightsSummary | None = None  # Of the latest model that was loaded.
        self.on_change: Callable[[], object] | None = None
        self._make_error = make_error
        self._logged: dict[object, list[Finding]] = {}  # By model.
        self._raised = Report()  # The latest error, which the script may have caught.
        self._only_explains = False  # Whether that error stands for one of the framework's own.
        self._lines: set[str] = set()
        self._batches = 0

    def tell(self, line: str) -> None:
        """Logs a line, unless it has been logged already."""
        if line not in self._lines:
            self._lines.add(line)
            say(line)
            self._changed()

    def tell_weights(self, summary: WeightsSummary) -> None:
        """Logs where a model's weights came from, if any were loaded."""
        if summary.loaded:
            self.weights = summary
            self.tell(str(summary))

    def announce(
        self, report: Report, cause: BaseException | None = None, model: object = None
    ) -> None:
        """Logs the findings of a report that has no error.

        Raises:
            GuardError: if the report has an error. `cause` is the error that this one explains.
        """
        if report.ok:
            self.log(report, model)
            return
        logged = [finding for finding in self.logged(model) if finding not in report.errors]
        news = tuple(finding for finding in report.findings if finding not in logged)
        self.on_raised(Report(news, report.coverage), only_explains=cause is not None)
        raise self._make_error(self._raised, cause) from cause

    def judge(
        self, findings: Iterable[Finding], policy: Policy | None, cause: BaseException | None = None
    ) -> None:
        """Weighs findings by a policy, and announces them."""
        self.announce(Report.of(findings, policy), cause)

    def log(self, report: Report, model: object = None) -> None:
        """Logs the findings that have not been logged yet. It never raises, even for an error."""
        for finding in report.findings:
            if finding in self.logged(model):
                continue
            is_note = finding.severity == NOTE
            self._logged.setdefault(None if is_note else model, []).append(finding)
            (logger.info if is_note else logger.warning)(render([finding]))
            self._changed()

    def logged(self, model: object = None) -> list[Finding]:
        """Returns what has been logged about this model, and about the process as a whole."""
        own = self._logged.get(model, ()) if model is not None else ()
        return [*self._logged.get(None, ()), *own]

    def on_raised(self, report: Report, *, only_explains: bool = False) -> None:
        """Keeps the findings of a GuardError for the report."""
        self._raised, self._only_explains = report, only_explains
        self._changed()

    @property
    def script_may_go_on(self) -> bool:
        """Whether the latest error is one that the unguarded script would get, and may handle."""
        return self._only_explains

    def on_new_step(self) -> None:
        """A job is starting, so the script has dealt with any error of the framework's own."""
        if self._only_explains:
            why = "the script caught this, and went on"
            self.on_raised(Report(tuple(each.softened(why) for each in self._raised.findings)))

    def on_unchecked(self, gap: Unchecked, policy: Policy | None = None) -> None:
        """Says once what has gone unchecked, and marks the report as incomplete."""
        finding = unchecked(gap.what, gap.why, help=gap.help)
        if gap.is_usual:
            self.coverage[gap.what] = Coverage(complete=False)
            finding = dataclasses.replace(finding, severity=NOTE)
        self.judge([finding], policy)

    def count_batch(self) -> None:
        """Adds one to the batches that have been checked."""
        self._batches += 1

    def forget_coverage(self) -> None:
        self.coverage.clear()
        self._batches = 0

    def checking(self, what: str, policy: Policy | None = None) -> ContextManager[None]:
        """Returns a context in which a fault of the guard's own becomes a warning."""
        return catch_internal_errors(what, lambda fault: self.judge([fault], policy))

    def report(self) -> Report:
        """Returns all that has been found and covered so far."""
        logged = tuple(finding for each in list(self._logged.values()) for finding in each)
        # A note is left out: what it is about has its own entry in `coverage`.
        has_gaps = any(f.rule == "unchecked" and f.severity != NOTE for f in logged)
        coverage = sum(list(self.coverage.values()), Coverage(batches=self._batches))
        coverage += Coverage(complete=bool(self.coverage or self._batches) and not has_gaps)
        return Report(logged, coverage) + Report(self._raised.findings)

    def _changed(self) -> None:
        if self.on_change:
            self.on_change()
