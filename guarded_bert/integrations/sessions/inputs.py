"""The inputs of one session's steps: pipelines in its graph, and what a run is fed."""

from __future__ import annotations

import os
import re
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ...runtime.events import Feed, Input, Source
from ..graph.index_ops import GraphIndexOps
from ..graph.nodes import Scope
from ..graph.pipeline import Pipeline, only_looked_at, pipelines_in
from ..tf_data.inputs import input_from
from .effects import Effects

_ITERATORS = ("Iterator", "OneShotIterator", "MultiDeviceIterator")


class StepInputs(NamedTuple):
    pulled: Sequence[tuple[Feed, Sequence[Any]]]  # Each with the tensors that hold its batch.
    fed: Feed | None


class SessionInputs:
    """`blank` makes an Input that has what the session knows of how it is read."""

    def __init__(self, graph: Any, blank: Callable[[], Input], threads: int) -> None:
        self._graph, self._blank, self._threads = graph, blank, threads
        self._written_out: tuple[int, Any] = (-1, None)
        self._started: dict[str, Mapping[str, Any]] = {}  # With what each was fed; the latest last.

    @property
    def version(self) -> str:
        """Differs once an iterator has been set to other files."""
        return repr(self._started)

    def on_start(self, effects: Effects, fed: Mapping[str, Any]) -> None:
        """After a run that set iterators to their pipelines."""
        for start in effects.starts:
            self._started.pop(start, None)
            self._started[start] = {name: value for name, value in fed.items() if _is_text(value)}

    def has_queue_runners(self) -> bool:
        return self._has("TFRecordReader")

    def pipelines(self) -> list[Pipeline]:
        if not self._has(*_ITERATORS):
            return []
        fed = {name: value for each in self._started.values() for name, value in each.items()}
        scope = Scope.of(self._graph_def(), fed)
        return pipelines_in((scope, node) for node in scope.nodes.values())

    def input(self, pipeline: Pipeline) -> Input:
        return input_from(self._blank(), [pipeline], self._threads)

    def of_step(self, effects: Effects, fed: Mapping[str, Any], *, all_used: bool) -> StepInputs:
        """With `all_used`, the step takes from every pipeline, if only through a TPU's infeed."""
        pipelines = self.pipelines() if all_used else self._current(effects, fed)
        scope = Scope.of(self._graph_def(), fed=dict.fromkeys(fed))
        nodes = (node for name, node in scope.nodes.items() if name in effects.ops)
        indices = GraphIndexOps(scope, nodes, threads=self._threads)
        needs = sorted({source for op in indices.ops for source in op.needs})
        pulled = []
        for pipeline in pipelines:
            input = self.input(pipeline if effects.reads or all_used else only_looked_at(pipeline))
            input.via_python = not (effects.reads or all_used)
            components = {source: source[1] for source in needs if source[0] == pipeline.iterator}
            tensors = self._batch_of(pipeline.iterator, effects, components)
            input.is_observed = bool(tensors)
            pulled.append((Feed(input, indices, components), tensors))
        given = [source for source in needs if source[0] in fed]
        input = self._blank()
        input.names, input.is_observed = [name for name, _ in given], True
        feed = Feed(input, indices, {source: at for at, source in enumerate(given)})
        return StepInputs(pulled, feed if given else None)

    def _current(self, effects: Effects, fed: Mapping[str, Any]) -> list[Pipeline]:
        """The pipelines that the step's iterators have been set to."""
        handles = {stand_in: fed.get(name) for stand_in, name in effects.handles.items()}
        order = [None, *self._started]
        started = sorted(
            self.pipelines(), key=lambda p: order.index(p.start) if p.start in order else 0
        )
        return [
            pipeline._replace(iterator=name)
            for iterator, pipeline in {each.iterator: each for each in started}.items()
            for name in (iterator, *(n for n, h in handles.items() if _names(h, iterator)))
            if name in effects.ops
        ]

    def _batch_of(
        self, iterator: str | None, effects: Effects, components: Mapping[Source, int]
    ) -> list[Any]:
        """By component, what a run can fetch beside its step without taking another batch."""
        ops = map(self._graph.get_operation_by_name, sorted(effects.consumers))
        takers = [
            op
            for op in ops
            if op.type == "IteratorGetNext" and op.inputs[0].op.name == iterator
            if self._graph.is_fetchable(op)
        ]
        if len(takers) != 1 or not components:
            return []
        wanted = set(components.values())
        plain = [
            t.dtype.is_numpy_compatible and at in wanted for at, t in enumerate(takers[0].outputs)
        ]
        return [tensor if is_plain else () for tensor, is_plain in zip(takers[0].outputs, plain)]

    def _has(self, *op_types: str) -> bool:
        return any(op.type.startswith(op_types) for op in self._graph.get_operations())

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
