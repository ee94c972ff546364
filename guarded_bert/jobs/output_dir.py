"""output_dir as a place: whether it can take a checkpoint, and which ones it holds."""

from __future__ import annotations

import os
from typing import Iterable, Iterator

from ..checkpoints.damage import DataCheck
from ..checkpoints.format.checkpoint import Checkpoint
from ..checkpoints.format.state_file import current_prefix, prefixes_in, state_path
from ..checkpoints.latest import hiding_folder, is_misread_as_pattern, latest_checkpoint
from ..checkpoints.locate import open_checkpoint
from ..families.flags import OUTPUT, STEPS
from ..findings import ERROR, WARNING, Finding
from ..findings.advice import Change, Flags
from ..findings.text import byte_size, quote
from ..records.repair.suggestion import unused_path
from ..storage import files
from ..storage.path_typos import typo_in, typo_in_new

_NOT_READ = ("unreadable-file", "unchecked")


def use_another_folder(folder: str, flags: Flags = Flags()) -> str:
    return flags.advise(Change(OUTPUT, folder, unused_path(folder.rstrip("/") or "output")))


def check_writable(folder: str, checkpoint_bytes: int, flags: Flags = Flags()) -> Iterator[Finding]:
    """Leaves no trace. Remote folders are not probed."""
    import shutil
    import tempfile

    is_hiding = is_misread_as_pattern(folder) and not prefixes_in(folder)
    if is_hiding:
        yield hiding_folder(folder, flags)
    local = files.on_this_machine(folder)
    if local is None:
        return
    name, existing = flags.name(OUTPUT, folder), os.path.abspath(local)
    if os.path.isdir(state_path(local)) and not os.path.islink(state_path(local)):
        message = f"{name} holds a folder where TensorFlow writes its state file at each save"
        help = f"rename that folder, or {use_another_folder(folder, flags)}"
        yield Finding("output-not-writable", message, path=state_path(folder), help=help)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    try:
        # Only a real write tells: os.access says yes to root, and to a full quota.
        with tempfile.TemporaryFile(dir=existing) as probe:
            probe.write(b"probe")
        space = shutil.disk_usage(existing)
    except OSError as error:
        yield Finding(
            "output-not-writable",
            f"{name} cannot be written: {files.reason(error)}",
            path=folder,
            notes=(f"nothing can be created in {quote(existing)}", typo_in_new(folder)),
            help=f"point {name} at a folder that you can write to",
        )
        return
    typo = typo_in_new(os.path.relpath(local, existing))
    if typo and not is_hiding:
        found = typo_in(folder)
        meant = None if found.is_guess else found.meant  # That one is another run's.
        yield Finding(
            "checkpoint-path",
            f"{name} is probably mistyped, and the job would create {quote(folder)}",
            severity=WARNING,
            path=folder,
            notes=(typo,),
            help=flags.advise(Change(OUTPUT, folder, meant)) if meant else "type the path again",
        )
    if space.total and space.free < checkpoint_bytes:  # Some mounts report no sizes at all.
        yield Finding(
            "output-not-writable",
            f"one checkpoint needs {byte_size(checkpoint_bytes)}, "
            f"but {name} has {byte_size(space.free)} free",
            path=folder,
            expected=checkpoint_bytes,
            found=space.free,
            notes=("a job keeps five checkpoints by default, and a sixth while it saves",),
            help=f"free some space, or move {name} to a larger disk",
        )


def check_steps_left(folder: str, last_step: int, flags: Flags = Flags()) -> Iterator[Finding]:
    checkpoint = open_checkpoint(folder)[0] if current_prefix(folder) else None
    step = checkpoint.step() if checkpoint else None
    if checkpoint and step is not None and step >= last_step:
        yield Finding(
            "nothing-to-train",
            f"{flags.name(OUTPUT, folder)} is already at step {step}, "
            f"and training ends at step {last_step}",
            path=checkpoint.prefix,
            expected=last_step,
            found=step,
            notes=("the number of steps is where to stop, not how many more to take",),
            help=f"to train on, raise {flags.name(STEPS, last_step)} above {step}; "
            f"to start over, {use_another_folder(folder, flags)}",
        )


def newest_intact(folder: str) -> str | None:
    """The checkpoint with the highest step whose every tensor verifies.

    None if a later one could not be read, since that one may be intact.
    """
    for prefix in prefixes_in(folder):
        checkpoint, findings = _verify(prefix)
        if _is_damage(findings):
            continue
        if checkpoint is None or any(finding.rule in _NOT_READ for finding in findings):
            return None
        if checkpoint.step() is not None:
            return prefix
    return None


def intact_fallback(folder: str) -> str | None:
    """What to resume from instead, if the folder's state file or its checkpoint is damaged."""
    latest = latest_checkpoint(folder)
    findings = _verify(latest.prefix)[1] if latest.prefix else filter(None, [latest.problem])
    return newest_intact(folder) if _is_damage(findings) else None


def _verify(prefix: str) -> tuple[Checkpoint | None, list[Finding]]:
    checkpoint, findings = open_checkpoint(prefix)
    return checkpoint, DataCheck(checkpoint).findings() if checkpoint else findings


def _is_damage(findings: Iterable[Finding]) -> bool:
    return any(f.severity == ERROR and f.rule not in _NOT_READ for f in findings)
