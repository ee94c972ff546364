"""A folder of checkpoints, and the `checkpoint` state file that names the current one."""

from __future__ import annotations

import codecs
import os
import re
import warnings
from typing import Sequence

from ...storage import files, limits

STATE_FILE = "checkpoint"

# The text form of a CheckpointState message. One flaw makes TensorFlow ignore the whole file.
_GAP = r"(?:\s|#[^\n]*(?:\n|\Z))*"
_STRING = "|".join(rf"{mark}(?:[^{mark}\n\\]|\\.)*{mark}" for mark in "\"'")
_TEXT = rf"(?:(?:{_STRING}){_GAP})+"
_NUMBER = rf"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?f?(?![\w.+-]){_GAP}"
_FIELDS = {
    "model_checkpoint_path": _TEXT,
    "all_model_checkpoint_paths": rf"{_TEXT}|\[{_GAP}(?:{_TEXT}(?:,{_GAP}{_TEXT})*)?\]",
    "all_model_checkpoint_timestamps": rf"{_NUMBER}|\[{_GAP}(?:{_NUMBER}(?:,{_GAP}{_NUMBER})*)?\]",
    "last_preserved_timestamp": _NUMBER,
}
_FIELD = "|".join(f"{name}{_GAP}:{_GAP}(?:{value})" for name, value in _FIELDS.items())
_UNFINISHED_SAVE = re.compile(r"(^|\.)part-\d{5}-of-\d{5}$")


class IgnoredState(ValueError):
    """TensorFlow takes such a state file for none at all."""


class RefusedState(ValueError):
    """TensorFlow raises on such a state file."""


def state_path(folder: str) -> str:
    return os.path.join(folder, STATE_FILE)


def read_state(folder: str) -> str | None:
    """The prefix that the state file names, or None without such a file. Raises the two above."""
    path = state_path(folder)
    try:
        if files.status(path).is_folder:
            return None
    except (FileNotFoundError, NotADirectoryError):  # Which a dangling link gives too.
        return None
    try:
        named = _current_path(files.read_whole(path, limits.TEXT_BYTES).decode())
    except UnicodeDecodeError as error:
        raise RefusedState("is not UTF-8 text") from error
    if not named:
        raise RefusedState("names no checkpoint")
    return os.path.join(folder or ".", named)  # Even to a path with a scheme, as TensorFlow does.


def current_prefix(folder: str) -> str | None:
    """The prefix that the state file names, whether or not it is there."""
    try:
        return read_state(folder)
    except (IgnoredState, RefusedState):
        return None


def _current_path(text: str) -> str:
    field, current, at = re.compile(f"(?:{_FIELD}){_GAP}[,;]?|(?=[\\s#]){_GAP}"), "", 0
    while at < len(text):
        match = field.match(text, at)
        if match is None:
            line = text.count("\n", 0, at) + 1
            bom = text.startswith("\ufeff")
            raise IgnoredState("starts with a BOM" if bom else f"is cut or garbled in line {line}")
        value, at = _unquoted(match.group()), match.end()
        current = value if match.group().startswith("model_checkpoint_path") else current
    return current


def _unquoted(field: str) -> str:
    strings = filter(None, re.findall(f"({_STRING})|#.*", field))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About an unknown escape, which stays as it is.
            text = "".join(s[1:-1].encode().decode("unicode_escape") for s in strings)
            return text.encode("raw_unicode_escape").decode()
    except ValueError as error:
        raise IgnoredState("has a bad escape in a path") from error


def state_text(names: Sequence[str]) -> bytes:
    """A state file for checkpoints in its own folder, the current one last."""
    escaped = [codecs.escape_encode(os.fsencode(name))[0].replace(b'"', b'\\"') for name in names]
    lines = [b'model_checkpoint_path: "%s"\n' % escaped[-1]]
    return b"".join(lines + [b'all_model_checkpoint_paths: "%s"\n' % name for name in escaped])


def step_in_name(prefix: str) -> int | None:
    match = re.search(r"-(\d{1,18})$", prefix)
    return int(match.group(1)) if match else None


def prefixes_in(folder: str) -> list[str]:
    """The checkpoints that have an index in the folder, the highest step first."""
    names = [name[: -len(".index")] for name in files.names_in(folder) if name.endswith(".index")]
    names = [name for name in names if not _UNFINISHED_SAVE.search(name)]
    names.sort(key=lambda name: -(step_in_name(name) or 0))
    return [os.path.join(folder, name) for name in names]
