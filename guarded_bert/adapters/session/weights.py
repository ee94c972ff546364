"""The weights of one session: what is set to load, what then does, and the verdict on it."""

from __future__ import annotations

import os
import sys
from typing import Any, Iterator, Mapping, Sequence

from ...checkpoints import verdict
from ...checkpoints.damage import DataCheck
from ...checkpoints.format.checkpoint import Checkpoint
from ...checkpoints.latest import latest_checkpoint
from ...checkpoints.locate import open_checkpoint
from ...checkpoints.shape_mismatch import Pair, check_shapes_match
from ...checkpoints.sources import Source, summary_line
from ...families.flags import INIT, OUTPUT
from ...findings import ERROR, Finding, unchecked
from ...findings.text import plural
from ...jobs import resuming
from ...jobs.first_weights import FirstWeights, judge
from ...jobs.unknown_flags import check_empty_start
from ...records.expectation import EVALUATE
from .. import compat
from ..graph.variables import describe, graph_variables, loading, sources_of, static_text
from ..job_state import Facts
from ..script_flags import flags_of
from .effects import Effects, Write
from .surroundings import Surroundings


class SessionWeights:
    """Its methods run with the session's graph as the default."""

    def __init__(self, facts: Facts, around: Surroundings) -> None:
        self._facts, self._around = facts, around
        self._starts: dict[str, str] = {}  # Of the variables that a run has set.
        self._wiped: dict[str, Source] = {}  # By variable, what an initializer has overwritten.
        self._restored: dict[str, tuple[str, Write]] = {}  # By variable, with the prefix.
        self._sources: Sequence[Source] | None = None
        self.origin: str | None = None
        self.is_settled = False

    def before_session(self) -> Iterator[Finding]:
        plan, call = self._around.plan, self._around.call
        if plan and not plan.is_chief:  # It waits for the chief's weights.
            self.is_settled = True
            return
        restore = os.fsdecode(plan.checkpoint_path) if plan and plan.checkpoint_path else None
        saved = compat.restored_variables(plan.scaffold) if plan else {}
        incomplete = self._around.may_load_more
        first = self._first()._replace(
            restore=restore,
            resumes=bool(plan and plan.checkpoint_dir),
            deliberate=bool(restore and call and _chose(call, restore)),
            saved=[describe(variable, name) for name, variable in (saved or {}).items()],
            incomplete=incomplete,
        )
        yield from self._judged(first)
        self.is_settled = bool(self._facts.restored) or not incomplete
        if self._facts.restored and saved is None:
            why = "the session has a Saver of its own kind"
            yield unchecked("the checkpoint's fit", why, self._facts.restored)

    def note(self, effects: Effects, fed: Mapping[str, Any]) -> None:
        """After a run that set variables."""
        if self.is_settled or not effects.writes:
            return
        sources, restores = self._known_sources(), _restores(effects, fed)
        for write in effects.writes:
            self._starts[_name(write)] = write.start
            self._restored.pop(_name(write), None)
        others = {_name(write): write.start for write in effects.writes if not write.tensor}
        for name, start in others.items():
            wiped = next((s for s in sources if name in s.loads and start != "data"), None)
            self._wiped.update({name: wiped} if wiped else {})
        sources = [
            source._replace(loads=kept)
            for source in sources
            for kept in [{n: tensor for n, tensor in source.loads.items() if n not in others}]
            if kept or not source.loads
        ]
        for prefix, writes in restores.items():
            loads = {_name(write): write.tensor or "" for write in writes}
            sources = loading(sources, prefix, loads)
            self._restored.update({_name(write): (prefix, write) for write in writes})
            if writes[0].prefix.op.name in fed:
                sources[-1] = sources[-1]._replace(by_saver=True)
        self._sources = self._facts.sources = sources

    def before_step(self, effects: Effects | None) -> Iterator[Finding]:
        """With no effects, the whole model is about to run."""
        if self.is_settled or (effects and not effects.reads):
            return
        first = self._first()._replace(resumes=False, saved=())
        variables = [
            variable._replace(
                start=self._starts.get(variable.name, variable.start),
                trainable=variable.trainable and (not effects or variable.name in effects.reads),
            )
            for variable in first.variables
        ]
        wiped = [v for v in variables if v.name in self._wiped and v.shape and v.start != "data"]
        # A script may measure its model before it loads anything.
        self.is_settled = bool(
            first.sources or wiped or self._around.plan or (effects and effects.trains)
        )
        misfits = list(self._misshapen(first.sources, effects))
        if misfits:
            yield from misfits
        elif wiped and not any(v.shape and v.start == "data" for v in variables):
            yield _overwritten(len(wiped), self._wiped[wiped[0].name], wiped[0].name)
        elif self.is_settled:
            findings = self._judged(first._replace(variables=variables))
            yield from findings
            if first.sources and all(finding.severity != ERROR for finding in findings):
                self._facts.job.tell(summary_line(variables, first.sources))

    def _misshapen(self, sources: Sequence[Source], effects: Effects | None) -> Iterator[Finding]:
        """A resource variable takes a tensor of any shape without a word, and fails in use."""
        for source in sources:
            writes = [write for prefix, write in self._restored.values() if prefix == source.prefix]
            used = [w for w in writes if not effects or w.variable.op.name in effects.ops]
            if source.checkpoint and self._misfits(source.checkpoint, used):
                yield from self._misfits(source.checkpoint, writes)

    def why_it_failed(self, effects: Effects, fed: Mapping[str, Any]) -> Iterator[Finding]:
        """After a run that could not restore its variables."""
        for prefix, writes in _restores(effects, fed).items():
            checkpoint, problems = open_checkpoint(prefix, flags_of(self._facts.job))
            yield from problems
            if checkpoint:
                needed = {write.tensor or "" for write in writes}
                yield from (
                    self._misfits(checkpoint, writes)
                    or DataCheck(checkpoint, needed, ()).findings()
                )

    def _misfits(self, checkpoint: Checkpoint, writes: Sequence[Write]) -> list[Finding]:
        flags, variables = flags_of(self._facts.job), graph_variables()
        prefix, tensors = checkpoint.prefix, checkpoint.tensors
        wanted = {write.tensor or "": describe(write.variable, trainable=True) for write in writes}
        folder = os.path.dirname(prefix)
        # A script that resumes takes the latest checkpoint of a folder, into all that it has.
        home = flags.holding(OUTPUT, folder) if not flags.holding(INIT, prefix) else None
        if home and home != flags.usual(INIT) and len(wanted) == len(variables):
            saved = [variable._replace(name=name) for name, variable in wanted.items()]
            found = resuming.mismatch(checkpoint, saved, variables, folder, flags)
            return [found] if found else []
        pairs = [Pair(v, tensors[name]) for name, v in wanted.items() if name in tensors]
        source = Source(prefix, checkpoint, {v.name: tensor.name for v, tensor in pairs})
        absent = [variable for name, variable in wanted.items() if name not in tensors]
        misfits = check_shapes_match(source, pairs, variables, flags)
        return misfits or ([verdict.unmatched(absent, variables, source)] if absent else [])

    def _known_sources(self) -> Sequence[Source]:
        if self._sources is None:  # What another session of this graph restored is not here.
            self._facts.sources = [source for source in self._facts.sources if not source.by_saver]
            return sources_of(self._facts)
        return self._sources

    def _first(self) -> FirstWeights:
        around, job = self._around, self._facts.job
        return FirstWeights(
            graph_variables(),
            self._known_sources(),
            self._facts.allow_missing,
            around.mode,
            around.output_dir,
            flags=flags_of(job),
            options=job.options,
        )

    def _judged(self, first: FirstWeights) -> Sequence[Finding]:
        judged = judge(first)
        self._facts.restored, self.origin = judged.restored, judged.origin
        self._facts.job.coverage[judged.origin] = judged.coverage
        if judged.restored or first.sources or first.incomplete or not self._facts.job.launched:
            return judged.findings
        return [*judged.findings, *check_empty_start(sys.argv[1:], first.flags)]


