"""What typing, pasting and quoting do to a path, and the path that was meant."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from typing import Callable, NamedTuple

from ..findings import Finding
from ..findings.failure import failed_to_check
from ..findings.text import quote
from . import files

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"

# What shows a slip, what undoes it, and what to say. Most certain first.
_SLIPS: tuple[tuple[str, Callable[[re.Match[str]], str] | str, str], ...] = (
    (r"\r", "", "the path holds a carriage return, as a script with Windows line ends leaves"),
    (r"^\s+|\s+\Z", "", "the path has white space around it"),
    ("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]", "", "the path holds an invisible character"),
    (r"^=+", "", "the path starts with =, as a space or a second = after the flag's name leaves"),
    (r"^--[\w-]+=", "", "the flag's name was typed twice"),
    (f"^[{_QUOTES}]+|[{_QUOTES}]+\\Z", "", "quotation marks became part of the path"),
    (r"[\\,;]+\Z", "", "the path ends in {0}, which is left over from the command around it"),
    (
        r"^~[^/]*",
        lambda found: os.path.expanduser(found[0]),
        "the ~ was not expanded: a shell leaves it alone after = and inside quotes",
    ),
    (
        r"\$\w+|\$\{\w+\}",
        lambda found: os.path.expandvars(found[0]),
        "the variable {0} was not expanded",
    ),
    (r"\\ ", " ", "a space was both escaped and quoted"),
    (r"%20", " ", "a space is spelled %20, as in a URL"),
    ("\xa0", " ", "the path holds a no-break space"),
    ("[\u2010-\u2015]", "-", "a hyphen has become a dash, as word processors do"),
    (r"\\", "/", "the path has Windows backslashes"),
)


class PathTypo(NamedTuple):
    note: str = ""  # Empty if the path shows none.
    meant: str | None = None  # The path without it, if something is there.


def typo_in(path: str, is_there: Callable[[str], object] = files.exists) -> PathTypo:
    """For a path at which nothing was found. It opens no storage that the path does not name."""
    notes, mended = [], path
    for _ in range(2):  # One slip can hide another.
        for sign, undo, words in _SLIPS:
            found = re.search(sign, mended)
            if not found:
                continue
            notes.append(words.format(found[0]))
            mended = re.sub(sign, undo, mended)
            local = files.on_this_machine(mended)
            with contextlib.suppress(OSError):
                if mended and (local is not None or files.has_scheme(path)) and is_there(mended):
                    return PathTypo("; ".join(dict.fromkeys(notes)), mended)
    return PathTypo(notes[0]) if notes else PathTypo()


def unread_file(finding: Finding, what: str, error: Exception) -> Finding:
    """The finding that a named file cannot be read, as far as the error bears it out."""
    if not files.is_lasting(error):
        return failed_to_check(what, files.reason(error), finding.path)
    slip = typo_in(finding.path or "") if isinstance(error, FileNotFoundError) else PathTypo()
    help = f"write {quote(slip.meant)} in its place" if slip.meant else finding.help
    return dataclasses.replace(finding.noting(slip.note), help=help)
