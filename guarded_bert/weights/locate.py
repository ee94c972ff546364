"""From the path that a user gave to a checkpoint's index, or to what is wrong with the path."""

from __future__ import annotations

import os
import re
from typing import Callable

from ..families.flags import INIT
from ..findings import Finding, unchecked
from ..findings.advice import Change, Flags
from ..findings.text import listing, nearest, quote
from ..records.rules.input_paths import expanded, unexpanded
from ..storage import files, limits, sniff
from ..storage.wire import Malformed
from .format import sstable
from .format.checkpoint import Checkpoint, parse_index
from .format.state_file import STATE_FILE, current_prefix, prefixes_in, state_path

DOWNLOAD_AGAIN = "download or copy all of the checkpoint's files again"

_PART = re.compile(r"(.+)(\.index|\.meta|\.data(-\d+-of-\d+|-?\*)?|\.\*|\.)")
_CONVERT = "convert the weights to a name-based TensorFlow checkpoint, or download the original one"
_FOREIGN_FILES = {
    "pytorch_model.bin": sniff.PYTORCH,
    "model.safetensors": sniff.SAFETENSORS,
    "tf_model.h5": sniff.HDF5,
}


_Advise = Callable[[str], str]  # How to use this prefix instead.


def open_checkpoint(path: str, flags: Flags = Flags()) -> tuple[Checkpoint | None, list[Finding]]:
    """Takes a prefix, or a folder with a state file. Without a checkpoint, there is a finding."""
    try:
        opened = _open(path, lambda prefix: flags.advise(Change(INIT, path, prefix)))
    except (files.NeedsTensorFlow, limits.BeyondLimit) as error:
        opened = unchecked("the checkpoint", files.reason(error), path)
    except OSError as error:
        opened = unreadable(path, error)
    return (None, [opened]) if isinstance(opened, Finding) else (opened, [])


def unreadable(path: str, error: OSError) -> Finding:
    message = f"the checkpoint cannot be read: {files.reason(error)}"
    return Finding("unreadable-file", message, path=path, help="check its permissions")


def foreign(path: str, kind: str) -> Finding:
    help = _CONVERT
    if kind == sniff.LFS_POINTER:
        help = "fetch the real files with `git lfs pull`"
    elif sniff.is_archive(kind):
        help = "unpack it, and pass the prefix of the .index file inside"
    elif kind == sniff.WEB_PAGE:
        help = "download it again: this looks like a server's error page"
    elif kind in (sniff.TEXT, sniff.JSON):
        help = "pass the prefix of the checkpoint's .index file"
    message = f"this is {kind}, not a TensorFlow checkpoint"
    return Finding("checkpoint-format", message, path=path, found=kind, help=help)


def _open(path: str, advise: _Advise) -> Checkpoint | Finding:
    if files.is_folder(path):
        return _open_folder(path, advise)
    if files.exists(path + ".index"):
        return _read_index(path)
    part = _PART.fullmatch(path)
    if part and files.exists(part.group(1) + ".index"):
        silent = "TensorFlow opens an .index path as a checkpoint with no variables, without a word"
        message = "the path names one file of a checkpoint, not its prefix"
        return _wrong_path(
            advise, path, message, part.group(1), silent if path.endswith(".index") else ""
        )
    matches = files.glob(path)
    if matches and not part and all(map(_is_single_file_checkpoint, matches[:4])):
        return unchecked("the checkpoint", "it has the single-file format of TensorFlow 0.11", path)
    folder = os.path.dirname(path)
    if os.path.basename(path) == STATE_FILE and matches:
        message = "the path names the state file, not a checkpoint"
        return _wrong_path(advise, path, message, next(iter(prefixes_in(folder)), None))
    if files.exists(path) and not part:
        kind = sniff.identify(files.read_range(path, 0, 4096))
        return foreign(path, kind or "a file of an unknown kind")
    return _nothing_at(part.group(1) if part else path, path, advise)


