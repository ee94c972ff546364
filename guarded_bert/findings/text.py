"""Wording helpers: counts, lists, folded variable names, and text that is safe to print."""

from __future__ import annotations

import os
import re
import shlex
from typing import Iterable, Sequence

_LAYER = re.compile(r"(?:(?<=[a-zA-Z][_-])|(?<=/))\d{1,9}(?=/|$)")


def printable(text: str) -> str:
    """The text with control codes, direction marks and undecodable bytes spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def clip(text: str, width: int = 120) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def quote(word: str) -> str:
    """One shell word that survives being printed and pasted."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(_shell_byte(byte) for byte in os.fsencode(word)) + "'"


def _shell_byte(byte: int) -> str:
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}"


def flag(name: str, value: object) -> str:
    return f"--{name}={quote(str(value))}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def byte_size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return plural(int(count), "byte")


def listing(items: Iterable[object], most: int = 4, last: str = "and") -> str:
    """`a, b and c`, cut short so that a report does not grow with the fault."""
    words = [clip(str(item), 200) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def number_ranges(numbers: Iterable[int]) -> list[str]:
    """`[2, 3, 4, 7]` as `["2..4", "7"]`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return [str(first) if first == last else f"{first}..{last}" for first, last in runs]


def fold_layers(names: Iterable[str]) -> list[str]:
    """Names that differ only in their layer as one: `layer_{2..11}/output/dense/bias`."""
    layers: dict[tuple[str, str], list[int]] = {}
    for name in names:
        match = _LAYER.search(name)
        around = (name[: match.start()], name[match.end() :]) if match else (name, "")
        layers.setdefault(around, []).extend([int(match.group())] if match else [])
    folded = []
    for (before, after), numbers in layers.items():
        which = ",".join(number_ranges(numbers))
        folded.append(before + (f"{{{which}}}" if len(set(numbers)) > 1 else which) + after)
    return folded


def fold_names(names: Iterable[str], among: Iterable[str] = ()) -> list[str]:
    """Like `fold_layers`, and a scope of which `among` has nothing else becomes `scope/*`."""
    names = list(names)
    shared = {scope for name in set(among) - set(names) for scope in _scopes(name)}
    groups: dict[str, list[str]] = {}
    for name in names:
        scope = next((scope for scope in _scopes(name) if scope not in shared), None)
        groups.setdefault(f"{scope}/*" if scope else name, []).append(name)
    return fold_layers(key if len(group) > 1 else group[0] for key, group in groups.items())


def _scopes(name: str) -> list[str]:
    return [name[:index] for index, character in enumerate(name) if character == "/"]


def shape_text(shape: Sequence[int | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    import difflib  # Only failures pay for it.

    return next(iter(difflib.get_close_matches(word, list(choices), 1, cutoff)), None)
