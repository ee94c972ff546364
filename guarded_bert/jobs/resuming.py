"""A checkpoint that a session restores whole, against the model and its initial checkpoints."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from ..checkpoints.format.checkpoint import Checkpoint
from ..checkpoints.load_report import LoadReport, Pair
from ..checkpoints.shape_mismatch import describe_keys, describe_mismatched, differing_keys
from ..families.flags import INIT, OUTPUT
from ..families.variables import Variable
from ..findings import NOTE, Finding, Flags
from ..findings.text import flag, fold_names, listing, plural
from ..storage import files
from .output_dir import use_another_folder


def is_in(folder: str | None, prefix: str) -> bool:
    home = files.absolute(os.path.dirname(prefix))
    return bool(folder) and home == files.absolute(folder or "").rstrip("/")


def mismatch(
    checkpoint: Checkpoint,
    saved: Sequence[Variable],
    variables: Sequence[Variable],
    folder: str | None,
    flags: Flags,
) -> Finding | None:
    """`saved` is what the restore reads. `folder` is the job's own, if the checkpoint is there."""
    absent = [variable.name for variable in saved if variable.name not in checkpoint.tensors]
    pairs = [Pair(v, checkpoint.tensors[v.name]) for v in saved if v.name in checkpoint.tensors]
    mismatched = [pair for pair in pairs if not pair.fits]
    if not absent and not mismatched:
        return None
    trained = {variable.name for variable in variables if variable.trainable}
    lacking = [name for name in absent if name in trained]
    place, help, notes = "the checkpoint to restore", "restore a checkpoint of this model", []
    if folder:
        name = flags.name(OUTPUT, folder)
        place, help = f"the checkpoint in {name}", use_another_folder(folder, flags)
        notes.append(f"{name} is the cause: a checkpoint there wins over any initial checkpoint")
    if mismatched or lacking:
        keys = differing_keys(pairs)
        message = f"{place} is of another model" + (f": {describe_keys(keys)}" if keys else "")
        notes += describe_mismatched(mismatched, 2)
        notes += [f"it lacks {listing(fold_names(lacking, trained))}"] if lacking else []
    else:
        message = f"{place} has weights, but not the optimizer's slots or the step to resume with"
        notes.append(f"it lacks {plural(len(absent), 'variable')}, such as {absent[0]}")
        init = flags.usual(INIT) if help.startswith("pass") else None
        otherwise = "; these weights can serve as the initial checkpoint"
        help += f" {flag(init, checkpoint.prefix)}" if init else otherwise
    return Finding(
        "resume-mismatch",
        message,
        path=checkpoint.prefix,
        name=mismatched[0].variable.name if mismatched else (lacking or absent)[0],
        count=len(absent) + len(mismatched),
        notes=tuple(notes),
        help=help,
    )


def notes_on_resuming(
    loads: Sequence[LoadReport], restored: Checkpoint, step: int | None
) -> Iterator[Finding]:
    for load in _others(loads, restored):
        message = f"resuming from step {step}, so {load.path} is not read"
        yield Finding("init-checkpoint-ignored", message, NOTE, path=restored.prefix)


def leftovers(
    loads: Sequence[LoadReport], restored: Checkpoint, folder: str, flags: Flags
) -> Iterator[Finding]:
    """For a checkpoint of step 0 in the job's own folder."""
    for load in _others(loads, restored):
        differing = _differing(load, restored)
        if differing:
            yield Finding(
                "init-checkpoint-ignored",
                f"a leftover step-0 checkpoint in {flags.name(OUTPUT, folder)} wins over "
                f"{flags.name(INIT, load.path)}",
                path=restored.prefix,
                name=differing[0],
                expected=load.path,
                found=restored.prefix,
                count=len(differing),
                notes=(
                    f"{len(differing)} of {plural(len(load.loaded), 'weight')} there differ "
                    f"from those of {load.path}",
                    "a run that crashes leaves such a checkpoint, and it is restored even if the "
                    "log says that the initial one is",
                ),
                help=use_another_folder(folder, flags),
            )


def _others(loads: Sequence[LoadReport], restored: Checkpoint) -> list[LoadReport]:
    return [s for s in loads if files.absolute(s.path) != files.absolute(restored.prefix)]


def _differing(load: LoadReport, restored: Checkpoint) -> list[str]:
    """The loaded variables whose saved checksum is not their init tensor's."""
    tensors = load.checkpoint.tensors if load.checkpoint else {}
    differing = []
    for name, tensor in load.loaded.items():
        ours, theirs = restored.tensors.get(name), tensors.get(tensor)
        if not (ours and theirs):
            continue
        # Checksums say nothing across a grown vocabulary or another partitioning.
        comparable = [p.size for p in ours.pieces] == [p.size for p in theirs.pieces]
        if comparable and [p.crc for p in ours.pieces] != [p.crc for p in theirs.pieces]:
            differing.append(name)
    return differing
