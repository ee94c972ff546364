"""Runs chosen records through a copy of their input pipeline, to see what the step would get."""

from __future__ import annotations

import contextlib
import itertools
import math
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
    before_copy,
    function_of,
    pipeline_at,
    step_of,
)

# Steps that only choose or order elements. The copy leaves them out.
_LEFT_OUT = (*HARMLESS, *"Cache Repeat Shard Shuffle ShuffleAndRepeat Skip Take TakeWhile".split())
_COPIED = (*MAPS, *NESTS, *BATCHES, *REGROUPS, "Filter", "IgnoreErrors", "ParseExample")
_SIDE_EFFECTS = re.compile("PyFunc|^Print|^Write")
_UNKNOWN_BATCH = 1024


class _CannotCopy(Exception):
    """The pipeline has a step that is unknown, has state or has side effects."""


class Replay:
    """A callable that runs raw records through the pipeline that ends at the dataset `end`."""

    def __init__(self, end: Edge, threads: int = 0) -> None:
        self._end, self._threads = end, threads
        self._copies: dict[Stream, _PipelineCopy | None] = {}
        self._lock = threading.Lock()

    def __call__(self, stream: Stream, records: Sequence[bytes]) -> list[events.Element] | None:
        """Returns the elements that the pipeline makes of these records of one stream.

        The records are repeated to fill whole batches. Returns None if the pipeline cannot be
        copied, because it calls Python or has state, such as a lookup table.

        Raises:
            PipelineFailed: If an op of the pipeline fails on the records.
        """
        with self._lock:
            if stream not in self._copies:
                self._copies[stream] = None
                with contextlib.suppress(_CannotCopy):
                    self._copies[stream] = _PipelineCopy(self._end, stream, self._threads)
            copy = self._copies[stream]
            if copy is None:
                return None
            batch_size = stream.batch_size or _UNKNOWN_BATCH
            count = math.ceil(len(records) / batch_size) * batch_size
            return copy.run(list(itertools.islice(itertools.cycle(records), count)))


class _PipelineCopy:
    """A copy of a pipeline in a private graph, with a placeholder instead of its reader."""

    def __init__(self, end: Edge, stream: Stream, threads: int) -> None:
        self._stream = stream
        self._functions: list[Scope] = []
        graph = tf.Graph()
        with graph.as_default():
            self._records = tf.placeholder(tf.string, [None])
            dataset = self._copy_dataset(end)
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
        """Returns the elements that the copy makes of the records, or raises PipelineFailed."""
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
            raise PipelineFailed(lines[0], list(self._failing_features(error.message))) from None
        return elements

    def _failing_features(self, message: str) -> Iterator[str]:
        """Yields the features that are read by the node that an error message names."""
        match = re.search(r"\[\[\{*node ([^\s}]+)", message)
        if match is None:
            return
        name = match.group(1)
        for function in self._functions:
            for scope, node in function.walk():
                if name == node.name or name.endswith(f"/{node.name}"):
                    yield from features_behind(Edge(scope, node.name))

    def _copy_dataset(self, edge: Edge) -> Any:
        """Copies a dataset and the steps before it to the default graph, or raises _CannotCopy."""
        found = producer(before_copy(edge))
        if not isinstance(found, Edge) or found.node is None:
            raise _CannotCopy
        step, inputs = step_of(found.node), found.inputs
        if found.op in READERS:
            return tf.raw_ops.TensorSliceDataset(components=[self._records], output_shapes=[[]])
        if step in ("Concatenate", "DirectedInterleave"):
            return self._copy_dataset(next(filter(self._reads_stream, inputs)))
        if step in _LEFT_OUT:
            return self._copy_dataset(inputs[0])
        if step not in _COPIED:
            raise _CannotCopy
        if step in (*MAPS, *NESTS):
            function = function_of(pipeline_at(inputs[0]), found.scope, found.node)
            if not self._reads_stream(inputs[0]):  # It gets file names, and opens them.
                return self._copy_dataset(function.results[0])
            self._functions.append(function)
        library = list(graphs.functions_behind(found.node, found.scope.library))
        if any(_SIDE_EFFECTS.search(node.op) for each in library for node in each.node_def):
            raise _CannotCopy
        graphs.add_functions(library)
        arguments = [self._copy_dataset(inputs[0]), *map(self._copy_argument, inputs[1:])]
        return graphs.copy_op(found.node, arguments).outputs[0]

    def _reads_stream(self, edge: Edge) -> bool:
        """Returns whether a dataset reads the files of the stream that is replayed."""
        return any(stream.files == self._stream.files for stream in pipeline_at(edge).streams)

    def _copy_argument(self, edge: Edge) -> Any:
        """Copies an argument of a step, such as its batch size, or raises _CannotCopy."""
        found = producer(edge)
        if not isinstance(found, Edge) or found.op in ("", "Placeholder"):
            raise _CannotCopy
        if not graphs.is_pure(found.node):
            raise _CannotCopy
        inputs = [self._copy_argument(feeding) for feeding in found.inputs]
        return graphs.copy_op(found.node, inputs).outputs[found.slot]
