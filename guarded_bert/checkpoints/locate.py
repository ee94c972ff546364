"""From the path that a user gave to a checkpoint's index, or to what is wrong with the path."""

from __future__ import annotations

import dataclasses
import os
import re
from typing import NamedTuple

from ..families.flags import INIT
from ..findings import ERROR, Finding, unchecked
from ..findings.advice import Change, Flags
from ..findings.failure import failed_to_check
from ..findings.text import listing, nearest, quote
from ..storage import files, limits, sniff
from ..storage.path_typos import typo_in
from ..storage.wire import Malformed
from .format import sstable
from .format.checkpoint import Checkpoint, parse_index
from .format.state_file import STATE_FILE, prefixes_in, state_path
from .latest import hidden_by_pattern, is_misread_as_pattern, latest_checkpoint
from .other_formats import foreign as foreign
from .other_formats import foreign_folder
from .renamed import ends_like_an_index, renamed_index

DOWNLOAD_AGAIN = "download or copy all of the checkpoint's files again"

_PART = re.compile(r"(.+)(\.index|\.meta|\.data(-\d+-of-\d+|-?\*)?|\.\*|\.)")


def open_checkpoint(path: str, flags: Flags = Flags()) -> tuple[Checkpoint | None, list[Finding]]:
    """Takes a prefix, or a folder with a state file. Without a checkpoint, there is a finding."""
    try:
        search = _Search(path, flags)
        # A prefix may end in a slash, which makes its files `.index` and `.data-*` in that folder.
        is_folder = files.is_folder(path) and not (path.endswith("/") and _is_prefix(path))
        opened = search.in_folder() if is_folder else search.at_prefix(path)
    except (files.NeedsTensorFlow, limits.BeyondLimit) as error:
        opened = unchecked("the checkpoint", files.reason(error), path)
    except OSError as error:
        opened = unreadable(path, error)
    return (None, [opened]) if isinstance(opened, Finding) else (opened, [])


def only_prefix_in(folder: str) -> str | None:
    """Returns the one checkpoint of a folder that has no state file, as in Google's downloads."""
    present = prefixes_in(folder)
    return present[0] if len(present) == 1 and not files.exists(state_path(folder)) else None


def _is_prefix(path: str) -> bool:
    return files.exists(path + ".index")


def unreadable(path: str, error: OSError) -> Finding:
    if not files.is_lasting(error):
        return failed_to_check("the checkpoint", files.reason(error), path)
    message = f"the checkpoint cannot be read: {files.reason(error)}"
    return Finding("unreadable-file", message, path=path, help="check its permissions")


class _Search(NamedTuple):
    given: str
    flags: Flags

    def at_prefix(self, path: str) -> Checkpoint | Finding:
        if files.exists(path + ".index"):
            if is_misread_as_pattern(path):
                return hidden_by_pattern(path, INIT, self.given, self.flags)
            return _read_index(path)
        part = _PART.fullmatch(path)
        prefix = part.group(1) if part else path
        folder, name = os.path.split(prefix)
        if files.exists(prefix + ".index"):
            message = "the path names one file of a checkpoint, not its prefix"
            silent = "TensorFlow opens an .index path as a checkpoint with no variables, silently"
            return self._wrong(message, prefix, silent if path.endswith(".index") else "")
        if _has_data(prefix):
            message = "the checkpoint's data is there, but its .index file is not"
            help = renamed_index(prefix) or DOWNLOAD_AGAIN
            return Finding("checkpoint-path", message, path=prefix + ".index", help=help)
        matches = [] if part else files.glob(path)
        if matches and all(map(ends_like_an_index, matches[:4])):
            why = "it has the single-file format of TensorFlow 0.11"
            return unchecked("the checkpoint", why, path)
        if matches and name == STATE_FILE:
            message = "the path names the state file, not a checkpoint"
            return self._wrong(message, next(iter(prefixes_in(folder)), None))
        if path in matches and not files.is_folder(path):
            kind = sniff.identify(files.read_range(path, 0, 4096))
            return foreign(path, kind or "a file of an unknown kind", self.flags, self.given)
        return self._nothing_at(prefix)

    def in_folder(self) -> Checkpoint | Finding:
        folder = self.given
        latest, present = latest_checkpoint(folder), prefixes_in(folder)
        if latest.prefix:
            return self.at_prefix(latest.prefix)
        if latest.named and (files.exists(latest.named + ".index") or _has_data(latest.named)):
            return self.at_prefix(latest.named)
        if latest.problem and latest.problem.severity == ERROR:
            finding = self._wrong(
                latest.problem.message, latest.problem.expected, _holdings(folder)
            )
            return dataclasses.replace(finding, path=latest.problem.path)
        if present:
            message = "the folder has no `checkpoint` state file that says which one is meant"
            return self._wrong(message, present[0], _holdings(folder), guess=len(present) > 1)
        inside = (os.path.join(folder, name) for name in files.names_in(folder)[:50])
        below = next((prefix for place in inside for prefix in prefixes_in(place)), None)
        return foreign_folder(folder, self.flags, folder) or self._wrong(
            "the folder holds no checkpoint", below, guess=True
        )

    def _nothing_at(self, prefix: str) -> Finding:
        message = "there is no checkpoint with this prefix"
        typo = typo_in(prefix, lambda path: files.exists(path + ".index") or prefixes_in(path))
        if typo.note:
            return self._wrong(message, typo.meant, typo.note, typo.is_guess)
        folder = os.path.dirname(prefix)
        present = prefixes_in(folder)
        download = None if present else foreign_folder(folder or ".", self.flags, self.given)
        stem = re.sub(r"-\d+$", "", prefix)
        best = next((other for other in present if other.startswith(stem)), None)
        best = best or nearest(prefix, present, 0)
        return download or self._wrong(message, best, _holdings(folder), guess=True)

    def _wrong(
        self, message: str, prefix: str | None, note: str = "", guess: bool = False
    ) -> Finding:
        help = "pass the prefix of a checkpoint: the path of its .index file without that suffix"
        if prefix:
            help = "probably " * guess + self.flags.advise(Change(INIT, self.given, prefix))
        return Finding(
            "checkpoint-path", message, path=self.given, expected=prefix, notes=(note,), help=help
        )


def _has_data(prefix: str) -> bool:
    folder, name = os.path.split(prefix)
    return any(other.startswith(f"{name}.data-") for other in files.names_in(folder))


def _holdings(folder: str) -> str:
    names = [os.path.basename(prefix) for prefix in prefixes_in(folder)]
    if not files.is_folder(folder or "."):
        return f"there is no folder {quote(files.absolute(folder))}"
    return f"{quote(folder or '.')} holds {listing(names) or 'no checkpoint'}"


def _read_index(prefix: str) -> Checkpoint | Finding:
    path = prefix + ".index"
    index = files.read_whole(path, limits.INDEX_BYTES)
    try:
        return parse_index(prefix, index)
    except Malformed as error:
        problem = str(error)
    kind = sniff.identify(index[:4096])
    if kind:
        return foreign(path, kind)
    if sum(a == b for a, b in zip(index[-8:], sstable.MAGIC)) < 4 or len(index) < sstable.FOOTER:
        message = f"the checkpoint's index is cut short: its {len(index):,} bytes have no footer"
        return Finding(
            "checkpoint-truncated", message, path=path, found=len(index), help=DOWNLOAD_AGAIN
        )
    return Finding(
        "checkpoint-corrupt",
        f"the checkpoint's index is damaged: {problem}",
        path=path,
        notes=("TensorFlow may open it all the same, with variables silently missing",),
        help=DOWNLOAD_AGAIN,
    )
