"""A folder of checkpoints, and the `checkpoint` state file that names the current one."""

from __future__ import annotations

import codecs
import os
import re
from typing import Sequence

from ...storage import files, limits

STATE_FILE = "checkpoint"

_CURRENT = re.compile(rb"""^\s*model_checkpoint_path\s*:\s*(["'])((?:(?!\1)[^\\]|\\.)*)\1""", re.M)


def state_path(folder: str) -> str:
    return os.path.join(folder, STATE_FILE)


def current_prefix(folder: str) -> str | None:
    """The prefix that the state file names; None if there is no such file, or it names none."""
    path = state_path(folder)
    if not files.exists(path) or files.is_folder(path):
        return None
    match = _CURRENT.search(files.read_whole(path, limits.TEXT_BYTES))
    if match is None or not match.group(2):
        return None
    try:
        prefix = os.fsdecode(codecs.escape_decode(match.group(2))[0])
    except ValueError:
        return None
    return prefix if files.has_scheme(prefix) else os.path.join(folder, prefix)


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
    names.sort(key=lambda name: -(step_in_name(name) or 0))
    return [os.path.join(folder, name) for name in names]
