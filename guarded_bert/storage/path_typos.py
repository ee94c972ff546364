"""For a path that does not exist, the nearest one that does."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import unicodedata
from typing import Callable, NamedTuple, Sequence

from ..findings import Finding
from ..findings.failure import failed_to_check
from ..findings.text import clip, listing, nearest, quote
from . import files
from .patterns import is_pattern

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
# What the command around a path leaves at its ends.
_LEFT_OVER = re.compile(rf"^(--[\w-]+=|[\s={_QUOTES}])+|[\s\\,;{_QUOTES}]+\Z")
_UNEXPANDED = re.compile(r"^~[^/]*|\$\w+|\$\{\w+\}")
_PLAIN = {"Cc": "", "Cf": "", "Zs": " ", "Pd": "-"}  # By Unicode's category of a character.
_NAMES = {"\r": "carriage return (from a script with Windows line ends)", "\\": "backslash"}
_MOST_NAMES = 5000


class PathTypo(NamedTuple):
    note: str = ""  # Empty if the path shows none.
    meant: str | None = None  # The nearest path at which something is.
    is_guess: bool = False  # Whether its letters differ, and not only what typing adds.

    @property
    def help(self) -> str | None:
        if not self.meant:
            return None
        advice = f"write {quote(self.meant)} in its place"
        return f"probably {advice}" if self.is_guess else advice


def typo_in(path: str, is_there: Callable[[str], object] | None = None) -> PathTypo:
    """For a path at which nothing was found. It opens no storage that the path does not name.

    With `is_there`, the last part is a pattern or a prefix, and misspellings are the caller's.
    """
    typed = _LEFT_OVER.sub("", "".join(_PLAIN.get(unicodedata.category(c), c) for c in path))
    typed = typed.replace("%20", " ").replace("\\ ", " ").replace("\\", "/")
    plain = os.path.expandvars(os.path.expanduser(typed))
    if plain and (files.on_this_machine(plain) is not None or files.has_scheme(path)):
        with contextlib.suppress(OSError):
            meant = _nearest_path(plain, any_spelling=is_there is None)
            if meant != path and (is_there or files.exists)(meant):
                note = _describe(path, typed, meant) or f"there is {quote(meant)}"
                return PathTypo(note, meant, _letters(meant) != _letters(plain))
    return PathTypo(_describe(path, typed))


def _nearest_path(path: str, any_spelling: bool = True) -> str:
    """Each part that does not exist is replaced by the nearest name in its folder."""
    folder, name = os.path.split(path.rstrip("/") or path)
    if not name or files.has_scheme(path) or files.exists(path):
        return path
    folder = folder and _nearest_path(folder)
    if not is_pattern(name) and not files.exists(os.path.join(folder, name)):
        name = misspelling_of(name, files.names_in(folder), 0.75 if any_spelling else 1) or name
    return os.path.join(folder, name)


def misspelling_of(name: str, others: Sequence[str], cutoff: float = 0.75) -> str | None:
    """Returns the file name that `name` is probably a misspelling of, if there is one.

    A name with another number, stem or suffix is another file, however alike the two are as a
    whole: test.tfrecord is no guess for train.tfrecord, nor is corpus.txt for corpus.tfrecord.
    """
    others = others[:_MOST_NAMES]
    by_letters = {_letters(other): other for other in others}
    if _letters(name) in by_letters or cutoff == 1:
        return by_letters.get(_letters(name))

    def is_alike(other: str) -> bool:
        parts = zip(os.path.splitext(name), os.path.splitext(other))
        return re.findall(r"\d+", name) == re.findall(r"\d+", other) and all(
            not ours or nearest(_letters(ours), [_letters(theirs)], 0.6) for ours, theirs in parts
        )

    alike = {letters: other for letters, other in by_letters.items() if is_alike(other)}
    return alike.get(nearest(_letters(name), alike, cutoff) or "")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _describe(path: str, typed: str, meant: str = "") -> str:
    ends = [found[0] for found in _LEFT_OVER.finditer(path)]
    inside = [text for text in (*path, "%20") if text in path and text not in typed + meant]
    pieces = dict.fromkeys(ends + [text for text in inside if text not in "".join(ends)])
    stray = listing(map(_spelled, pieces))
    notes = [f"the path has a stray {stray}"] if stray else []
    return "; ".join([*notes, *map(_not_expanded, _UNEXPANDED.findall(typed))])


def _spelled(text: str) -> str:
    name = unicodedata.name(text, "").lower() if len(text) == 1 else ""
    return _NAMES.get(text) or name or ascii(clip(text, 40))


def _not_expanded(text: str) -> str:
    if text.startswith("~"):
        return "the ~ was not expanded: a shell leaves it alone after = and inside quotes"
    return f"the variable {text} was not expanded"


def typo_in_new(path: str) -> str:
    """For a path that is yet to be made, which may well be like one that exists."""
    return typo_in(path, lambda _: False).note


def unread_file(finding: Finding, what: str, error: Exception) -> Finding:
    """The finding that a named file cannot be read, if the job would meet the same error."""
    if not files.is_lasting(error):
        return failed_to_check(what, files.reason(error), finding.path)
    typo = typo_in(finding.path or "") if isinstance(error, FileNotFoundError) else PathTypo()
    return dataclasses.replace(finding.noting(typo.note), help=typo.help or finding.help)
