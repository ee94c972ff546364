"""Noticing a step that does not end."""

from __future__ import annotations

import threading
import time
from typing import Callable

from ..findings import Finding
from ..findings.text import plural
from .job_state import JobState


def watch_for_stalls(
    job: JobState, patience: float, stop: threading.Event, warn: Callable[[Finding], None]
) -> None:
    """Warns when a step takes over `patience` seconds, and far longer than any before it."""
    seen, since, longest, warned = None, 0.0, 0.0, False
    while not stop.wait(min(patience / 8, 15.0)):
        running, now = job.running, time.monotonic()
        if running is not seen:
            if seen:
                longest = max(longest, now - since)
            seen, since, warned = running, now, False
        elif seen and not warned and now - since > max(patience, 3 * longest):
            warned = True
            warn(_stalled(job, now - since))


def _stalled(job: JobState, waited: float) -> Finding:
    known = [file for check in job.checks for file in check.file_set.files.values()]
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
