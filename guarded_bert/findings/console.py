"""Writing to a stream, in colour only on a terminal.

The stream may be the script's: None, closed, full, or any object with a `write` method.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any, Iterator, TextIO

from .signals import is_from_signal_handler, suppress

# Text from files has its line breaks spelled out, so only our own words can start a line.
_STYLES = {
    r"(?m)^error(\[[\w-]+\])?": "bold red",
    r"(?m)^warning\[[\w-]+\]": "bold yellow",
    r"(?m)^note\[[\w-]+\]": "bold cyan",
    r"(?m)^  (-->|note:)": "blue",
    r"(?m)^  help:": "bold green",
}


def complain(text: str) -> None:
    """Writes a line to stderr, if that is possible."""
    write(text, sys.stderr)


def is_terminal(stream: TextIO) -> bool:
    """Returns whether the stream is a terminal that understands control codes."""
    with suppress(AttributeError, ValueError):
        return stream.isatty() and os.environ.get("TERM") != "dumb"
    return False


def write(text: str, stream: TextIO) -> Exception | None:
    """Writes a line and flushes it. Returns the error if that failed, and otherwise None."""
    try:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        if is_terminal(stream) and not os.environ.get("NO_COLOR"):
            text = _coloured(text)
        with discarding_failed_writes(stream):
            stream.write(f"{text}\n")
            stream.flush()
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        return error
    return None


@contextlib.contextmanager
def discarding_failed_writes(stream: TextIO) -> Iterator[None]:
    """Drops what the block fails to write to this stream, or to the standard ones behind it.

    Left in a buffer, that text would fail again as Python exits, and make the exit code 120.
    """
    # A stream that fails already holds the script's own text, which is not ours to drop.
    emptied = [each for each in (stream, sys.__stdout__, sys.__stderr__) if _flush(each)]
    try:
        yield
    finally:
        for each in emptied:
            if not _flush(each):
                _discard_buffer(each)


def _flush(stream: Any) -> bool:
    """Flushes a stream, and returns whether that worked."""
    with suppress(Exception):
        stream.flush()
        return True
    return False


def _discard_buffer(stream: Any) -> None:
    """Empties a file's buffer without touching its descriptor, which is the script's."""
    with suppress(Exception):
        raw = stream.buffer.raw
        raw.write = len  # Claims to have written every byte.
        try:
            stream.flush()
        finally:
            del raw.write


def _coloured(text: str) -> str:
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    output = io.StringIO()
    Console(file=output, force_terminal=True, soft_wrap=True, no_color=False).print(styled, end="")
    return output.getvalue()
