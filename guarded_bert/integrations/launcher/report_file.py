"""The file of `--report`. Each process of a job writes its own share into it."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import time
from typing import Any, BinaryIO, Callable, Iterator, NamedTuple

from ...findings import Coverage, Report
from ...findings.log import warn_once
from ...findings.report import JSON_VERSION
from ...findings.signals import is_from_signal_handler, suppress
from ...findings.text import quote
from ...storage import files

_FIELDS = {"version", "ok", "findings", "coverage", "weights", "exit_code"}
_NOTHING_CHECKED = Report((), Coverage(complete=False))
_LARGEST_REPORT = 64 * 2**20
_SECONDS_TO_WAIT_FOR_LOCK = 5


class Share(NamedTuple):
    """What one process has found, and the summary of its latest load of weights."""

    report: Report
    weights: dict[str, Any] | None


class _Contents(NamedTuple):
    reports: dict[str, Report]  # By process id.
    weights: dict[str, Any] | None = None
    exit_code: int | None = None


class ReportFile:
    """A job's report on disk. It never replaces a file that is not such a report.

    Args:
        path: Where the report is kept.
        main_pid: The job's first process.
    """

    def __init__(self, path: str, main_pid: int) -> None:
        self._path, self._main_pid = path, str(main_pid)
        self._contents = _Contents({})  # As last seen, in case the script deletes the file.
        self._own_weights: dict[str, Any] | None = None

    def create(self) -> None:
        """Writes an empty report, in place of an earlier report or an empty file.

        Raises:
            FileExistsError: If the path holds anything else.
            OSError: If the file cannot be written.
        """
        exists = files.exists(self._path)
        if exists and files.status(self._path).size > 0:
            self._read()
        self._write(replace=exists)

    def update(self, get_share: Callable[[], Share], exit_code: int | None) -> None:
        """Writes this process's share, and any exit code. A failure is only a warning."""
        try:
            with _locked(self._path):
                exists = files.exists(self._path)
                if exists:
                    self._contents = self._read()
                updated = self._updated(get_share(), exit_code)
                if updated != self._contents or not exists:
                    self._contents = updated
                    self._write(replace=exists)
        except OSError as error:
            if is_from_signal_handler(error):
                raise
            warn_once(f"warning: cannot write {quote(self._path)}: {files.reason(error)}")

    def _updated(self, share: Share, exit_code: int | None) -> _Contents:
        contents = self._contents
        contents = contents._replace(reports={**contents.reports, str(os.getpid()): share.report})
        if share.report == _NOTHING_CHECKED:  # It would make the others' coverage incomplete.
            del contents.reports[str(os.getpid())]
        if share.weights != self._own_weights or contents.weights is None:
            self._own_weights = share.weights
            contents = contents._replace(weights=share.weights)
        if exit_code is not None:
            contents = contents._replace(exit_code=exit_code)
        return contents

    def _read(self) -> _Contents:
        """Returns what the file holds. Raises FileExistsError if that is not a job's report."""
        if not files.is_stream(self._path):
            text = files.read_range(self._path, 0, _LARGEST_REPORT)
            with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
                return self._parse(json.loads(text))
        raise FileExistsError(errno.EEXIST, "it holds something else now, and is left as it is")

    def _parse(self, fields: Any) -> _Contents:
        if fields.keys() - {"processes"} != _FIELDS or fields["version"] != JSON_VERSION:
            raise ValueError("not a job's report")
        shares = fields.get("processes", {self._main_pid: fields})
        reports = {pid: Report.from_dict(share) for pid, share in shares.items()}
        reports = {pid: report for pid, report in reports.items() if report != _NOTHING_CHECKED}
        return _Contents(reports, fields["weights"], fields["exit_code"])

    def _write(self, *, replace: bool) -> None:
        reports, weights, exit_code = self._contents
        total = sum(reports.values(), Report()) if reports else _NOTHING_CHECKED
        fields = {**total.to_dict(), "weights": weights, "exit_code": exit_code}
        if reports.keys() - {self._main_pid}:
            fields["processes"] = {pid: report.to_dict() for pid, report in reports.items()}
        with files.write_atomically(self._path, replace=replace) as file:
            file.write(json.dumps(fields, indent=2, default=str).encode())


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """Keeps other processes and threads from updating the file, where it can be locked."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_LOCK
    with contextlib.ExitStack() as held:
        with suppress(OSError):  # The file is remote or missing, or its file system has no locks.
            while time.monotonic() < deadline:
                if _try_to_lock(held.enter_context(open(path, "r+b", buffering=0)), held):
                    break
                held.close()
                time.sleep(0.005)
        yield


def _try_to_lock(file: BinaryIO, held: contextlib.ExitStack) -> bool:
    """Returns whether the file is now locked, and has not been replaced since it was opened."""
    import fcntl  # Windows lacks it, and has no --report.

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A forked child may keep the file open.
    return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
