"""What a job's user has been told, and how much has been checked."""

from __future__ import annotations

from typing import Callable, ContextManager, Iterable, Optional

from ..findings import NOTE, Coverage, Finding, GuardError, Policy, Report
from ..findings.internal_errors import catch_internal_errors
from ..findings.log import logger, say
from ..findings.render import render

MakeError = Callable[[Report, Optional[BaseException]], GuardError]


class Reporter:
    def __init__(self, make_error: MakeError) -> None:
        self.findings: list[Finding] = []  # The warnings and notes that were logged.
        self.raised = Report()  # The latest error, which the script may have caught.
        self.coverage: dict[object, Coverage] = {}  # By what was read.
        self.on_change: Callable[[], object] = bool
        self._make_error = make_error
        self._lines: set[str] = set()

    def tell(self, line: str) -> None:
        """Logs a line, unless it has been logged already."""
        if line not in self._lines:
            self._lines.add(line)
            say(line)
            self.on_change()

    def announce(self, report: Report, cause: BaseException | None = None) -> None:
        """Raises if there is an error. Otherwise logs what has not been logged yet."""
        if not report.ok:
            news = (finding for finding in report.findings if finding not in self.findings)
            self.on_raised(Report(tuple(news), report.coverage))
            raise self._make_error(self.raised, cause) from cause
        for finding in report.findings:
            if finding not in self.findings:
                self.findings.append(finding)
                (logger.info if finding.severity == NOTE else logger.warning)(render([finding]))
                self.on_change()

    def on_raised(self, report: Report) -> None:
        self.raised = report
        self.on_change()

    def judge(
        self, findings: Iterable[Finding], policy: Policy | None, cause: BaseException | None = None
    ) -> None:
        self.announce(Report.of(findings, policy), cause)

    def checking(self, what: str, policy: Policy | None = None) -> ContextManager[None]:
        """An exception of the guard's own inside this becomes a warning."""
        return catch_internal_errors(what, lambda fault: self.judge([fault], policy))

    def has_said(self, rule: str) -> bool:
        return any(finding.rule == rule for finding in self.findings)

    def report(self) -> Report:
        """All that was found and covered so far."""
        coverage = sum(list(self.coverage.values()), Coverage())
        coverage += Coverage(complete=bool(self.coverage) and not self._left_unchecked())
        return Report(tuple(self.findings), coverage) + Report(self.raised.findings)

    def _left_unchecked(self) -> bool:
        # A note is about files, whose coverage says whether they have been read since.
        return any(f.rule == "unchecked" and f.severity != NOTE for f in self.findings)
