"""Writing to a stream, in colour only on a terminal."""

from __future__ import annotations

import os
import sys
from typing import TextIO

# Text from files has its line breaks spelled out, so only our own words can start a line.
_STYLES = {
    r"(?m)^error(\[[\w-]+\])?": "bold red",
    r"(?m)^warning\[[\w-]+\]": "bold yellow",
    r"(?m)^note\[[\w-]+\]": "bold cyan",
    r"(?m)^  (-->|note:)": "blue",
    r"(?m)^  help:": "bold green",
}


def complain(text: str) -> None:
    write(text, sys.stderr)


def log_plainly() -> None:
    """Keeps our lines free of the prefix that absl's handler would add."""
    import logging  # Only a job needs it.

    from .log import logger

    class Complain(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            complain(record.getMessage())

    if logger.propagate:
        logger.propagate = False
        logger.addHandler(Complain())


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write(text: str, stream: TextIO) -> OSError | None:
    encoding = stream.encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        if is_terminal(stream) and not os.environ.get("NO_COLOR"):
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
