"""The mark that keeps a folder from passing for a whole data set while repair is filling it."""

from __future__ import annotations

import collections
import contextlib
import json
import os
from typing import Iterator, Sequence

from ...findings import ERROR, Finding
from ...findings.text import plural
from ...storage import files
from ...storage.limits import BeyondLimit
from ...storage.parallel import ordered_map, threads_to_ask
from ...storage.text_files import read_json


def _mark_of(folder: str) -> str | None:
    return files.beside_folder(folder, "unfinished-repair")


@contextlib.contextmanager
def marked_unfinished(targets: Sequence[str]) -> Iterator[None]:
    """The marks list the files to come, and stay unless the block ends well."""
    names = collections.defaultdict(list)
    for folder, name in map(os.path.split, targets if len(targets) > 1 else ()):
        names[_mark_of(folder)].append(name)
    marks = list(filter(None, names))
    for mark in marks:
        with contextlib.suppress(OSError), files.write_atomically(mark, replace=True) as file:
            file.write(json.dumps(names[mark]).encode())
    yield
    for mark in marks:
        files.remove(mark)


def unfinished_repairs(paths: Sequence[str]) -> list[Finding]:
    folders = list(dict.fromkeys(path.rpartition("/")[0] for path in paths))
    return list(filter(None, ordered_map(_finding, folders, threads_to_ask(folders))))[:1]


def _finding(folder: str) -> Finding | None:
    try:
        names = set(read_json(_mark_of(folder) or ""))
    except (OSError, TypeError, ValueError, BeyondLimit):
        return None
    written = len(names.intersection(files.names_in(folder)))
    if written == len(names):
        return None
    return Finding(
        "missing-shard",
        f"a repair into this folder has written only {written:,} of {plural(len(names), 'file')}",
        severity=ERROR,
        path=folder or ".",
        expected=len(names),
        found=written,
        count=len(names) - written,
        notes=(f"the list of its files is in {_mark_of(folder)}",),
        help="run the same `guarded-bert repair` command again, which continues it",
    )
