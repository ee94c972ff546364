"""What runs beside the training thread: the rest of the scan, saved checkpoints, and the clock."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import os
import queue
import sys
import threading
import time
from typing import Any, Callable, Collection, Sequence

from ..checkpoints.damage import checkpoint_faults
from ..findings import Finding, Policy, Report, attempt
from ..findings.internal_errors import catch_internal_errors
from ..findings.log import say
from ..findings.text import plural
from ..records.input_check import InputCheck
from ..storage import accelerator, files

Deliver = Callable[[Report], None]

_SECONDS_BEFORE_SECOND_LOOK = 0.5
_SECONDS_TO_WIND_UP = 10.0


def _start(work: Callable[[], None], name: str) -> threading.Thread:
    def politely() -> None:
        if sys.platform == "linux":  # Elsewhere this would slow the whole process, not one thread.
            with contextlib.suppress(OSError):
                os.nice(19)
        work()

    thread = threading.Thread(target=politely, name=f"guarded_bert-{name}", daemon=True)
    thread.start()
    return thread


def scan_the_rest(
    inputs: Sequence[InputCheck], policy: Policy, stop: threading.Event, deliver: Deliver
) -> None:
    """Reads what the scan budget left over, and delivers a verdict as soon as there is one."""
    last_pause = time.monotonic()

    def halted() -> bool:
        nonlocal last_pause
        # The Python scanner holds the GIL, which the training thread needs between its steps.
        if accelerator.native is None and time.monotonic() - last_pause > 0.001:
            time.sleep(0.004)
            last_pause = time.monotonic()
        return stop.is_set()

    def scan() -> None:
        for check in inputs:
            with catch_internal_errors(
                "the rest of the input", lambda fault: deliver(Report.of([fault], policy))
            ):
                for report in check.read_the_rest(halted) if check.unread() else ():
                    deliver(_without_read_errors(report))
        atexit.unregister(wind_up)

    def wind_up() -> None:
        """Python's exit aborts the process if a daemon thread then returns from TensorFlow."""
        stop.set()
        thread.join(_SECONDS_TO_WIND_UP)

    unread = sum(len(check.unread()) for check in inputs)
    say(f"reading the rest of {plural(unread, 'input file')} in the background")
    atexit.register(wind_up)
    thread = _start(scan, "scan")


def _without_read_errors(report: Report) -> Report:
    """A thread beside the job must not end it over a read that the job may never make."""
    reason = "the job may have no such trouble"
    findings = (f.softened(reason) if f.rule == "unreadable-file" else f for f in report.findings)
    return Report(tuple(findings), report.coverage)


class SaveVerifier:
    """A listener for a CheckpointSaverHook that reads each checkpoint back."""

    def __init__(
        self,
        prefix: str,
        weights: Collection[str],
        policy: Policy,
        deliver: Deliver,
        at_end: Callable[[], None],
    ) -> None:
        self._prefix, self._weights, self._policy = prefix, weights, policy
        self._deliver, self._at_end = deliver, at_end
        self._saved: queue.Queue[tuple[str, Collection[str]] | None] = queue.Queue()
        self._thread = _start(self._work, "saves")

    def begin(self) -> None:
        """Part of the listener's interface."""

    def before_save(self, session: Any, step: int) -> None:
        """Part of the listener's interface."""

    def after_save(self, session: Any, step: int) -> None:
        self.submit(f"{self._prefix}-{step}", self._weights)

    def submit(self, prefix: str, weights: Collection[str]) -> None:
        """Queues a checkpoint. The `weights` are those of its tensors that must be finite."""
        self._saved.put((prefix, weights))

    def end(self, session: Any, step: int) -> None:
        """Waits for the last checkpoint, so that a job does not exit 0 on a broken one."""
        self.close()
        self._thread.join()
        self._at_end()

    def close(self) -> None:
        self._saved.put(None)

    def _work(self) -> None:
        for saved in iter(self._saved.get, None):
            findings = attempt("a saved checkpoint", functools.partial(self._verify, *saved))
            self._deliver(_without_read_errors(Report.of(findings, self._policy)))

    def _verify(self, prefix: str, weights: Collection[str]) -> list[Finding]:
        findings = checkpoint_faults(prefix, weights)
        if findings and files.exists(prefix + ".index"):  # The Saver may be writing it again.
            time.sleep(_SECONDS_BEFORE_SECOND_LOOK)
            findings = checkpoint_faults(prefix, weights, reuse=True)
        if not files.exists(prefix + ".index"):
            return []  # The Saver has retired it meanwhile, or keeps its files elsewhere.
        help = "check the space and health of that folder's disk; resume from an earlier checkpoint"
        own_help = ("checkpoint-not-finite", "unchecked")
        noted = (finding.noting("the job has just saved this checkpoint") for finding in findings)
        return [f if f.rule in own_help else dataclasses.replace(f, help=help) for f in noted]


class StallClock:
    """Warns when a step takes far longer than any before it."""

    def __init__(self, inputs: Sequence[InputCheck], patience: float) -> None:
        # The training thread marks each run with a new object: cheaper than reading a clock.
        self.running: object | None = None
        self._inputs, self._patience = inputs, patience

    def watch(self, policy: Policy, stop: threading.Event, deliver: Deliver) -> None:
        def work() -> None:
            seen, since, longest, warned = None, 0.0, 0.0, False
            while not stop.wait(min(self._patience / 8, 15.0)):
                running, now = self.running, time.monotonic()
                if running is not seen:
                    longest = max(longest, now - since if seen else 0.0)
                    seen, since, warned = running, now, False
                elif seen and not warned and now - since > max(self._patience, 3 * longest):
                    warned = True
                    deliver(Report.of([self._finding(now - since)], policy))

        _start(work, "clock")

    def _finding(self, waited: float) -> Finding:
        known = [file for check in self._inputs for file in check.file_set.files.values()]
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