def _chose(call: compat.EstimatorCall, checkpoint: str) -> bool:
    """Whether the script named the checkpoint, or a training run is looking at its own."""
    if call.mode == EVALUATE:
        return call.in_training or not call.found_the_latest
    return call.in_training or checkpoint != latest_checkpoint(call.estimator.model_dir).prefix


def _name(write: Write) -> str:
    return compat.saved_as(write.variable)[0]


def _restores(effects: Effects, fed: Mapping[str, Any]) -> dict[str, list[Write]]:
    """By the path of their checkpoint."""
    restores: dict[str, list[Write]] = {}
    for write in (write for write in effects.writes if write.tensor):
        given = fed.get(write.prefix.op.name)
        paths = (
            [os.fsdecode(given)] if isinstance(given, (str, bytes)) else static_text(write.prefix)
        )
        if paths:
            restores.setdefault(paths[0], []).append(write)
    return restores


def _overwritten(count: int, source: Source, first: str) -> Finding:
    return Finding(
        "weights-not-loaded",
        f"the initializer overwrites all {plural(count, 'variable')} that the checkpoint supplies",
        path=source.prefix,
        name=first,
        expected=count,
        found=0,
        count=count,
        help="run the initializer before Saver.restore; with init_from_checkpoint, make the "
        "initializer's op after that call",
    )
