"""Watching a script's TFRecordWriters, to check each set of files when the last one closes."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from ...findings import attempt
from ...jobs.written_records import WrittenRecords
from ..compat import versions
from ..guard import Guard
from ..patching import Call, Patch


def patches(_: str) -> list[Patch]:
    wrappers = {"__init__": _open, "close": _close, "__exit__": _close}
    return [Patch(versions.RECORD_WRITER, f"TFRecordWriter.{n}", w) for n, w in wrappers.items()]  # type: ignore[arg-type]


class Writers:
    def __init__(self) -> None:
        self.records = WrittenRecords()
        self.open: weakref.WeakSet[Any] = weakref.WeakSet()  # A dropped writer closes itself.
        self.paths: list[str] = []
        self.has_written = False
        self.lock = threading.RLock()

    def check_if_closed(self, guard: Guard) -> None:
        with self.lock:
            if self.paths and not self.open:
                paths, self.paths, monitor = self.paths, [], guard.monitor
                monitor.reporter.judge(
                    self.records.check(paths, monitor.script.flags()), guard.policy
                )

    def finish(self, guard: Guard) -> None:
        """For a script that has ended well. Raises if it wrote nothing, and that has a cause."""
        self.check_if_closed(guard)
        if not self.open:
            findings = self.records.verdict(guard.monitor.script.flags())
            guard.monitor.reporter.judge(findings, guard.policy)


def _open(guard: Guard, call: Call, writer: Any, path: Any, *_: Any, **__: Any) -> None:
    writers, monitor = guard.state(Writers), guard.monitor
    if not writers.has_written:  # A script that only writes records never gets to a step.
        writers.has_written = True
        monitor.reporter.judge(attempt("the flags", monitor.script.check_settings), guard.policy)
    call()
    with writers.lock:
        writers.open.add(writer)
        writers.paths.append(os.fsdecode(path))


def _close(guard: Guard, call: Call, writer: Any, *error: Any) -> None:
    call()
    guard.state(Writers).open.discard(writer)
    if not any(error):
        guard.state(Writers).check_if_closed(guard)
