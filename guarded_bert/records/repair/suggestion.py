"""Commands for a help to name. They must work when pasted."""

from __future__ import annotations

import itertools
import os
from typing import Mapping, Sequence

from ...findings.text import flag
from ...storage import files

_MOST_PATHS = 4


def unused_path(path: str) -> str:
    candidates = itertools.chain([path], (f"{path}-{number}" for number in range(2, 100)))
    return next((candidate for candidate in candidates if not files.exists(candidate)), path)


def repair_command(paths: Sequence[str], sizes: Mapping[str, int] | None = None) -> str:
    """A repair of the files, or of the first few if no pattern names just these."""
    folder = os.path.dirname(paths[0])
    beside = folder and os.path.basename(folder) not in ("", ".", "..") and not folder.endswith("/")
    is_bucket = files.has_scheme(folder) and folder.count("/") == 2
    target = f"{folder}-repaired" if beside and not is_bucket else os.path.join(folder, "repaired")
    flags = {"input_file": _pattern(paths), "output_dir": unused_path(target), **(sizes or {})}
    return " ".join(["guarded-bert repair", *(flag(name, value) for name, value in flags.items())])


def _pattern(paths: Sequence[str]) -> str:
    if len(paths) > 2:
        start = os.path.commonprefix(list(paths))
        end = os.path.commonprefix([path[len(start) :][::-1] for path in paths])[::-1]
        if set(files.glob(f"{start}*{end}")) == set(paths):
            return f"{start}*{end}"
    by_name = {os.path.basename(path): path for path in reversed(paths[:_MOST_PATHS])}
    return ",".join(sorted(by_name.values()))
