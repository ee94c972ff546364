"""Where a session's weights will really come from, and whether that is what the user meant."""

from __future__ import annotations

import dataclasses
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence

from ..checkpoints.check_load import check_load
from ..checkpoints.damage import DataCheck
from ..checkpoints.format.checkpoint import OBJECT_GRAPH, Checkpoint
from ..checkpoints.format.state_file import step_in_name
from ..checkpoints.format.tensor_bytes import is_all_zeros
from ..checkpoints.latest import Latest, latest_checkpoint, make_current
from ..checkpoints.load_report import TRAINER_OPTIONS, LoadOptions, LoadReport, missing
from ..checkpoints.locate import open_checkpoint
from ..families.flags import OUTPUT
from ..families.variables import Variable, is_slot
from ..findings import ERROR, NOTE, Coverage, Finding, Flags, attempt
from ..findings.text import listing, quote
from ..records.expectation import EVALUATE, PREDICT
from ..storage import files
from . import resuming
from .output_dir import newest_intact, use_another_folder
from .untrained import check_trained


class FirstWeights(NamedTuple):
    """All that decides a session's first weights."""

    variables: Sequence[Variable]  # Empty if the model is not known.
    loads: Sequence[LoadReport] = ()
    allow_missing: Collection[str] = ()
    mode: str | None = None
    output_dir: str | None = None
    restore: str | None = None  # A checkpoint that the session was given.
    resumes: bool = True  # Whether it restores output_dir's latest, if it was given none.
    deliberate: bool = False  # The script asked for `restore` itself, whatever its step.
    saved: Sequence[Variable] | None = None  # What a restore reads, if that is known.
    incomplete: bool = False  # More may load before the first step.
    thorough: bool = False
    flags: Flags = Flags()
    options: LoadOptions = LoadOptions()


class StartingWeights(NamedTuple):
    findings: Sequence[Finding]
    coverage: Coverage
    origin: str  # One line on where the weights come from.
    restored: str | None  # The checkpoint that the session will restore.


def judge(first: FirstWeights) -> StartingWeights:
    latest = Latest()
    if first.output_dir and not first.restore:
        latest = latest_checkpoint(first.output_dir, first.flags)
    prefix = first.restore or (latest.prefix if first.resumes else None)
    checks = _Checks(first)
    if prefix:
        findings = attempt("the checkpoint to restore", lambda: checks.restoring(prefix))
    else:
        findings = attempt("the first weights", lambda: checks.initialising(latest.problem))
    return StartingWeights(findings, checks.coverage, checks.origin, prefix)


class _Checks:
    def __init__(self, first: FirstWeights) -> None:
        self._first = first
        self.coverage = Coverage()
        self.origin = "the weights start from their initializers"

    def initialising(self, overlooked: Finding | None) -> Iterator[Finding]:
        """`overlooked` says why TensorFlow finds no checkpoint in output_dir."""
        first, untrained = self._first, []
        if first.loads:
            self.origin = f"the weights come from {listing(s.path for s in first.loads)}"
        for load in first.loads:
            if load.checkpoint:
                yield from self._data(load.checkpoint, None if first.saved is None else load.loaded)
        if first.variables and not first.incomplete:
            yield from check_load(first.variables, first.loads, first.allow_missing, first.flags)
        if not first.incomplete:
            untrained = self._untrained(missing(first.variables, first.loads), None)
        for finding in untrained:
            yield finding.following("weights-not-loaded", "checkpoint-format", "checkpoint-path")
        is_read = {files.absolute(load.path) for load in first.loads}
        if overlooked and files.absolute(overlooked.expected or "") not in is_read:
            if first.mode not in (EVALUATE, PREDICT):
                yield overlooked
            elif overlooked.severity == ERROR:
                yield overlooked if untrained else overlooked.softened("nothing is restored")

    def restoring(self, prefix: str) -> Iterator[Finding]:
        first = self._first
        self.origin = f"the weights come from {prefix}"
        checkpoint, problems = open_checkpoint(prefix, first.flags)
        folder = (
            first.output_dir
            if resuming.is_in(first.output_dir, prefix) or not first.restore
            else None
        )
        if checkpoint is None:
            yield from (self._add_recovery_help(problem, folder) for problem in problems)
            return
        step = checkpoint.step()
        step = step_in_name(prefix) if step is None else step
        self.origin += "" if step is None else f", at step {step}"
        # An object-based checkpoint is matched by another route than names.
        saved = None if OBJECT_GRAPH in checkpoint.tensors else first.saved
        mismatch = resuming.mismatch(checkpoint, saved or (), first.variables, folder, first.flags)
        if mismatch:
            yield mismatch
            return
        read = {variable.name: variable.name for variable in saved} if saved else None
        yield from (self._add_recovery_help(each, folder) for each in self._data(checkpoint, read))
        if step != 0:
            if first.mode not in (EVALUATE, PREDICT):
                yield from resuming.notes_on_resuming(first.loads, checkpoint, step)
            return
        if folder and not first.deliberate:
            yield from resuming.leftovers(first.loads, checkpoint, folder, first.flags)
        fresh = missing(first.variables, first.loads)
        vectors = (checkpoint.tensors.get(v.name) for v in fresh if v.name.endswith("bias"))
        # Converted weights may be saved at step 0 too, but their biases are not all zero.
        if step_in_name(prefix) == 0 and all(is_all_zeros(bias) for bias in vectors if bias):
            for finding in self._untrained(fresh, prefix):
                if first.deliberate or first.incomplete:
                    finding = dataclasses.replace(finding, severity=NOTE, help=None)
                yield finding.following("init-checkpoint-ignored")

    def _data(self, checkpoint: Checkpoint, read: Mapping[str, str] | None) -> list[Finding]:
        """`read` has the tensor of each variable that is loaded, or is None for all."""
        variables, weights = self._first.variables, None
        if read is not None and variables:
            trained = {variable.name for variable in variables if variable.trainable}
            counters = {t for name, t in read.items() if not (name in trained or is_slot(name))}
            weights = set(checkpoint.tensors) - counters
        needed = None if read is None else set(read.values())
        check = DataCheck(checkpoint, needed, weights, self._first.thorough)
        findings = check.findings()
        self.coverage += check.coverage
        return findings

    def _untrained(self, fresh: Sequence[Variable], restored: str | None) -> list[Finding]:
        first = self._first
        if first.mode not in (EVALUATE, PREDICT):
            return []
        arguments = (first.variables, first.loads, first.output_dir, first.flags)
        return list(check_trained(first.mode, fresh, restored, *arguments))

    def _add_recovery_help(self, finding: Finding, folder: str | None) -> Finding:
        if finding.severity != ERROR or not folder:
            return finding
        first, intact = self._first, newest_intact(folder)
        elsewhere = use_another_folder(folder, first.flags)
        help = f"no checkpoint there is intact; to start over, {elsewhere}"
        if intact:
            help = f"the newest intact checkpoint is {quote(intact)}: {make_current(intact)}"
            help += ", or pass --guard_resume_from_intact" * (first.options == TRAINER_OPTIONS)
        note = f"this is the checkpoint in {first.flags.name(OUTPUT, folder)} that the job restores"
        return dataclasses.replace(finding.noting(note), help=help)
