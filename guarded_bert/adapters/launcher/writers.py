"""Watching a script's TFRecordWriters, to check each set of files when the last one closes."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from ...findings import Report, attempt
from ...jobs.written_records import WrittenRecords
from ..compat import saving
from ..job_state import RunningJob
from ..script_flags import flags_of
from ..script_settings import check_settings
from .attach import Function, Patch

_WHAT = "the records that the script wrote"


class Writers:
    def __init__(self, job: RunningJob) -> None:
        self._job, self._records = job, WrittenRecords()
        self._open: weakref.WeakSet[Any] = weakref.WeakSet()  # A dropped writer closes itself.
        self._paths: list[str] = []
        self._has_written = False
        self._lock = threading.RLock()

    def patches(self) -> list[Patch]:
        module, writer = saving.RECORD_WRITER
        return [
            Patch(module, f"{writer}.__init__", self._opening),
            Patch(module, f"{writer}.close", self._closing),
            Patch(module, f"{writer}.__exit__", self._closing),
        ]

    def finish(self) -> None:
        """For a script that has ended well. Raises if it wrote nothing, and that has a cause."""
        self._check_if_closed()
        if self._job.launched and not self._open:
            with self._job.shield(_WHAT):
                self._job.announce(Report.of(self._records.verdict(flags_of(self._job))))

    def _opening(self, init: Function) -> Function:
        def opening(writer: Any, path: Any, *args: Any, **kwargs: Any) -> None:
            self._check_flags()
            init(writer, path, *args, **kwargs)
            with self._lock:
                self._open.add(writer)
                self._paths.append(os.fsdecode(path))

        return opening

    def _closing(self, close: Function) -> Function:
        def closing(writer: Any, *error: Any) -> None:
            close(writer, *error)
            self._open.discard(writer)
            if not any(error):
                self._check_if_closed()

        return closing

    def _check_flags(self) -> None:
        """A script that only writes records never gets to a step, where they are checked."""
        if not self._has_written:
            self._has_written = True
            self._job.announce(Report.of(attempt("the flags", lambda: check_settings(self._job))))

    def _check_if_closed(self) -> None:
        with self._lock, self._job.shield(_WHAT):
            if self._paths and not self._open:
                paths, self._paths = self._paths, []
                self._job.announce(Report.of(self._records.check(paths, flags_of(self._job))))
