"""The patterns of TensorFlow's glob, which are C's fnmatch and not Python's."""

from __future__ import annotations

import os
import re
import string
from typing import Callable

_SPECIAL = re.compile(r"[*?[\\]" if os.sep == "/" else r"[*?[]")
_MEMBER = re.compile(r"\[:(\w+):\]|(\\.|.)(?:-(\\.|[^\]]))?", re.S)
# A set in brackets, whose first member may be `]`; an escaped character; or any other.
_TOKEN = re.compile(r"\[([!^]|(?![!^]))((?:\]|(?!\]))(?:\[:\w+:\]|\\.|[^\]\\])*)\]|\\.|.", re.S)
_WILDCARDS = {"*": ".*", "?": ".", "\\": "(?!)"}  # A backslash at the end matches nothing.
_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "digit": string.digits,
    "lower": string.ascii_lowercase,
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}


def is_pattern(path: str) -> bool:
    return _SPECIAL.search(path) is not None


def escaped(path: str) -> str:
    """The pattern that matches just this path."""
    return _SPECIAL.sub(lambda found: "\\\\" if found[0] == "\\" else f"[{found[0]}]", path)


def matcher(pattern: str) -> Callable[[str], object]:
    """The test for a name in a folder. Unlike in a shell, `*` matches a leading dot."""
    parts: list[str] = []
    for token in _TOKEN.finditer(pattern):
        if token[2] is not None:
            parts.append(_one_of(token[2], negated=bool(token[1])))
        elif token[0] != "*" or parts[-1:] != [".*"]:
            parts.append(_WILDCARDS.get(token[0]) or re.escape(token[0][-1]))
    return re.compile("".join(parts), re.S).fullmatch


def _one_of(members: str, negated: bool) -> str:
    choices: list[str] = []
    for name, low, high in _MEMBER.findall(members):
        low, high = low[-1:], (high or low)[-1:]
        if name:
            choices += map(re.escape, _CLASSES.get(name, ""))
        elif low <= high:
            choices.append(f"[{re.escape(low)}-{re.escape(high)}]")
    return f"(?{'!' if negated else '='}{'|'.join(choices) or '(?!)'})."
