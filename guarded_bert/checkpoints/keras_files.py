"""Weights files: HDF5, .keras archives and safetensors, whole or in shards with a JSON index."""

from __future__ import annotations

import os

from ..families.flags import INIT
from ..families.variables import Variable
from ..findings import Finding, Flags, unchecked
from ..findings.advice import Change
from ..findings.text import clip, fold_names, listing, nearest, plural, quote
from ..storage import files, sniff
from ..storage.limits import BeyondLimit
from ..storage.path_typos import typo_in
from ..storage.text_files import read_json
from ..storage.wire import Malformed
from .format.hdf5_file import read_hdf5
from .format.keras_archive import WEIGHTS_MEMBER, read_archive
from .format.safetensors_check import read_safetensors
from .format.weights import FileContents, Truncated

_INDEX_SUFFIXES = (".weights.json", ".safetensors.index.json", ".h5.index.json")
_EXPECTED = {
    ".keras": "a .keras archive",
    ".safetensors": sniff.SAFETENSORS,
    **dict.fromkeys(_INDEX_SUFFIXES, "an index of weight shards"),
}
SUFFIXES = (".h5", ".hdf5", *_EXPECTED)

_IN_FOLDER = (WEIGHTS_MEMBER, "model.weights.json")  # An unzipped .keras, or a keras-hub preset.
_AGAIN = "download or copy the file again"
_ADVICE = {
    sniff.LFS_POINTER: "fetch the real file with `git lfs pull`",
    sniff.WEB_PAGE: "download it again: this looks like a server's error page",
    sniff.ZIP: "if Keras saved it, give it a name that ends in .keras; otherwise unpack it",
}


def is_keras_file(path: str) -> bool:
    """Whether the path is for `read_keras_file`: by its content, or else by its suffix.

    The prefix of a TensorFlow checkpoint is not, whatever its suffix. Raises OSError.
    """
    if files.exists(path + ".index") or files.is_stream(path):
        return False
    if files.is_folder(path):
        return _inside(path) is not None
    by_content = (sniff.HDF5, sniff.SAFETENSORS)
    return path.endswith(SUFFIXES) or (files.exists(path) and _kind(path) in by_content)


def read_keras_file(
    path: str, flags: Flags = Flags(), *, values: bool = True
) -> tuple[list[Variable], list[Finding]]:
    """The tensors, and what is wrong with the file. Raises OSError if the storage fails.

    An archive's checksums are always verified. With `values`, the tensors are searched for NaN.
    """
    if files.is_folder(path):
        inside = _inside(path)
        if inside is None:
            return [], [not_keras(path, sniff.FOLDER)]
        path = inside
    if not files.exists(path):
        return [], [_absent(path, flags)]
    shards, problems = _shards(path) if path.endswith(_INDEX_SUFFIXES) else ([path], [])
    tensors: list[Variable] = []
    diverged: list[str] = []
    for shard in shards:
        weights = _read(shard, values)
        if isinstance(weights, Finding):
            problems.append(weights)
        else:
            tensors += weights.tensors
            diverged += weights.not_finite
    if diverged:
        problems.append(not_finite(path, diverged, [tensor.name for tensor in tensors]))
    return tensors, problems


def value_ends(path: str) -> list[tuple[float, float]]:
    """Returns the first and the last value of each array of floats in a weights file.

    They identify an array even if a loader transposes it. Raises OSError if the storage fails.
    """
    file = _inside(path) if files.is_folder(path) else path
    if file is None or not files.exists(file):
        return []
    shards = _shards(file)[0] if file.endswith(_INDEX_SUFFIXES) else [file]
    contents = (_read(shard, values=True) for shard in shards)
    return [ends for each in contents if not isinstance(each, Finding) for ends in each.ends]


