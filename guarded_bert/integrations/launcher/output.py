"""The last output of a process that the guard ends."""

from __future__ import annotations

import gc
import io
import sys

from ...findings import ERROR, Report
from ...findings.console import complain
from ...findings.render import render
from ...findings.signals import suppress
from ...findings.text import clip, printable


def show(report: Report, cause: BaseException | None = None) -> None:
    """Prints the findings, errors last, after the exception that they explain, if any."""
    with suppress(Exception):
        sys.stdout.flush()  # What the script printed comes first.
    if cause is not None:
        complain(printable(clip(f"{type(cause).__name__}: {' '.join(str(cause).split())}", 400)))
    findings = sorted(report.findings, key=lambda finding: finding.severity == ERROR)
    complain(f"\n{render(findings)}")


def flush_files() -> None:
    """Flushes every open file, as Python would on a normal exit."""
    file_classes = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    files = [each for each in gc.get_objects() if issubclass(type(each), file_classes)]
    for file in (sys.stdout, sys.stderr, *files):
        with suppress(Exception):
            file.flush()
