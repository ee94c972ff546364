"""Where a session's weights will really come from, and whether that is what the user meant."""

from __future__ import annotations

import dataclasses
import os
from typing import Collection, Iterator, Sequence

from ..families.variables import Variable, encoder_part, is_slot
from ..findings import ERROR, NOTE, WARNING, Coverage, Finding, unchecked
from ..findings.text import flag, fold_names, listing, plural, quote
from ..records.expectation import EVALUATE, PREDICT, TRAIN
from ..storage import files
from ..weights import verdict
from ..weights.damage import DataCheck
from ..weights.fit import Pair, describe_keys, describe_misfits, differing_keys
from ..weights.format.checkpoint import OBJECT_GRAPH, Checkpoint
from ..weights.format.state_file import current_prefix, prefixes_in, state_path, step_in_name
from ..weights.format.tensor_bytes import is_all_zeros
from ..weights.locate import open_checkpoint
from ..weights.verdict import Source
from .output_dir import another_folder, newest_intact


@dataclasses.dataclass
class Start:
    """All that decides a session's first weights. Call `findings` once; it sets the last fields."""

    variables: Sequence[Variable]  # Empty if the model is not known.
    sources: Sequence[Source] = ()
    allow_missing: Collection[str] = ()
    mode: str | None = None
    output_dir: str | None = None
    restore: str | None = None  # By default, output_dir's current checkpoint.
    saved: Sequence[Variable] | None = None  # What a restore reads, if that is known.
    own_loader: str | None = None  # Something else that may load weights, unseen.
    thorough: bool = False
    coverage: Coverage = dataclasses.field(default_factory=Coverage)
    origin: str = "the weights start from their initializers"
    restored: str | None = None  # The checkpoint that the session will restore.

    def findings(self) -> list[Finding]:
        prefix = self.restore or (current_prefix(self.output_dir) if self.output_dir else None)
        self.restored = prefix
        return list(self._restored(prefix) if prefix else self._initialised())

    def _data(self, checkpoint: Checkpoint, read: dict[str, str] | None) -> list[Finding]:
        """`read` has the tensor of each variable that is loaded, or is None for all."""
        check = DataCheck(checkpoint, read and set(read.values()), thorough=self.thorough)
        if read is not None and self.variables:
            trained = {variable.name for variable in self.variables if variable.trainable}
            counters = {
                tensor for name, tensor in read.items() if not (name in trained or is_slot(name))
            }
            check.weights = set(checkpoint.tensors) - counters
        findings = check.findings()
        self.coverage += check.coverage
        return findings

    def _initialised(self) -> Iterator[Finding]:
        if self.sources:
            self.origin = f"the weights come from {listing(s.prefix for s in self.sources)}"
        for source in self.sources:
            if source.checkpoint:
                yield from self._data(
                    source.checkpoint, source.loads if self.saved is not None else None
                )
        loading = []
        if self.variables and not self.own_loader:
            loading = list(verdict.check_loaded(self.variables, self.sources, self.allow_missing))
        yield from loading
        if all(finding.severity != ERROR for finding in loading):
            yield from self._untrained(verdict.unloaded(self.variables, self.sources), None)
        yield from self._overlooked()

    def _restored(self, prefix: str) -> Iterator[Finding]:
        self.origin = f"the weights come from {prefix}"
        checkpoint, problems = open_checkpoint(self.restore or self.output_dir or prefix)
        if checkpoint is None:
            yield from map(self._with_way_back, problems)
            return
        step = checkpoint.step()
        step = step_in_name(prefix) if step is None else step
        self.origin += "" if step is None else f", at step {step}"
        # An object-based checkpoint is matched by another route than names.
        saved = None if OBJECT_GRAPH in checkpoint.tensors else self.saved
        mismatch = self._mismatch(checkpoint, saved or ())
        if mismatch:
            yield mismatch
            return
        read = {variable.name: variable.name for variable in saved} if saved else None
        yield from map(self._with_way_back, self._data(checkpoint, read))
        overriding = list(self._overrides(checkpoint, step))
        yield from overriding
        if step == 0 and all(finding.severity != ERROR for finding in overriding):
            fresh = verdict.unloaded(self.variables, self.sources)
            biases = [checkpoint.tensors.get(v.name) for v in fresh if v.name.endswith("bias")]
            # Converted weights may be saved at step 0 too, but their biases are not all zero.
            if step_in_name(prefix) == 0 and all(is_all_zeros(bias) for bias in biases if bias):
                yield from self._untrained(fresh, checkpoint.prefix)

    def _in_output_dir(self, prefix: str) -> bool:
        folder = files.absolute(self.output_dir or "").rstrip("/")
        return bool(self.output_dir) and files.absolute(os.path.dirname(prefix)) == folder

    def _with_way_back(self, finding: Finding) -> Finding:
        folder = self.output_dir
        if (
            finding.severity != ERROR
            or not folder
            or (self.restore and not self._in_output_dir(self.restore))
        ):
            return finding
        intact = newest_intact(folder)
        help = f"no checkpoint there is intact; to start over, pass {another_folder(folder)}"
        if intact:
            help = (
                f"the newest intact checkpoint is {quote(intact)}: name it in "
                f"{quote(state_path(folder))}, or give the trainer --guard_resume_from_intact"
            )
        note = "this is the checkpoint in output_dir that the job would restore"
        return dataclasses.replace(finding.noting(note), help=help)

    def _mismatch(self, checkpoint: Checkpoint, saved: Sequence[Variable]) -> Finding | None:
        absent = [variable.name for variable in saved if variable.name not in checkpoint.tensors]
        pairs = (Pair(v, checkpoint.tensors[v.name]) for v in saved if v.name in checkpoint.tensors)
        misfits = [pair for pair in pairs if not pair.fits]
        if not absent and not misfits:
            return None
        trained = {variable.name for variable in self.variables if variable.trainable}
        lacking = [name for name in absent if name in trained]
        folder = self.output_dir or os.path.dirname(checkpoint.prefix)
        place = "the checkpoint to restore"
        help = "restore a checkpoint of this model"
        if not self.restore or self._in_output_dir(self.restore):
            place, help = "the checkpoint in output_dir", f"pass {another_folder(folder)}"
        if misfits or lacking:
            keys = differing_keys(misfits)
            message = f"{place} is of another model" + (f": {describe_keys(keys)}" if keys else "")
            notes = describe_misfits(misfits, 2)
            if lacking:
                notes.append(f"it lacks {listing(fold_names(lacking, trained))}")
        else:
            message = (
                f"{place} has weights, but not the optimizer's slots or the step to resume with"
            )
            notes = [f"it lacks {plural(len(absent), 'variable')}, such as {absent[0]}"]
            help += f" {flag('init_checkpoint', checkpoint.prefix)}"
        cause = (
            "output_dir is the cause: a checkpoint there is restored, and "
            "init_checkpoint is not read"
        )
        return Finding(
            "resume-mismatch",
            message,
            path=checkpoint.prefix,
            name=misfits[0].variable.name if misfits else (lacking or absent)[0],
            count=len(absent) + len(misfits),
            notes=(cause if "output_dir" in place else "", *notes),
            help=help,
        )

    def _overrides(self, restored: Checkpoint, step: int | None) -> Iterator[Finding]:
        for source in self.sources:
            if files.absolute(source.prefix) == files.absolute(restored.prefix):
                continue
            left_over = step == 0 and (not self.restore or self._in_output_dir(self.restore))
            differing = _differing(source, restored) if left_over else []
            if differing:
                yield Finding(
                    "init-checkpoint-ignored",
                    "a leftover step-0 checkpoint in output_dir wins over init_checkpoint",
                    path=restored.prefix,
                    name=differing[0],
                    expected=source.prefix,
                    found=restored.prefix,
                    count=len(differing),
                    notes=(
                        f"{len(differing)} of {plural(len(source.loads), 'weight')} there differ "
                        f"from those of {source.prefix}",
                        "a run that crashes leaves such a checkpoint, and Estimator restores it "
                        "although the log says *INIT_FROM_CKPT*",
                    ),
                    help=f"pass {another_folder(os.path.dirname(restored.prefix))}",
                )
            elif step != 0 and self.mode in (TRAIN, None):
                yield Finding(
                    "init-checkpoint-ignored",
                    f"resuming from step {step}, so {source.prefix} is not read",
                    severity=NOTE,
                    path=restored.prefix,
                )

    def _untrained(self, fresh: Sequence[Variable], restored: str | None) -> Iterator[Finding]:
        if self.mode not in (EVALUATE, PREDICT):
            return
        scopes = tuple(
            {p.scope for p in (encoder_part(v.name) for v in self.variables) if p and p.scope}
        )
        fresh = [
            variable
            for variable in fresh
            if variable.start == "random"
            # A marker that starts at zero inside a loaded encoder leaves the encoder as it was.
            or (
                variable.start == "constant"
                and not (self.sources and variable.name.startswith(scopes))
            )
        ]
        if not fresh and (self.variables or self.sources or restored or not self.output_dir):
            return
        if self.own_loader:
            yield unchecked("whether the model is trained", f"{self.own_loader} may load weights")
            return
        why = (
            f"{restored} was saved before any training"
            if restored
            else "there is no checkpoint to restore"
        )
        if self.sources:
            why += ", and init_checkpoint does not supply these"
        nearby = self._nearby()
        help = "train first, or point output_dir at the trained model"
        if nearby and self.sources and not restored:
            help = f"probably pass {flag('init_checkpoint', nearby[0])}"
        elif nearby and not self._in_output_dir(nearby[0]):
            help += f", probably {quote(os.path.dirname(nearby[0]))}"
        finding = Finding(
            "untrained-model",
            f"the job would {self.mode} with untrained weights"
            + (f": {verdict.folded(fresh, self.variables)}" if fresh else ""),
            path=self.output_dir,
            name=fresh[0].name if fresh else None,
            count=len(fresh) or 1,
            notes=(why, f"checkpoints nearby: {listing(nearby, 3)}" if nearby else ""),
            help=help,
        )
        parts = [encoder_part(variable.name) for variable in fresh]
        only_pooler = parts and all(part and part.is_pooler for part in parts)
        yield (
            finding.softened("only models with a pooled output use these")
            if only_pooler
            else finding
        )

    def _nearby(self) -> list[str]:
        if not self.output_dir:
            return []
        folder = self.output_dir.rstrip("/")
        parent = os.path.dirname(folder)
        inside = [os.path.join(folder, name) for name in files.names_in(folder)[:50]]
        beside = [os.path.join(parent, name) for name in files.names_in(parent)[:200]]
        newest = (prefixes_in(place)[:1] for place in dict.fromkeys([folder, *inside, *beside]))
        known = {source.prefix for source in self.sources}
        return [p for found in newest for p in found if step_in_name(p) and p not in known]

    def _overlooked(self) -> Iterator[Finding]:
        folder = self.output_dir
        known = {files.absolute(source.prefix) for source in self.sources}
        present = [p for p in (prefixes_in(folder) if folder else ()) if step_in_name(p)]
        if folder and self.mode == TRAIN and present and files.absolute(present[0]) not in known:
            yield Finding(
                "checkpoint-path",
                "output_dir holds checkpoints, but no state file names one, so training "
                "starts over",
                severity=WARNING,
                path=present[0],
                help=f"to resume, write the line model_checkpoint_path: "
                f'"{os.path.basename(present[0])}" to {quote(state_path(folder))}',
            )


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