def not_keras(path: str, kind: str | None) -> Finding:
    wanted = next((w for suffix, w in _EXPECTED.items() if path.endswith(suffix)), sniff.HDF5)
    return Finding(
        "checkpoint-format",
        f"this is {kind or 'a file of an unknown kind'}, not {wanted}",
        path=path,
        found=kind,
        help=_ADVICE.get(kind or "", "pass a file that the model's save or save_weights wrote"),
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


def _kind(path: str) -> str | None:
    return sniff.identify(files.read_range(path, 0, 4096))


def _inside(folder: str) -> str | None:
    return next(filter(files.exists, (os.path.join(folder, name) for name in _IN_FOLDER)), None)


def _read(path: str, values: bool) -> FileContents | Finding:
    kind = _kind(path)
    try:
        if kind == sniff.HDF5:  # Keras 2 writes it under any name, .keras included.
            with files.open_binary(path) as file:
                return read_hdf5(files.on_this_machine(path) or file, values)
        if kind == sniff.SAFETENSORS:
            return read_safetensors(path, values)
        if kind == sniff.ZIP and path.endswith(".keras"):  # Keras opens it under no other name.
            weights = read_archive(path, values)
            return weights or not_keras(path, "a zip archive without Keras's weights")
    except ImportError as error:
        return unchecked("the weights file", f"{error.name} is missing", path, "pip install h5py")
    except BeyondLimit as error:
        return unchecked("the weights file", str(error), path)
    except Truncated as cut:
        return _truncated(path, cut.found, cut.expected)
    except Malformed as error:
        return _damaged(path, str(error))
    size = files.status(path).size
    return _truncated(path, size) if size < 10 else not_keras(path, kind)


def _shards(index: str) -> tuple[list[str], list[Finding]]:
    """The files that an index names and that exist, and what is wrong with it."""
    kind = _kind(index)
    if kind != sniff.JSON:
        return [], [not_keras(index, kind) if files.status(index).size else _truncated(index, 0)]
    try:
        entries = read_json(index)["weight_map"].values()
        names = {name for each in entries for name in ([each] if isinstance(each, str) else each)}
        paths = [os.path.join(os.path.dirname(index), os.path.basename(n)) for n in sorted(names)]
    except (ValueError, BeyondLimit) as error:
        return [], [_damaged(index, f"its JSON cannot be read: {error}")]
    except (KeyError, TypeError, AttributeError):
        return [], [not_keras(index, "a JSON file without a weight_map of file names")]
    present = [path for path in paths if files.exists(path) and not files.is_folder(path)]
    missing = sorted(set(paths).difference(present))
    if not missing:
        return present, []
    finding = Finding(
        "checkpoint-truncated",
        f"the weights lack {len(missing):,} of their {plural(len(paths), 'shard')}: "
        + listing(map(os.path.basename, missing), 3),
        path=missing[0],
        count=len(missing),
        notes=(f"{index} lists the shards",),
        help="download or copy every shard into the index's folder, under its original name",
    )
    return present, [finding]


def _damaged(path: str, reason: str) -> Finding:
    message = f"the weights file is damaged: {clip(reason)}"
    return Finding("checkpoint-corrupt", message, path=path, help=_AGAIN)


def _truncated(path: str, found: int, expected: int | None = None) -> Finding:
    rest = f"but should have {expected:,}" if expected else "and is cut short"
    message = f"the weights file has {plural(found, 'byte')}, {rest}"
    return Finding(
        "checkpoint-truncated", message, path=path, expected=expected, found=found, help=_AGAIN
    )


def _absent(path: str, flags: Flags) -> Finding:
    folder, typo = os.path.dirname(path), typo_in(path)
    others = [name for name in files.names_in(folder) if name.endswith(SUFFIXES)]
    similar = nearest(os.path.basename(path), others, 0.6)
    best = typo.meant or (similar and os.path.join(folder, similar))
    holdings = f"{quote(folder or '.')} holds {listing(others)}" if others else ""
    help = f"probably {flags.advise(Change(INIT, path, best))}" if best else "check the path"
    message = "there is no such weights file"
    return Finding("checkpoint-path", message, path=path, notes=(typo.note or holdings,), help=help)
