"""The inputs of one session, each checked before the first run that takes a batch from it."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ...findings import Policy, Report, unchecked
from ...records.expectation import TRAIN
from ..data.streams import check_pipelines
from ..graph.bounds import bounds_by_column, uses_in
from ..graph.pipeline import Pipeline, pipelines_in
from ..job_state import Facts
from .effects import Effects

_MAYBE_NEVER = "the job has not asked for this input yet, and may never"


class SessionInputs:
    def __init__(self, facts: Facts, graph: Any, policy: Policy, mode: str | None) -> None:
        self._facts, self._graph, self._policy, self._mode = facts, graph, policy, mode
        self._written_out: tuple[int, Any] = (-1, None)
        self._started: dict[str, Mapping[str, Any]] = {}  # With what each was fed; the latest last.
        self._checked: set[object] = set()

    def note(self, effects: Effects, fed: Mapping[str, Any]) -> None:
        for start in effects.starts:
            self._started.pop(start, None)
            self._started[start] = fed

    def before_session(self, effects: Effects | None, *, certain: bool) -> Report:
        """`effects` are those of the step that the session is for, if that is known."""
        pipelines = self._pipelines({})
        if not certain:
            pipelines = [p for p in pipelines if all(s.files is not None for s in p.streams)]
            used = [p for p in pipelines if effects and p.iterator in effects.ops]
            iterators = [p.iterator for p in self._pipelines({})]
            sole = pipelines if len(iterators) == 1 else []
            pipelines = [p for p in used if iterators.count(p.iterator) == 1] or sole
        return self._check(pipelines, effects) + (self._queues() if certain else Report())

    def before_step(self, effects: Effects) -> Report:
        key = (id(effects), repr(self._started))
        if key in self._checked:
            return Report()
        is_first = not self._checked
        self._checked.add(key)
        pipelines = self._pipelines(
            {k: v for fed in self._started.values() for k, v in fed.items()}
        )
        order = list(self._started)
        current = {
            p.iterator: p
            for p in sorted(
                pipelines, key=lambda p: order.index(p.start) if p.start in order else -1
            )
        }
        pulled = [pipeline for iterator, pipeline in current.items() if iterator in effects.ops]
        report = self._check(pulled, effects)
        if is_first and report.ok:
            report += self._queues() + self._ahead([p for p in pipelines if p not in pulled])
        return report

    def _ahead(self, pipelines: Sequence[Pipeline]) -> Report:
        """An evaluation that is hours away gets its warning now."""
        named = [p for p in pipelines if all(stream.files for stream in p.streams)]
        before = set(self._facts.inputs)
        findings = check_pipelines(self._facts, named, self._policy).findings
        for key in set(self._facts.inputs) - before:  # The job may write those files meanwhile.
            del self._facts.inputs[key]
        return Report(tuple(finding.softened(_MAYBE_NEVER) for finding in findings))

    def _check(self, pipelines: Sequence[Pipeline], effects: Effects | None) -> Report:
        reads = effects and any(pipeline.streams for pipeline in pipelines)
        uses = list(uses_in(self._graph_def(), effects.ops)) if effects and reads else []
        bounds = bounds_by_column(uses, pipelines)
        mode = self._mode or (TRAIN if effects and effects.trains else None)
        return check_pipelines(self._facts, pipelines, self._policy, bounds, mode=mode)

    def _queues(self) -> Report:
        if not self._has("TFRecordReader"):
            return Report()
        help = "read the files with tf.data, or run guarded-bert check on them"
        finding = unchecked("the input", "it is read by queue runners", help=help)
        return Report.of([finding], self._policy)

    def _has(self, *op_types: str) -> bool:
        return any(op.type.startswith(op_types) for op in self._graph.get_operations())

    def _pipelines(self, fed: Mapping[str, Any]) -> list[Pipeline]:
        if not self._has("Iterator", "OneShotIterator", "MultiDeviceIterator"):
            return []
        return pipelines_in(self._graph_def(), fed=fed)

    def _graph_def(self) -> Any:
        if self._written_out[0] != self._graph.version:
            self._written_out = (self._graph.version, self._graph.as_graph_def(add_shapes=True))
        return self._written_out[1]
