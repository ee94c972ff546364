"""Watching a script's TFRecordWriters, to check each set of files when the last one closes."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from ..compat import versions
from ..guard import Guard
from ..patching import Call, Patch


def patches(_: str) -> list[Patch]:
    return [
        Patch(versions.RECORD_WRITER, "TFRecordWriter.__init__", _open),
        Patch(versions.RECORD_WRITER, "TFRecordWriter.close", _close),
        Patch(versions.RECORD_WRITER, "TFRecordWriter.__exit__", _close),
    ]


class Writers:
    """The script's record writers. Files that are open at the same time are shards of one set."""

    def __init__(self) -> None:
        self.open: weakref.WeakSet[Any] = weakref.WeakSet()  # A dropped writer closes itself.
        self.paths: list[str] = []
        self.has_written = False
        self.lock = threading.RLock()

    def report_if_closed(self, guard: Guard) -> None:
        """Reports the latest set of files, once none of its writers is open."""
        with self.lock:
            if self.paths and not self.open:
                paths, self.paths = self.paths, []
                guard.process.on_records_written(paths, guard.policy)


def _open(guard: Guard, call: Call, writer: Any, path: Any, *_: Any, **__: Any) -> None:
    writers = guard.state(Writers)
    if not writers.has_written:
        writers.has_written = True
        guard.process.on_first_writer(guard.policy)
    call()
    with writers.lock:
        writers.open.add(writer)
        writers.paths.append(os.fsdecode(path))


def _close(guard: Guard, call: Call, writer: Any, *error: Any) -> None:
    call()
    guard.state(Writers).open.discard(writer)
    if not any(error):
        guard.state(Writers).report_if_closed(guard)
