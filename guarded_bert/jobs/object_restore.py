"""What can be said of an object-based checkpoint before anything is loaded."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from typing import Collection, Iterator, Mapping

from ..checkpoints.damage import DataCheck, checkpoint_errors
from ..checkpoints.format.checkpoint import OBJECT_GRAPH, Checkpoint
from ..checkpoints.format.object_graph import SavedObjects, read_objects
from ..checkpoints.format.state_file import current_prefix, prefixes_in, step_in_name
from ..checkpoints.latest import make_current
from ..checkpoints.load_report import Pair
from ..checkpoints.locate import open_checkpoint
from ..checkpoints.object_tree import ObjectTree
from ..families.config import DEPTH, BertConfig
from ..families.flags import INIT
from ..families.object_models import object_sizes
from ..findings import ERROR, Coverage, Finding, Flags, unchecked
from ..findings.advice import Change
from ..findings.text import listing, quote
from ..storage import files

_DAMAGE = ("checkpoint-truncated", "checkpoint-corrupt", "checkpoint-not-finite")


def open_prefix(path: str, flags: Flags) -> tuple[Checkpoint | None, list[Finding]]:
    """As tf.train.Checkpoint opens it: a folder with a state file will not do."""
    if not path or not files.is_folder(path) or files.exists(path + ".index"):
        checkpoint, findings = open_checkpoint(path, flags) if path else (None, [_empty()])
        return checkpoint, [add_recovery_help(finding, path) for finding in findings]
    checkpoint, findings = open_checkpoint(path, flags)
    if checkpoint is None:
        return None, findings
    message = "the path names a folder, but a restore takes a checkpoint's prefix"
    help = flags.advise(Change(INIT, path, checkpoint.prefix))
    help += ", or restore tf.train.latest_checkpoint(folder)"
    finding = Finding("checkpoint-path", message, path=path, expected=checkpoint.prefix, help=help)
    return None, [finding]


def _empty() -> Finding:
    help = "pass a checkpoint's prefix, or None to restore nothing"
    return Finding("checkpoint-path", "the checkpoint's path is empty", help=help)


def check_reading(
    checkpoint: Checkpoint, needed: Collection[str], weights: Collection[str]
) -> list[Finding]:
    """Damage to the tensors that a restore reads, of which `weights` must be finite."""
    if not files.exists(checkpoint.prefix + ".index"):
        return []  # It was read and then removed, as a temporary download is.
    findings = DataCheck(checkpoint, {OBJECT_GRAPH, *needed}, weights).findings()
    return [add_recovery_help(finding, checkpoint.prefix) for finding in findings]


def paired_variables(saved: SavedObjects, model: ObjectTree) -> list[Pair]:
    """The weights that a restore pairs or, if all of those fit, every variable."""
    paired = model.pairs(saved.tree)
    variables = model.variables([node for node in paired.values() if node in model.paths])
    # Types are left to TensorFlow, since some variables cast what they are given.
    pairs = {
        ours: Pair(variables[ours]._replace(dtype=tensor.dtype), tensor)
        for theirs, tensor in saved.tensors.items()
        for ours in [paired.get(theirs, -1)]
        if ours in variables
    }
    weights = [pair for node, pair in pairs.items() if node in model.weights]
    return list(pairs.values()) if all(pair.fits for pair in weights) else weights


def check_tensors(checkpoint: Checkpoint, saved: SavedObjects, model: ObjectTree) -> list[Finding]:
    """Damage to what a restore into this model reads, now or once the model is built."""
    paired = model.pairs(saved.tree)
    read = {paired[node]: tensor.name for node, tensor in saved.tensors.items() if node in paired}
    trained = {read.get(node, "") for node, weight in model.weights.items() if weight.trainable}
    return check_reading(checkpoint, [*read.values(), *_awaited(saved, model, paired)], trained)


def _awaited(saved: SavedObjects, model: ObjectTree, paired: Mapping[int, int]) -> list[str]:
    """Tensors that will be read once a layer or an optimizer builds its variables."""
    nodes = [slot for slot, owners in saved.slots.items() if all(n in paired for n in owners)]
    built = {(), *(scope for weight in model.weights for scope in model.scopes(weight))}
    for theirs, ours in paired.items():
        if model.paths.get(ours, ()) not in built:
            nodes += saved.tree.nodes[theirs].children.values()
    return [saved.tensors[node].name for node in nodes if node in saved.tensors]


def add_recovery_help(finding: Finding, prefix: str) -> Finding:
    """Damage to the checkpoint that a folder resumes from, with the newest intact one as help."""
    folder, step = os.path.dirname(prefix), step_in_name(prefix)
    is_gone = finding.rule == "checkpoint-path" and finding.path == prefix + ".index"
    if finding.severity != ERROR or step is None or not (is_gone or finding.rule in _DAMAGE):
        return finding
    stem = re.sub(r"\d+$", "", prefix)
    earlier = (p for p in prefixes_in(folder) if p.startswith(stem) and p != prefix)
    intact = next((other for other in earlier if not checkpoint_errors(other)), None)
    if intact is None:
        return finding
    help = f"the newest intact checkpoint is {quote(intact)}"
    if files.absolute(current_prefix(folder or ".") or "") == files.absolute(prefix):
        help += f"; to resume from it, {make_current(intact)}"
    return dataclasses.replace(finding, help=help)


def sizes_of(saved: SavedObjects) -> dict[str, int]:
    return object_sizes((saved.own_names[n], saved.tensors[n].shape) for n in saved.tree.weights)


def check_for_tensorflow_2(
    path: str, config: BertConfig | None
) -> tuple[list[Finding], Coverage] | None:
    """`check` for an object-based checkpoint. None if the path is not one."""
    checkpoint = open_checkpoint(path)[0]
    if checkpoint is None or OBJECT_GRAPH not in checkpoint.tensors:
        return None
    data = DataCheck(checkpoint, thorough=True)
    findings = [add_recovery_help(finding, checkpoint.prefix) for finding in data.findings()]
    if config and all(finding.severity != ERROR for finding in findings):
        findings += _against_config(checkpoint, config)
    return findings, data.coverage


def _against_config(checkpoint: Checkpoint, config: BertConfig) -> Iterator[Finding]:
    """Without the script, its objects are unknown, but the sizes can be compared."""
    saved = read_objects(checkpoint)
    sizes = sizes_of(saved) if saved else {}
    if not sizes:
        why = "its variables do not have the names of a BERT that the guard knows"
        yield unchecked("the fit of the checkpoint to the config", why, checkpoint.prefix)
    differing = {key: size for key, size in sizes.items() if getattr(config, key) != size}
    if differing:
        finding = Finding(
            "variable-mismatch",
            "the config does not fit the checkpoint: "
            + listing(
                f"{k} is {getattr(config, k)} here and {n} there" for k, n in differing.items()
            ),
            path=checkpoint.prefix,
            help=f"use the config that came with the checkpoint, which has {json.dumps(differing)}",
        )
        only_depth = list(differing) == [DEPTH]
        yield finding.softened("the layers that both have will load") if only_depth else finding
