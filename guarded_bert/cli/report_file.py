"""`run --report`: a file that is current at all times, since a job can be killed at any."""

from __future__ import annotations

import json
import logging
from typing import Callable

from ..findings import Report
from ..findings.log import logger
from ..findings.text import printable, quote
from ..storage import files
from .terminal import UsageError, complain

_START = b'{\n  "version": '


class ReportFile(logging.Handler):
    """Written at once, again with each line that the guard logs, and last with the exit code."""

    def __init__(self, path: str, so_far: Callable[[], Report]) -> None:
        super().__init__()
        if not path:
            raise UsageError("--report is empty")
        self._path, self._so_far = files.absolute(path), so_far  # The script may change folder.
        try:
            if files.is_stream(path) or (
                files.exists(path) and not _START.startswith(files.read_range(path, 0, len(_START)))
            ):
                raise UsageError(f"--report would replace {quote(path)}, which is not a report")
            self._write(Report(), None)
        except OSError as error:
            raise UsageError(f"cannot write {quote(path)}: {files.reason(error)}") from error
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._try_to_write(self._so_far(), None)

    def finish(self, report: Report, exit_code: int) -> None:
        logger.removeHandler(self)
        self._try_to_write(report, exit_code)

    def _try_to_write(self, report: Report, exit_code: int | None) -> None:
        try:
            self._write(report, exit_code)
        except OSError as error:  # No reason to end a job, or to change its exit code.
            complain(printable(f"warning: cannot write {self._path}: {files.reason(error)}"))

    def _write(self, report: Report, exit_code: int | None) -> None:
        with files.write_atomically(self._path, replace=True) as file:
            file.write(json.dumps({**report.to_dict(), "exit_code": exit_code}, indent=2).encode())
