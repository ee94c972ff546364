"""What is given as a checkpoint but is something else, and the way from there to a checkpoint."""

from __future__ import annotations

import os

from ..families import hugging_face as hub
from ..families.flags import INIT, OUTPUT
from ..findings import Finding
from ..findings.advice import Change, Flags
from ..findings.text import flag, listing, quote
from ..records.repair.suggestion import unused_path
from ..storage import files, sniff

_DOWNLOADS = {
    hub.WEIGHTS_FILE: sniff.SAFETENSORS,
    hub.INDEX_FILE: sniff.SAFETENSORS,
    hub.KERAS_FILE: sniff.HDF5,
    hub.KERAS_INDEX_FILE: sniff.HDF5,
    hub.PYTORCH_FILE: sniff.PYTORCH,
}


def foreign(path: str, kind: str, flags: Flags = Flags(), given: str | None = None) -> Finding:
    """`given` is what the user passed, if that is not the file itself."""
    help = "convert the weights to a name-based TensorFlow checkpoint, or download the original one"
    if kind == sniff.LFS_POINTER:
        help = "fetch the real files with `git lfs pull`"
    elif sniff.is_archive(kind):
        help = "unpack it, and pass the prefix of the .index file inside"
    elif kind == sniff.WEB_PAGE:
        help = "download it again: this looks like a server's error page"
    elif kind in (sniff.TEXT, sniff.JSON):
        help = "pass the prefix of the checkpoint's .index file"
    elif os.path.basename(path) in _DOWNLOADS:
        help = _convert(os.path.dirname(path) or ".", given or path, flags)
    message = f"this is {kind}, not a TensorFlow checkpoint"
    return Finding("checkpoint-format", message, path=path, found=kind, help=help)


def saved_model_prefix(folder: str) -> str | None:
    """The checkpoint inside a SavedModel or Hub module. None for any other path."""
    is_one = {"saved_model.pb", "saved_model.pbtxt", "tfhub_module.pb"} & {*files.names_in(folder)}
    return os.path.join(folder, "variables", "variables") if is_one else None


def foreign_folder(folder: str, flags: Flags, given: str) -> Finding | None:
    names, inner = files.names_in(folder), saved_model_prefix(folder)
    if inner:
        return Finding(
            "checkpoint-format",
            "this is a Hub module or SavedModel, not a checkpoint",
            path=folder,
            found="a Hub module or SavedModel",
            help=f"download the model's original checkpoint; the prefix {quote(inner)} probably "
            "has other variable names",
        )
    name = next((name for name in _DOWNLOADS if name in names), None)
    return foreign(os.path.join(folder, name), _DOWNLOADS[name], flags, given) if name else None


def _convert(folder: str, given: str, flags: Flags) -> str:
    name = os.path.basename(files.absolute(folder).rstrip("/"))
    output = unused_path(f"{name}-tf")  # Here, since a download's cache is no place to write.
    advice = flags.advise(Change(INIT, given, os.path.join(output, hub.OUR_PREFIX)))
    help = f"run `guarded-bert convert {quote(folder)} {flag(OUTPUT.flag, output)}`, and {advice}"
    names = set(files.names_in(folder))
    lacking = [] if hub.CONFIG_FILE in names else [hub.CONFIG_FILE]
    if names.isdisjoint(hub.SAVES):
        lacking.append(hub.WEIGHTS_FILE)
    if names.isdisjoint((hub.VOCABULARY_FILE, hub.TOKENIZER_FILE)):
        lacking.append(hub.VOCABULARY_FILE)
    if lacking:
        return f"download the model's {listing(lacking)} into the same folder, {help}"
    return help
