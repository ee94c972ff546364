"""How to load what is missing. This is all that differs between the ways of loading."""

from __future__ import annotations

import collections
import json
import os
import sys
from typing import Sequence

from ..families.config import CONFIG_FILE, DEPTH
from ..families.flags import CONFIG, LAYER_COUNT
from ..families.model_garden import convert_for_model_garden
from ..families.variables import Variable, encoder_part
from ..findings import Flags
from ..findings.advice import Change
from ..findings.text import listing, nearest, plural
from ..records.repair.suggestion import unused_path
from ..storage import files
from . import blocks
from .format.checkpoint import OBJECT_GRAPH
from .load_report import BY_NAME, BY_OBJECT, KERAS_FILE, LoadReport


def is_name_based(load: LoadReport) -> bool:
    """Whether objects are restored from a checkpoint that a Saver wrote."""
    tensors = load.checkpoint.tensors if load.checkpoint else [OBJECT_GRAPH]
    return load.style == BY_OBJECT and OBJECT_GRAPH not in tensors


def matching(load: LoadReport, missing: Sequence[Variable]) -> str | None:
    """Help that loads most of the missing variables from the same file, if there is any."""
    if load.style == BY_OBJECT:
        return load.find_match(missing)
    unexpected = load.unexpected
    if load.style == KERAS_FILE:
        ours = collections.Counter(v.shape for v in missing if len(v.shape or ()) > 1)
        fitting = ours & collections.Counter(tensor.shape for tensor in unexpected.values())
        if fitting != ours or sum(ours.values()) < 2:  # A lone matrix may be a renamed head.
            return None
        return (
            "the file has weights of these shapes: give the layers the names that "
            "`guarded-bert inspect` shows for it, or load it without by_name"
        )
    alike = [(t, v.name) for v in missing for t in unexpected if unexpected[t].shape == v.shape]
    for (theirs, ours_scope), count in blocks.scope_changes(alike).most_common(1):
        if 2 * count > len(missing) and theirs != ours_scope:
            mapping = json.dumps({theirs or "/": ours_scope or "/"})
            return f"the scopes differ: the assignment map {mapping} matches {count} of them"
    return None


def how_to_load(
    load: LoadReport, missing: Sequence[Variable], loaded: blocks.Shapes, flags: Flags
) -> str:
    shapes, unexpected = {v.name: v.shape for v in missing}, load.unexpected
    if is_name_based(load):
        if "official.nlp" in sys.modules:
            return convert_for_model_garden(
                load.path, _config_for(load.path, flags), unused_path("converted")
            )
        return (
            "use an object-based checkpoint of this model, or assign each variable from "
            "tf.train.load_checkpoint(path).get_tensor(name)"
        )
    if not shapes.keys().isdisjoint(unexpected) and load.style == BY_NAME:
        return "the checkpoint has these names; add them to the assignment map"
    if not shapes.keys().isdisjoint(unexpected) and load.style == BY_OBJECT:
        return "build the model before the restore, by calling it once: these were built after it"
    match = matching(load, missing)
    if match:
        return match
    allow = load.options.allow_missing
    otherwise = f", or name what should be newly initialised in {allow}" if allow else ""
    new = blocks.repeated_blocks(shapes, loaded)
    if new and not any(name.startswith(tuple(new)) for name in loaded):
        depth = blocks.depth(next(iter(new)), loaded)
        advice = set_depth(missing[0].name, depth + len(new), depth, flags)
        return f"the checkpoint has {plural(depth, 'such layer')}: {advice}{otherwise}"
    return _other_names(load, missing[0]) or f"use a checkpoint of this model{otherwise}"


def _config_for(prefix: str, flags: Flags) -> str:
    """Returns the config that the flags name or that lies beside the checkpoint, or else ""."""
    given = (flags.values or {}).get(flags.usual(CONFIG) or "")
    if given:
        return str(given)
    folder = os.path.dirname(prefix)
    return os.path.join(folder, CONFIG_FILE) if CONFIG_FILE in files.names_in(folder) else ""


def _other_names(load: LoadReport, first: Variable) -> str | None:
    if not load.weights:
        return "the checkpoint holds no weights: build the model before it is saved"
    if load.style == BY_OBJECT:
        roots = listing(dict.fromkeys(name.partition("/")[0] for name in load.weights))
        return (
            "use a checkpoint of this model: a restore pairs objects by attribute name, and this "
            f"one starts with {roots}"
        )
    if load.style == KERAS_FILE:
        return "use weights of this model; `guarded-bert inspect` shows the file's names and sizes"
    alike = [name for name, tensor in load.unexpected.items() if tensor.shape == first.shape]
    guess = nearest(first.name, alike[:2000], 0.75)
    return guess and f"the names differ: probably map {guess} to {first.name}, and so on"


def set_depth(example: str, old: int, new: int, flags: Flags) -> str:
    if encoder_part(example):
        return f'set "{DEPTH}": {new}'
    setting = LAYER_COUNT._replace(flag="")
    return "probably " * bool(flags.holding(setting, old)) + flags.advise(Change(setting, old, new))
