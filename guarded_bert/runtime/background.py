"""What runs beside the training thread, and how its findings get back to that thread."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import Callable, NamedTuple

from ..findings import Finding, Policy, Report
from ..findings.internal_errors import catch_internal_errors
from ..findings.text import plural
from ..storage import accelerator
from .events import Loop
from .reporter import Reporter


class _Task(NamedTuple):
    owner: object
    thread: threading.Thread
    stop: threading.Event


class BackgroundChecks:
    """Each task has an owner, a loop or None for the whole job, which alone hears of its errors."""

    def __init__(self, reporter: Reporter) -> None:
        self.alarms: list[tuple[object, Report]] = []
        self._reporter = reporter
        self._tasks: list[_Task] = []
        self._lock = threading.Lock()

    def start(
        self, what: str, owner: object, policy: Policy, work: Callable[[threading.Event], object]
    ) -> bool:
        """False once Python is shutting down, and starts no more threads."""

        def politely() -> None:
            if sys.platform == "linux":  # Elsewhere this would slow the whole process.
                with contextlib.suppress(OSError):
                    os.nice(19)
            with catch_internal_errors(what, lambda f: self.deliver(owner, Report.of([f], policy))):
                work(stop)

        stop = threading.Event()
        # A daemon, so that Python gets as far as the exit handler that stops and joins it.
        thread = threading.Thread(target=politely, name=f"guarded_bert: {what}", daemon=True)
        with self._lock:
            try:
                thread.start()
            except RuntimeError:
                return False
            self._tasks = [
                *(t for t in self._tasks if t.thread.is_alive()),
                _Task(owner, thread, stop),
            ]
        return True

    def deliver(self, owner: object, report: Report) -> None:
        """A thread beside the job must not end it over a read that the job may never make."""
        reason = "the job may have no such trouble"
        findings = (
            f.softened(reason) if f.rule == "unreadable-file" else f for f in report.findings
        )
        report = Report(tuple(findings), report.coverage)
        if report.ok:
            self._reporter.announce(report)
        else:
            self.alarms.append((owner, report))

    def take_alarm(self, owner: object) -> Report:
        with self._lock:
            own = [alarm for alarm in self.alarms if alarm[0] in (owner, None)]
            for alarm in own:
                self.alarms.remove(alarm)
        return own[0][1] if own else Report()

    def stop(self, owner: object) -> None:
        for task in self._tasks:
            if task.owner is owner:
                task.stop.set()

    def finish(self, *owners: object) -> None:
        """Stops the tasks of these owners, or of all, and waits for them to end."""
        tasks = [task for task in self._tasks if not owners or task.owner in owners]
        for task in tasks:
            task.stop.set()
        for task in tasks:
            if task.thread is not threading.current_thread():
                task.thread.join()
        with self._lock:  # A task would keep its loop, and so a model, alive.
            self._tasks = [task for task in self._tasks if task not in tasks]


def yielding(stop: threading.Event) -> Callable[[], bool]:
    """Whether to stop. The Python scanner holds the GIL, which training needs between steps."""
    last_pause = time.monotonic()

    def is_stopped() -> bool:
        nonlocal last_pause
        if accelerator.native is None and time.monotonic() - last_pause > 0.001:
            time.sleep(0.004)
            last_pause = time.monotonic()
        return stop.is_set()

    return is_stopped


def watch_for_stalls(
    loop: Loop, patience: float, stop: threading.Event, warn: Callable[[Finding], None]
) -> None:
    """Warns when a step takes far longer than any before it."""
    seen, since, longest, warned = None, 0.0, 0.0, False
    while not stop.wait(min(patience / 8, 15.0)):
        running, now = loop.running, time.monotonic()
        if running is not seen:
            longest = max(longest, now - since if seen else 0.0)
            seen, since, warned = running, now, False
        elif seen and not warned and now - since > max(patience, 3 * longest):
            warned = True
            warn(_stalled(loop, now - since))


def _stalled(loop: Loop, waited: float) -> Finding:
    known = [file for check in loop.checks for file in check.file_set.files.values()]
    note = "nothing is known of the inputs"
    if known:
        records = plural(sum(file.known.records for file in known), "record")
        note = f"at the start, {records} could be read from {plural(len(known), 'input file')}"
    return Finding(
        "input-stalled",
        f"no step has ended for {waited:.0f} s",
        path=known[0].path if known else None,
        notes=(note,),
        help="check that the input files are still there, and that their storage responds",
    )
