"""Comparing files with their manifest."""

from __future__ import annotations

import os
from typing import Iterator, Mapping, Sequence

from ...findings import WARNING, Finding
from ...findings.text import listing, plural
from ...storage import files
from ...storage.limits import BeyondLimit
from ...storage.parallel import ordered_map, threads_to_ask
from ...storage.path_typos import unread_file
from ..rules.integrity import also
from ..scan.record_file import RecordFile
from .document import read_manifest

_HELP = "restore the data; if it was changed on purpose, write a new manifest"


class Manifest:
    """A manifest's entries. One that cannot be read has none, and says so as a finding."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._error: Exception | None = None
        self._exists: dict[str, bool] = {}
        try:
            entries = read_manifest(path)
        except (OSError, ValueError, BeyondLimit) as error:
            entries, self._error = [], error
        self._entries = {_key(entry.path): entry for entry in entries}

    @property
    def paths(self) -> list[str]:
        return [entry.path for entry in self._entries.values()]

    def is_at(self, path: str) -> bool:
        return _key(path) == _key(self.path)

    def follow(self, paths: Sequence[str]) -> None:
        """If the data has moved without its manifest, looks for the entries where it is now."""
        keys = [_key(path) for path in paths]
        if not keys or not self._entries or any(key in self._entries for key in keys):
            return
        old, new = _common_folder(list(self._entries)), _common_folder(keys)
        moved = {new + key[len(old) :]: entry for key, entry in self._entries.items()}
        if any(key in moved for key in keys):
            self._entries = {key: e.but(path=key) for key, e in moved.items()}

    def entry(self, path: str) -> RecordFile | None:
        return self._entries.get(_key(path))

    def matches(self, file: RecordFile) -> bool:
        """Whether the size is as it was, and the head and tail too where they were read."""
        entry = self.entry(file.path)
        if entry is None or file.version is None or entry.size != file.size:
            return False
        return None in (entry.edges, file.edges) or entry.edges == file.edges

    def gone(self, present: Mapping[str, RecordFile]) -> list[RecordFile]:
        keys = set(map(_key, present))
        others = [key for key in self._entries if key not in keys]
        new = [key for key in others if key not in self._exists]
        self._exists.update(zip(new, ordered_map(files.exists, new, threads_to_ask(new))))
        return [self._entries[key] for key in others if not self._exists[key]]

    def check(self, present: Mapping[str, RecordFile]) -> Iterator[Finding]:
        if self._error:
            finding = Finding(
                "manifest-mismatch",
                f"the manifest cannot be read: {files.reason(self._error)}",
                path=self.path,
                help="pass a file that `guarded-bert manifest` wrote",
            )
            yield unread_file(finding, "the manifest", self._error)
            return
        gone = self.gone(present)
        if gone:
            yield Finding(
                "manifest-mismatch",
                "a file of the manifest is gone; it held "
                f"{plural(gone[0].summary.records, 'record')}",
                path=gone[0].path,
                expected=gone[0].summary.records,
                found=0,
                count=len(gone),
                notes=(
                    f"also gone: {listing(entry.path for entry in gone[1:])}" if gone[1:] else "",
                ),
                help=_HELP,
            )
        pairs = [(file, self.entry(file.path)) for file in present.values()]
        changed = [(file, entry) for file, entry in pairs if entry and _differs(file, entry)]
        if changed:
            yield _change(*changed[0], [file for file, _ in changed])
        unlisted = [file for file, entry in pairs if entry is None]
        if unlisted:
            yield Finding(
                "manifest-mismatch",
                "an input file is not in the manifest",
                severity=WARNING,
                path=unlisted[0].path,
                count=len(unlisted),
                notes=(also(unlisted),),
                help="leave it out of the input, or write a new manifest",
            )


def _differs(file: RecordFile, entry: RecordFile) -> bool:
    if file.damage or file.tail_damage or file.foreign or file.unreadable:
        return False  # That has its own finding.
    if file.finished:  # The same records may be compressed differently.
        now, then = file.summary, entry.summary
        return (now.records, now.checksum) != (then.records, then.checksum)
    return file.size != entry.size and file.compression == entry.compression


def _change(file: RecordFile, entry: RecordFile, changed: Sequence[RecordFile]) -> Finding:
    expected, found = entry.summary.records, file.summary.records
    message = f"a file holds {plural(found, 'record')}, but the manifest says {expected:,}"
    if not file.finished:
        expected, found = entry.size, file.size
        message = f"a file has {found:,} bytes, but the manifest says {expected:,}"
    elif found == expected:
        message = f"a file holds {plural(found, 'record')} as before, but not the same ones"
    return Finding(
        "manifest-mismatch",
        message,
        path=file.path,
        notes=(also(changed),),
        expected=expected,
        found=found,
        count=len(changed),
        help=_HELP,
    )


def _key(path: str) -> str:
    return files.absolute(files.on_this_machine(path) or path)


def _common_folder(paths: Sequence[str]) -> str:
    return os.path.dirname(os.path.commonprefix(list(paths)))
