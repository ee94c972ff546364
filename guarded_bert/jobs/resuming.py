"""A checkpoint that a session restores whole, against the model and its initial checkpoints."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from ..checkpoints.format.checkpoint import Checkpoint
from ..checkpoints.shape_mismatch import Pair, describe_keys, describe_misfits, differing_keys
from ..checkpoints.sources import Source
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
    misfits = [pair for pair in pairs if not pair.fits]
    if not absent and not misfits:
        return None
    trained = {variable.name for variable in variables if variable.trainable}
    lacking = [name for name in absent if name in trained]
    place, help, notes = "the checkpoint to restore", "restore a checkpoint of this model", []
    if folder:
        name = flags.name(OUTPUT, folder)
        place, help = f"the checkpoint in {name}", use_another_folder(folder, flags)
        notes.append(f"{name} is the cause: a checkpoint there wins over any initial checkpoint")
    if misfits or lacking:
        keys = differing_keys(pairs)
        message = f"{place} is of another model" + (f": {describe_keys(keys)}" if keys else "")
        notes += describe_misfits(misfits, 2)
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
        name=misfits[0].variable.name if misfits else (lacking or absent)[0],
        count=len(absent) + len(misfits),
        notes=tuple(notes),
        help=help,
    )


def notes_on_resuming(
    sources: Sequence[Source], restored: Checkpoint, step: int | None
) -> Iterator[Finding]:
    for source in _others(sources, restored):
        message = f"resuming from step {step}, so {source.prefix} is not read"
        yield Finding("init-checkpoint-ignored", message, NOTE, path=restored.prefix)


def leftovers(
    sources: Sequence[Source], restored: Checkpoint, folder: str, flags: Flags
) -> Iterator[Finding]:
    """For a checkpoint of step 0 in the job's own folder."""
    for source in _others(sources, restored):
        differing = _differing(source, restored)
        if differing:
            yield Finding(
                "init-checkpoint-ignored",
                f"a leftover step-0 checkpoint in {flags.name(OUTPUT, folder)} wins over "
                f"{flags.name(INIT, source.prefix)}",
                path=restored.prefix,
                name=differing[0],
                expected=source.prefix,
                found=restored.prefix,
                count=len(differing),
                notes=(
                    f"{len(differing)} of {plural(len(source.loads), 'weight')} there differ "
                    f"from those of {source.prefix}",
                    "a run that crashes leaves such a checkpoint, and it is restored even if the "
                    "log says that the initial one is",
                ),
                help=use_another_folder(folder, flags),
            )


def _others(sources: Sequence[Source], restored: Checkpoint) -> list[Source]:
    return [s for s in sources if files.absolute(s.prefix) != files.absolute(restored.prefix)]


def _differing(source: Source, restored: Checkpoint) -> list[str]:
    """The loaded variables whose saved checksum is not their init tensor's."""
    tensors = source.checkpoint.tensors if source.checkpoint else {}
    differing = []
    for name, tensor in source.loads.items():
        ours, theirs = restored.tensors.get(name), tensors.get(tensor)
        if not (ours and theirs):
            continue
        # Checksums say nothing across a grown vocabulary or another partitioning.
        comparable = [p.size for p in ours.pieces] == [p.size for p in theirs.pieces]
        if comparable and [p.crc for p in ours.pieces] != [p.crc for p in theirs.pieces]:
            differing.append(name)
    return differing
