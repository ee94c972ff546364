"""The folders that a job looks for checkpoints in, resumes from and saves to."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from ..checkpoints.format.state_file import prefixes_in
from ..checkpoints.latest import make_current
from ..checkpoints.load_report import LoadReport, folded, missing
from ..checkpoints.shape_mismatch import describe_mismatched
from ..families.flags import INIT, OUTPUT
from ..families.variables import Variable
from ..findings import ERROR, WARNING, Finding, Flags
from ..findings.advice import Change
from ..findings.text import fold_names, listing, quote
from ..jobs.output_dir import use_another_folder
from ..storage import files


def _key(folder: str) -> str:
    return files.absolute(folder or ".").rstrip("/")


class CheckpointFolders:
    def __init__(self) -> None:
        self._outputs: set[str] = set()  # That the job saves to, or is set up to.
        self._empty: dict[str, Sequence[str]] = {}  # By folder, the checkpoints that were missed.
        self._doubted: list[str] = []  # Empty ones, until it is clear where the job saves.
        # A restore that no step has followed yet, and what it showed to be of another model.
        self._idle: tuple[str, Finding | None] | None = None
        self._has_resumed = False

    def on_output(self, folder: str) -> None:
        self._outputs.add(_key(folder))

    def on_save(self, folder: str) -> None:
        self.on_output(folder)
        self._has_resumed |= bool(
            self._idle and _key(os.path.dirname(self._idle[0])) == _key(folder)
        )

    def on_resume(self, path: str, other_model: Finding | None, *, is_certain: bool) -> None:
        self._idle, self._has_resumed = (path, other_model), is_certain

    def on_step(self) -> None:
        self._idle = None

    def is_output(self, folder: str) -> bool:
        """Also for a folder above one, such as an experiment's."""
        return any(f"{output}/".startswith(f"{_key(folder)}/") for output in self._outputs)

    def on_nothing_found(self, folder: str) -> None:
        """TensorFlow has found no latest checkpoint there."""
        self._empty[folder] = prefixes_in(folder)

    def before_first_step(
        self, is_random: bool, flags: Flags, own: str | None
    ) -> Iterator[Finding]:
        """`own` is a session's folder, which the checks of its weights look at themselves."""
        empty, self._empty = self._empty, {}
        for folder, prefixes in empty.items() if is_random else ():
            if own and _key(folder) == _key(own):
                continue
            if prefixes:
                yield _overlooked(folder, prefixes, flags)
            else:
                self._doubted.append(folder)
        yield from self.unexplained(flags) if self._outputs else ()

    def unexplained(self, flags: Flags) -> Iterator[Finding]:
        """The empty folders that are not the job's own, once it is known where it saves."""
        doubted, self._doubted = self._doubted, []
        for folder in (folder for folder in doubted if not self.is_output(folder)):
            yield Finding(
                "weights-not-loaded",
                "the script found no checkpoint in this folder, so the whole model starts random",
                WARNING,
                path=folder,
                notes=(
                    "the job does not save there, so this is not a first run in its own folder",
                ),
                help=f"point {flags.name(INIT, folder)} at a checkpoint, or leave it out to train "
                "from scratch",
            )

    def at_end(self, flags: Flags) -> Iterator[Finding]:
        yield from self.unexplained(flags)
        if self._idle and self._has_resumed:
            path, other_model = self._idle
            folder = os.path.dirname(path)
            again = f"to start over, {use_another_folder(folder, flags)}"
            yield Finding(
                "nothing-to-train",
                f"the job resumed from {flags.name(OUTPUT, folder)}, and took no step",
                path=path,
                notes=(other_model.message if other_model else "",),
                help=other_model.help if other_model else f"ask for more steps; or, {again}",
            )


def resume_mismatch(
    load: LoadReport, variables: Sequence[Variable], flags: Flags, severity: str = ERROR
) -> Finding | None:
    """For a restore from the job's own folder. A model that has only gained a part is the same."""
    new, folder = missing(variables, [load]), os.path.dirname(load.path)
    unexpected = load.unexpected
    if not (load.mismatched or (new and unexpected)):
        return None
    notes = describe_mismatched(load.mismatched, 2) or [
        f"it lacks {folded(new, variables)}",
        f"it has {listing(fold_names(unexpected, load.weights))}, which this model does not",
    ]
    return Finding(
        "resume-mismatch",
        f"the checkpoint in {flags.name(OUTPUT, folder)} is of another model",
        severity,
        path=load.path,
        count=len(load.mismatched) or len(new),
        notes=(*notes, "the job resumes from the folder that it saves to, whatever else it loads"),
        help=f"train into a new folder: {use_another_folder(folder, flags)}",
    )


def _overlooked(folder: str, prefixes: Sequence[str], flags: Flags) -> Finding:
    return Finding(
        "checkpoint-path",
        "TensorFlow finds no checkpoint in this folder, so the whole model starts random",
        path=folder,
        expected=prefixes[0],
        count=len(prefixes),
        notes=(
            f"it holds {listing(quote(os.path.basename(prefix)) for prefix in prefixes)}, but no "
            "`checkpoint` state file names one of them",
        ),
        help=f"{make_current(prefixes[0])}; or {flags.advise(Change(INIT, folder, prefixes[0]))}",
    )
