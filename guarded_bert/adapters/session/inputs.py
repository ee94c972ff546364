"""The inputs of one session, each checked before the first run that takes a batch from it."""

from __future__ import annotations

import os
import re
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
        """After a run that set iterators to their pipelines."""
        for start in effects.starts:
            self._started.pop(start, None)
            self._started[start] = {name: value for name, value in fed.items() if _is_text(value)}

    def before_session(self, effects: Effects | None, *, certain: bool) -> Report:
        """`effects` are the step's, if it is known. `certain` says that every pipeline is used."""
        pipelines = self._pipelines()
        if certain:
            return self._check(pipelines, effects) + self._queues()
        iterators = [pipeline.iterator for pipeline in pipelines]
        used = [
            pipeline
            for pipeline in pipelines
            if len(pipelines) == 1 or (effects and pipeline.iterator in effects.ops)
            if iterators.count(pipeline.iterator) == 1
            if all(stream.files is not None for stream in pipeline.streams)
        ]
        return self._check(used, effects)

    def before_step(self, effects: Effects, fed: Mapping[str, Any]) -> Report:
        handles = {stand_in: fed.get(name) for stand_in, name in effects.handles.items()}
        key = (effects.consumers, repr(self._started), *handles.values())
        if key in self._checked:
            return Report()
        pipelines, order = self._pipelines(), [None, *self._started]
        started = sorted(
            pipelines, key=lambda p: order.index(p.start if p.start in order else None)
        )
        current = {pipeline.iterator: pipeline for pipeline in started}
        pulled = [
            pipeline._replace(iterator=name)
            for iterator, pipeline in current.items()
            for name in (iterator, *(n for n, h in handles.items() if _names(h, iterator)))
            if name in effects.ops
        ]
        report = self._check(pulled, effects)
        if report.ok and not self._checked:
            report += self._queues() + self._ahead(pipelines)
        self._checked.update([key] if report.ok else [])
        return report

    def _ahead(self, pipelines: Sequence[Pipeline]) -> Report:
        """An evaluation that is hours away gets its warning now."""
        before = set(self._facts.inputs)
        later = [p for p in pipelines if all(s.files and s not in before for s in p.streams)]
        findings = check_pipelines(self._facts, later, self._policy).findings
        for key in set(self._facts.inputs) - before:  # The job may write those files meanwhile.
            del self._facts.inputs[key]
        return Report(tuple(finding.softened(_MAYBE_NEVER) for finding in findings))

    def _check(self, pipelines: Sequence[Pipeline], effects: Effects | None) -> Report:
        reads = any(pipeline.streams for pipeline in pipelines)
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

    def _pipelines(self) -> list[Pipeline]:
        if not self._has("Iterator", "OneShotIterator", "MultiDeviceIterator"):
            return []
        fed = {name: value for each in self._started.values() for name, value in each.items()}
        return pipelines_in(self._graph_def(), fed=fed)

    def _graph_def(self) -> Any:
        if self._written_out[0] != self._graph.version:
            self._written_out = (self._graph.version, self._graph.as_graph_def(add_shapes=True))
        return self._written_out[1]


def _is_text(value: Any) -> bool:
    first = value[0] if isinstance(value, (list, tuple)) and value else value
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    return isinstance(first, (str, bytes)) or kind in ("O", "S", "U")


def _names(handle: object, iterator: str | None) -> bool:
    """A handle is a protocol buffer, with `_<number>_<node>` before the field of tag 32."""
    pattern = rb"_\d+_%s\x20" % re.escape(os.fsencode(iterator or ""))
    return isinstance(handle, bytes) and re.search(pattern, handle) is not None
