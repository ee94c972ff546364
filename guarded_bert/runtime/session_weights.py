"""The weights of one session: what is set to load, what then does, and the verdict on it."""

from __future__ import annotations

import os
import sys
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence

from ..checkpoints.check_load import absent_tensors
from ..checkpoints.damage import DataCheck
from ..checkpoints.format.checkpoint import Checkpoint
from ..checkpoints.load_report import LoadReport, Pair, WeightsSummary, overlaid
from ..checkpoints.locate import open_checkpoint
from ..checkpoints.shape_mismatch import check_shapes_match
from ..families.flags import INIT, OUTPUT
from ..families.variables import WORD_TABLE, Variable
from ..findings import ERROR, Finding, unchecked
from ..jobs import resuming
from ..jobs.first_weights import FirstWeights, StartingWeights, judge
from ..jobs.unknown_flags import check_empty_start
from .events import GraphState
from .script import Script
from .weight_origins import overwritten


class Write(NamedTuple):
    """A run sets a variable: from a checkpoint's tensor, or else to a kind of value."""

    variable: Variable
    start: str
    tensor: str | None = None
    path: str | None = None


class SessionStart(NamedTuple):
    """What the calls around a session say of its weights. A plain session has none."""

    mode: str | None = None
    output_dir: str | None = None
    is_monitored: bool = False
    is_chief: bool = True
    restore: str | None = None  # A checkpoint that it was given.
    resumes: bool = False  # From output_dir's latest.
    deliberate: bool = False  # The script named `restore` itself, whatever its step.
    saved: Sequence[Variable] | None = ()  # What its Saver reads, if that is clear.
    may_load_more: bool = False  # The script's own code gets the session before its first step.


def with_load(
    loads: Sequence[LoadReport], path: str, loaded: Mapping[str, str], chosen: bool = False
) -> list[LoadReport]:
    """The loads after one of TensorFlow's own. A checkpoint among them is not opened again."""
    is_known = any(load.path == path for load in loads)
    checkpoint = None if is_known else open_checkpoint(path)[0]
    return overlaid(loads, LoadReport(path, checkpoint, loaded, chosen=chosen))


