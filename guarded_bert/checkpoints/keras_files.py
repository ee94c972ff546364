"""Keras's own files: HDF5 weights, alone or inside a .keras archive."""

from __future__ import annotations

import contextlib
import os
import re
import zipfile
import zlib
from typing import Any, Iterator

from ..families.flags import INIT
from ..families.variables import Variable
from ..findings import Finding, Flags, unchecked
from ..findings.advice import Change
from ..findings.text import clip, fold_names, listing, nearest, plural
from ..storage import files, sniff

SUFFIXES = (".h5", ".hdf5", ".keras")
_AGAIN = "download or copy the file again"
_CUT = re.compile(r"truncated file: eof = (\d+), .*stored_eo[fa] = (\d+)")
_WEIGHTS_IN_ARCHIVE = "model.weights.h5"
_ADVICE = {
    sniff.LFS_POINTER: "fetch the real file with `git lfs pull`",
    sniff.WEB_PAGE: "download it again: this looks like a server's error page",
    sniff.ZIP: "if Keras saved it, give it a name that ends in .keras; otherwise unpack it",
    sniff.HDF5: "give it a name that ends in .h5, or in .weights.h5 if it was saved with that",
}


def read_keras_file(
    path: str, flags: Flags = Flags(), *, values: bool = True
) -> tuple[list[Variable], list[Finding]]:
    """The arrays, and what is wrong with the file. With `values`, every array is read."""
    if not files.exists(path):
        return [], [_absent(path, flags)]
    head = files.read_range(path, 0, 4096)
    kind, is_archive = sniff.identify(head), path.endswith(".keras")
    if len(head) < 8:
        return [], [_cut(path, f"the file has only {plural(len(head), 'byte')}", len(head))]
    if kind != (sniff.ZIP if is_archive else sniff.HDF5):
        return [], [not_keras(path, kind)]
    try:
        with _opened(path, is_archive) as root:
            return _arrays(path, root, values)
    except ImportError:
        return [], [unchecked("the Keras file", "h5py is missing", path, "pip install h5py")]
    except _NoWeights:
        return [], [not_keras(path, "a zip archive without Keras's weights")]
    except (zipfile.BadZipFile, zlib.error, OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):  # The storage's trouble, not the file's.
            raise
        return [], [_damaged(path, str(error))]


def not_keras(path: str, kind: str | None) -> Finding:
    wanted = "a .keras archive" if path.endswith(".keras") else "an HDF5 weights file"
    return Finding(
        "checkpoint-format",
        f"this is {kind or 'a file of an unknown kind'}, not {wanted}",
        path=path,
        found=kind,
        help=_ADVICE.get(kind or "", "pass a file that Keras's save or save_weights wrote"),
    )


def not_finite(path: str, names: list[str], among: list[str]) -> Finding:
    return Finding(
        "checkpoint-not-finite",
        f"NaN or infinity is in {plural(len(names), 'tensor')} of the file: "
        + listing(fold_names(names, among), 3),
        path=path,
        name=names[0],
        count=len(names),
        help="the run that saved it had diverged; start from an earlier file",
    )


class _NoWeights(Exception):
    pass


@contextlib.contextmanager
def _opened(path: str, is_archive: bool) -> Iterator[Any]:
    import h5py

    with contextlib.ExitStack() as stack:
        source = files.on_this_machine(path) or stack.enter_context(files.open_binary(path))
        if is_archive:
            archive = stack.enter_context(zipfile.ZipFile(source))
            if _WEIGHTS_IN_ARCHIVE not in archive.namelist():
                raise _NoWeights
            damaged = archive.testzip()
            if damaged:
                raise zipfile.BadZipFile(f"a checksum fails for {damaged}")
            source = stack.enter_context(archive.open(_WEIGHTS_IN_ARCHIVE))
        yield stack.enter_context(h5py.File(source, "r"))


def _arrays(path: str, root: Any, values: bool) -> tuple[list[Variable], list[Finding]]:
    import numpy

    arrays, diverged = [], []

    def visit(name: str, item: Any) -> None:
        if getattr(item, "shape", None) is not None:
            arrays.append(Variable(name, item.shape, item.dtype.name))
            if values and item.shape and item.dtype.kind == "f" and not numpy.isfinite(item).all():
                diverged.append(name)

    root.visititems(visit)
    return arrays, [not_finite(path, diverged, [a.name for a in arrays])] if diverged else []


def _damaged(path: str, reason: str) -> Finding:
    cut = _CUT.search(reason)
    if cut:
        found, expected = map(int, cut.groups())
        message = f"the weights file has {found:,} bytes, but should have {expected:,}"
        return _cut(path, message, found, expected)
    if "not a zip file" in reason:  # It starts as one, so its directory, which comes last, is gone.
        size = files.status(path).size
        return _cut(path, f"the archive is cut short: its {size:,} bytes have no directory", size)
    message = f"the weights file is damaged: {clip(reason)}"
    return Finding("checkpoint-corrupt", message, path=path, help=_AGAIN)


def _cut(path: str, message: str, found: int, expected: int | None = None) -> Finding:
    return Finding(
        "checkpoint-truncated", message, path=path, expected=expected, found=found, help=_AGAIN
    )


def _absent(path: str, flags: Flags) -> Finding:
    folder = os.path.dirname(path)
    others = [os.path.join(folder, n) for n in files.names_in(folder) if n.endswith(SUFFIXES)]
    best = nearest(path, others, 0)
    help = f"probably {flags.advise(Change(INIT, path, best))}" if best else "check the path"
    return Finding("checkpoint-path", "there is no such weights file", path=path, help=help)