def _open_folder(folder: str, advise: _Advise) -> Checkpoint | Finding:
    prefix, present = current_prefix(folder), prefixes_in(folder)
    if prefix and files.on_this_machine(folder) and not files.on_this_machine(prefix):
        why = f"the state file points to {quote(prefix)}, which is not among the paths given"
        help = f"for the copy in this folder, {advise(present[0])}" if present else None
        return unchecked("the checkpoint", why, state_path(folder), help)
    if prefix and (files.exists(prefix + ".index") or files.exists(prefix)):
        return (
            _open(prefix, advise)
            if not files.is_folder(prefix)
            else _nothing_at(prefix, folder, advise)
        )
    if prefix:
        moved = os.path.join(folder, os.path.basename(prefix))
        message = f"the state file points to {quote(prefix)}, which is not there"
        best = moved if moved in present else next(iter(present), None)
        return _wrong_path(advise, state_path(folder), message, best, _holdings(folder))
    names = files.names_in(folder)
    if present:
        message = "the folder has no `checkpoint` state file to say which checkpoint is meant"
        return _wrong_path(
            advise, folder, message, present[0], _holdings(folder), guess=len(present) > 1
        )
    if {"saved_model.pb", "tfhub_module.pb"} & set(names):
        inner = quote(os.path.join(folder, "variables", "variables"))
        return Finding(
            "checkpoint-format",
            "this is a Hub module or SavedModel, not a checkpoint",
            path=folder,
            found="a Hub module or SavedModel",
            help=f"download the model's original checkpoint; the prefix {inner} probably has "
            "other variable names",
        )
    for name, kind in _FOREIGN_FILES.items():
        if name in names:
            return foreign(os.path.join(folder, name), kind)
    below = [prefix for name in names[:50] for prefix in prefixes_in(os.path.join(folder, name))]
    return _wrong_path(
        advise, folder, "the folder holds no checkpoint", next(iter(below), None), guess=True
    )


def _nothing_at(prefix: str, path: str, advise: _Advise) -> Finding:
    folder, name = os.path.split(prefix)
    if any(other.startswith(f"{name}.data-") for other in files.names_in(folder)):
        message = "the checkpoint's data is there, but its .index file is not"
        return Finding("checkpoint-path", message, path=prefix + ".index", help=DOWNLOAD_AGAIN)
    message, note = "there is no checkpoint with this prefix", unexpanded(prefix)
    if note:
        better = expanded(prefix)
        usable = not files.has_scheme(better) and files.exists(better + ".index")
        return _wrong_path(advise, path, message, better if usable else None, note)
    present = prefixes_in(folder)
    stem = re.sub(r"-\d+$", "", prefix)
    best = next((other for other in present if other.startswith(stem)), None)
    best = best or nearest(prefix, present, 0) if present else None
    return _wrong_path(advise, path, message, best, _holdings(folder), guess=True)


def _holdings(folder: str) -> str:
    names = [os.path.basename(prefix) for prefix in prefixes_in(folder)]
    if not files.is_folder(folder or "."):
        return f"there is no folder {quote(files.absolute(folder))}"
    return f"{quote(folder or '.')} holds {listing(names) or 'no checkpoint'}"


def _wrong_path(
    advise: _Advise,
    path: str,
    message: str,
    prefix: str | None,
    note: str = "",
    guess: bool = False,
) -> Finding:
    help = "pass the prefix of a checkpoint: the path of its .index file without that ending"
    if prefix:
        help = f"{'probably ' if guess else ''}{advise(prefix)}"
    return Finding("checkpoint-path", message, path=path, expected=prefix, notes=(note,), help=help)


def _is_single_file_checkpoint(path: str) -> bool:
    status = files.status(path)
    if status.is_folder or status.size < sstable.FOOTER:
        return False
    return sstable.has_footer(files.read_range(path, status.size - sstable.FOOTER, sstable.FOOTER))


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
