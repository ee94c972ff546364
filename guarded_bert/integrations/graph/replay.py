"""Putting chosen records through a copy of their own pipeline, to see what the step would get."""

from __future__ import annotations

import contextlib
import itertools
import re
import threading
from typing import Any, Iterator, Sequence

from ...runtime import events
from ...runtime.events import PipelineFailed, Stream
from ..compat import graphs, tf
from .nodes import Edge, Scope, producer
from .parse_ops import features_behind
from .pipeline import (
    BATCHES,
    HARMLESS,
    MAPS,
    NESTS,
    READERS,
    REGROUPS,
    function_of,
    pipeline_at,
    step_of,
)

# Steps that choose or order elements, and change none.
_LEFT_OUT = (*HARMLESS, *"Cache Repeat Shard Shuffle ShuffleAndRepeat Skip Take TakeWhile".split())
_COPIED = (*MAPS, *NESTS, *BATCHES, *REGROUPS, "Filter", "IgnoreErrors", "ParseExample")
_SIDE_EFFECTS = re.compile("PyFunc|^Print|^Write")
_UNKNOWN_BATCH = 1024


class _CannotCopy(Exception):
    pass


class Replay:
    def __init__(self, end: Edge, threads: int = 0) -> None:
        self._end, self._threads = end, threads
        self._copies: dict[Stream, _Copy | None] = {}
        self._lock = threading.Lock()

    def __call__(self, stream: Stream, records: Sequence[bytes]) -> list[events.Element] | None:
        """None for a pipeline that calls Python or has state, such as a lookup table."""
        with self._lock:
            if stream not in self._copies:
                self._copies[stream] = None
                with contextlib.suppress(_CannotCopy):
                    self._copies[stream] = _Copy(self._end, stream, self._threads)
            copy, size = self._copies[stream], stream.batch_size or _UNKNOWN_BATCH
            filled = itertools.islice(itertools.cycle(records), -(-len(records) // size) * size)
            return copy.run(list(filled)) if copy else None


class _Copy:
    def __init__(self, end: Edge, stream: Stream, threads: int) -> None:
        self._stream = stream
        self._functions: list[Scope] = []
        graph = tf.Graph()
        with graph.as_default():
            self._records = tf.placeholder(tf.string, [None])
            dataset = self._dataset(end)
            attributes = {"output_types": [tf.string], "output_shapes": [[]]}
            if dataset.op.type != "TensorSliceDataset":
                attributes = graphs.element_attributes(dataset.op)
            iterator = tf.raw_ops.IteratorV2(shared_name="", container="", **attributes)
            self._start = tf.raw_ops.MakeIterator(dataset=dataset, iterator=iterator)
            element = tf.raw_ops.IteratorGetNext(iterator=iterator, **attributes)
        self._width = len(element)
        self._fetches = {at: part for at, part in enumerate(element) if part.dtype != tf.variant}
        self._session = graphs.host_session(graph, threads)

    def run(self, records: list[bytes]) -> list[events.Element]:
        elements: list[events.Element] = []
        self._session.run(self._start, {self._records: records})
        try:
            while self._fetches and len(elements) < max(len(records), _UNKNOWN_BATCH):
                parts = self._session.run(self._fetches)
                elements.append([parts.get(component) for component in range(self._width)])
        except tf.errors.OutOfRangeError:
            pass
        except tf.errors.OpError as error:
            lines = re.sub(r"\{\{function_node \S+\}\} ", "", error.message).strip().splitlines()
            raise PipelineFailed(lines[0], list(self._features(error.message))) from None
        return elements

    def _features(self, message: str) -> Iterator[str]:
        for name in re.findall(r"\[\[\{*node ([^\s}]+)", message)[:1]:
            for scope, node in (each for function in self._functions for each in function.walk()):
                if name == node.name or name.endswith(f"/{node.name}"):
                    yield from features_behind(Edge(scope, node.name))

    def _dataset(self, edge: Edge) -> Any:
        found = producer(edge)
        if not isinstance(found, Edge) or found.node is None:
            raise _CannotCopy
        step, inputs = step_of(found.node), found.inputs
        if found.op in READERS:
            return tf.raw_ops.TensorSliceDataset(components=[self._records], output_shapes=[[]])
        if step in ("Concatenate", "DirectedInterleave"):
            return self._dataset(next(filter(self._reads_it, inputs)))
        if step in _LEFT_OUT:
            return self._dataset(inputs[0])
        if step not in _COPIED:
            raise _CannotCopy
        if step in (*MAPS, *NESTS):
            function = function_of(pipeline_at(inputs[0]), found.scope, found.node)
            if not self._reads_it(inputs[0]):  # It gets file names, and opens them.
                return self._dataset(function.results[0])
            self._functions.append(function)
        library = list(graphs.functions_behind(found.node, found.scope.library))
        if any(_SIDE_EFFECTS.search(node.op) for each in library for node in each.node_def):
            raise _CannotCopy
        graphs.add_functions(library)
        arguments = [self._dataset(inputs[0]), *map(self._constant, inputs[1:])]
        return graphs.copy_op(found.node, arguments).outputs[0]

    def _reads_it(self, edge: Edge) -> bool:
        return any(stream.files == self._stream.files for stream in pipeline_at(edge).streams)

    def _constant(self, edge: Edge) -> Any:
        found = producer(edge)
        if not isinstance(found, Edge) or found.op in ("", "Placeholder"):
            raise _CannotCopy
        if not graphs.is_pure(found.node):
            raise _CannotCopy
        return graphs.copy_op(found.node, list(map(self._constant, found.inputs))).outputs[
            found.slot
        ]