class SessionWeights:
    def __init__(self, script: Script, graph: GraphState, start: SessionStart) -> None:
        self._script, self._graph, self._start = script, graph, start
        self._starts: dict[str, str] = {}  # Of the variables that a run has set.
        self._overwritten: dict[str, str] = {}  # By variable, the checkpoint that it had loaded.
        self._restores: dict[str, Write] = {}  # By variable.
        self.loads = graph.loads
        self.verdict: StartingWeights | None = None
        self.summary: WeightsSummary | None = None
        self.is_settled = not start.is_chief  # Another worker waits for the chief's weights.

    @property
    def started_from(self) -> list[str]:
        restored = self.verdict and self.verdict.restored
        return [restored] if restored else [load.path for load in self.loads]

    @property
    def probed(self) -> str | None:
        """The checkpoint that the word embeddings come from."""
        own = (
            load.path for load in self.loads if any(WORD_TABLE in t for t in load.loaded.values())
        )
        return (self.verdict and self.verdict.restored) or next(own, None)

    def before_session(self, variables: Sequence[Variable]) -> Iterator[Finding]:
        start = self._start
        if self.is_settled:
            return
        first = self._first(variables)._replace(
            restore=start.restore,
            resumes=start.resumes,
            deliberate=start.deliberate,
            saved=start.saved or (),
            incomplete=start.may_load_more,
        )
        yield from self._judged(first)
        restored = self.verdict and self.verdict.restored
        self.is_settled = bool(restored) or not start.may_load_more
        if restored and start.saved is None:
            yield unchecked("the checkpoint's fit", "the session has a Saver of its own", restored)

    def on_write(self, writes: Sequence[Write]) -> None:
        """After a run that set variables."""
        others = {write.variable.name: write.start for write in writes if not write.tensor}
        for write in writes:
            self._starts[write.variable.name] = write.start
            self._restores.pop(write.variable.name, None)
        for load in self.loads:
            lost = (name for name in load.loaded if others.get(name, "data") != "data")
            self._overwritten.update(dict.fromkeys(lost, load.path))
        self.loads = [
            load._replace(loaded=kept)
            for load in self.loads
            for kept in [
                {name: tensor for name, tensor in load.loaded.items() if name not in others}
            ]
            if kept or not load.loaded
        ]
        for path, restores in _by_path(writes).items():
            loaded = {write.variable.name: write.tensor or "" for write in restores}
            self.loads = with_load(self.loads, path, loaded)
            self._restores.update({write.variable.name: write for write in restores})

    def before_step(
        self, variables: Sequence[Variable], used: Collection[str] | None, trains: bool
    ) -> Iterator[Finding]:
        """`used` are the variables that the step computes with; None stands for all."""
        variables = [
            variable._replace(
                start=self._starts.get(variable.name, variable.start),
                trainable=variable.trainable and (used is None or variable.name in used),
            )
            for variable in variables
        ]
        lost = [
            v for v in variables if v.name in self._overwritten and v.shape and v.start != "data"
        ]
        # A script may measure its model before it loads anything.
        self.is_settled = bool(self.loads or lost or self._start.is_monitored or trains)
        mismatches = list(self._mismatches(variables, used))
        if mismatches:
            yield from mismatches
        elif lost and not any(v.shape and v.start == "data" for v in variables):
            help = (
                "run the initializer before Saver.restore; with init_from_checkpoint, make the "
                "initializer's op after that call"
            )
            yield overwritten(lost, self._overwritten[lost[0].name], help)
        elif self.is_settled:
            yield from self._judged(self._first(variables)._replace(resumes=False, saved=()))

    def why_it_failed(
        self, writes: Sequence[Write], variables: Sequence[Variable]
    ) -> list[Finding]:
        """After a run that could not restore its variables."""
        findings = []
        for path, restores in _by_path(writes).items():
            checkpoint, problems = open_checkpoint(path, self._script.flags())
            findings += problems
            if checkpoint:
                data = DataCheck(checkpoint, {write.tensor or "" for write in restores}, ())
                findings += self._unfit(checkpoint, restores, variables) or data.findings()
        return findings

    def _mismatches(
        self, variables: Sequence[Variable], used: Collection[str] | None
    ) -> Iterator[Finding]:
        """A resource variable takes a tensor of any shape without a word, and fails in use."""
        restores = _by_path(list(self._restores.values()))
        for load in self.loads:
            writes = restores.get(load.path, [])
            needed = [write for write in writes if used is None or write.variable.name in used]
            if load.checkpoint and self._unfit(load.checkpoint, needed, variables):
                yield from self._unfit(load.checkpoint, writes, variables)

    def _unfit(
        self, checkpoint: Checkpoint, writes: Sequence[Write], variables: Sequence[Variable]
    ) -> list[Finding]:
        flags, path, tensors = self._script.flags(), checkpoint.prefix, checkpoint.tensors
        wanted = {write.tensor or "": write.variable for write in writes}
        folder = os.path.dirname(path)
        # A script that resumes takes the latest checkpoint of a folder, into all that it has.
        home = flags.holding(OUTPUT, folder) if not flags.holding(INIT, path) else None
        if home and home != flags.usual(INIT) and len(wanted) == len(variables):
            saved = [variable._replace(name=name) for name, variable in wanted.items()]
            found = resuming.mismatch(checkpoint, saved, variables, folder, flags)
            return [found] if found else []
        pairs = [Pair(v, tensors[name]) for name, v in wanted.items() if name in tensors]
        load = LoadReport(path, checkpoint, {v.name: tensor.name for v, tensor in pairs}, pairs)
        absent = [variable for name, variable in wanted.items() if name not in tensors]
        mismatches = check_shapes_match(load, variables, flags)
        return mismatches or ([absent_tensors(absent, variables, load)] if absent else [])

    def _first(self, variables: Sequence[Variable]) -> FirstWeights:
        return FirstWeights(
            variables,
            self.loads,
            self._graph.allow_missing,
            self._start.mode,
            self._start.output_dir,
            flags=self._script.flags(),
            options=self._script.options,
        )

    def _judged(self, first: FirstWeights) -> Sequence[Finding]:
        verdict = self.verdict = judge(first)
        if verdict.restored or first.incomplete:
            return verdict.findings
        if first.loads and all(finding.severity != ERROR for finding in verdict.findings):
            self.summary = WeightsSummary.of(first.variables, first.loads)
        if first.loads or not self._script.is_watched:
            return verdict.findings
        return [*verdict.findings, *check_empty_start(sys.argv[1:], first.flags)]


def _by_path(writes: Sequence[Write]) -> dict[str, list[Write]]:
    restores: dict[str, list[Write]] = {}
    for write in writes:
        if write.tensor and write.path:
            restores.setdefault(write.path, []).append(write)
    return restores
