"""Output: results to stdout, the rest to stderr, colour and progress only on a terminal."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Callable, Iterator, TextIO

from ..findings import Report
from ..findings.failure import Failure
from ..findings.text import plural

OK, ERRORS_FOUND, CANNOT_RUN, INTERRUPTED = 0, 1, 2, 130

# Text from files has its line breaks spelled out, so only our own words can start a line.
_STYLES = {
    r"(?m)^error(\[[\w-]+\])?": "bold red",
    r"(?m)^warning\[[\w-]+\]": "bold yellow",
    r"(?m)^note\[[\w-]+\]": "bold cyan",
    r"(?m)^  (-->|note:)": "blue",
    r"(?m)^  help:": "bold green",
}


class UsageError(BaseException):
    """The command cannot run. Like SystemExit, it passes through the guard's own safety nets."""


class OutputLost(BaseException):
    """The result could not be written."""


def open_closed_streams() -> None:
    """After `2>&-` Python has no stream, and the next file to be opened would take its place."""
    if sys.stderr is None:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 2)
        sys.stderr = os.fdopen(2, "w")


def emit(text: str) -> None:
    """Raises OutputLost."""
    failure = _write(text, sys.stdout) if sys.stdout else OSError("stdout is closed")
    # The reader of a broken pipe has seen enough, and the exit code still gives the verdict.
    if failure and not isinstance(failure, BrokenPipeError):
        raise OutputLost(failure.strerror or str(failure))


def complain(text: str) -> None:
    _write(text, sys.stderr)


def show(report: Report, output_format: str, verdict: str | None = None) -> int:
    """Returns the exit code that the report calls for."""
    failed = any(isinstance(f, Failure) for f in report.findings)
    counts = [(len(report.errors), "error"), (len(report.warnings), "warning")]
    found = ", ".join(plural(count, noun) for count, noun in counts if count) or "ok"
    summary = verdict or f"{found}: {report.coverage}"
    text = f"{report}\n\n{summary}" if report.findings else summary
    emit(report.to_json() if output_format == "json" else text)
    return ERRORS_FOUND if report.errors else CANNOT_RUN if failed else OK


def log_plainly() -> None:
    """Keeps our lines free of the prefix that absl's handler would add."""
    import logging  # Only a job needs it.

    from ..findings.log import logger

    class Complain(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            complain(record.getMessage())

    if logger.propagate:
        logger.propagate = False
        logger.addHandler(Complain())


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Gives a function of the bytes done and in all, or None if nobody is watching."""
    if not _is_terminal(sys.stderr):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto")
    with progress.Progress("reading", *columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _write(text: str, stream: TextIO) -> OSError | None:
    encoding = stream.encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        if _is_terminal(stream) and not os.environ.get("NO_COLOR"):
            _write_in_colour(text, stream)
        else:
            print(text, file=stream, flush=True)
    except OSError as error:
        # What is still buffered would fail again at exit, and change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def _write_in_colour(text: str, stream: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    Console(file=stream, soft_wrap=True, no_color=False).print(styled)
