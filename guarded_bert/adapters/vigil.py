"""What goes on beside a job's steps, and how its bad news reaches the training thread."""

from __future__ import annotations

import threading

from ..findings import NOTE, Policy, Report, unchecked
from ..findings.text import plural
from ..records.input_check import InputCheck
from . import background
from .data.meaning import start_probe
from .errors import guard_error
from .job_state import Facts


class Vigil:
    """The loop sets `clock.running` around each step, and calls `raise_alarm` between steps."""

    def __init__(self, facts: Facts, policy: Policy, patience: float = 1.0) -> None:
        self.alarm: Report | None = None  # Errors from another thread.
        self._facts, self._policy = facts, policy
        self._inputs: list[InputCheck] = []
        self._stop = threading.Event()
        self._probe: threading.Thread | None = None
        self.clock = background.StallClock(self._inputs, policy.stall_seconds * patience)
        self.clock.watch(policy, self._stop, self.deliver)

    def read_on(self) -> None:
        """Scans the rest of the inputs that have come to be known since the last call."""
        new = [check for check in self._facts.inputs.values() if check not in self._inputs]
        self._inputs += new
        if any(check.unread() for check in new):
            background.scan_the_rest(new, self._policy, self._stop, self._deliver_scan)
        self._probe = self._probe or start_probe(self._facts, self.deliver)

    def wait_for_probe(self) -> None:
        """A job may be shorter than the probe's few seconds."""
        if self._probe:
            self._probe.join()

    def stop(self) -> None:
        self._stop.set()
        self.wait_for_probe()

    def deliver(self, report: Report) -> None:
        """May be called from any thread."""
        if report.ok:
            self._facts.job.announce(report)
        else:
            self.alarm = self.alarm or report

    def raise_alarm(self) -> None:
        alarm, self.alarm = self.alarm, None
        if alarm:
            raise guard_error(alarm)

    def say_what_is_unread(self) -> None:
        unread = sum(len(check.unread()) for check in self._inputs)
        if unread:
            finding = unchecked(f"part of {plural(unread, 'input file')}", "the job ended first")
            self.deliver(Report.of([finding], self._policy))

    def _deliver_scan(self, report: Report) -> None:
        news = tuple(finding for finding in report.findings if finding.severity != NOTE)
        self.deliver(Report(news, report.coverage))
        if report.ok and report.coverage.files and report.coverage.complete:
            self._facts.job.tell(str(report.coverage))
