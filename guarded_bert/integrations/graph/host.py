"""Running terms on the host's CPU, with TensorFlow's own kernels, in a session of their own."""

from __future__ import annotations

import threading
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy

from ...runtime.events import Array, Source
from ..compat import graphs, tf
from .nodes import Edge, shape_of
from .terms import CONSTANT, DIMENSION, INPUT, STACK, Term


class HostProgram:
    """Gives the lowest and highest value of an index, and the size that it must stay below."""

    def __init__(self, threads: int) -> None:
        self._graph, self._threads, self._session = tf.Graph(), threads, None
        self._tensors: dict[Term, Any] = {}
        self._inputs: dict[Source, tuple[Any, tuple[int, ...] | None]] = {}
        self._calls: dict[object, tuple[Callable[..., Any], list[Source]]] = {}
        self._lock = threading.Lock()

    def ranges(
        self, pairs: tuple[tuple[Term, Term], ...], batch: Mapping[Source, Array]
    ) -> Iterator[Sequence[Sequence[int]]]:
        """A row for each pair of an index and a size. Many rows may give several tables."""
        with self._lock:
            call, sources = self._calls.get(pairs) or self._compile(pairs)
        shapes = [self._inputs[source][1] for source in sources]
        types = (self._inputs[source][0].dtype.as_numpy_dtype for source in sources)
        arrays = [
            _shaped(numpy.asarray(batch[s], t), shape)
            for s, t, shape in zip(sources, types, shapes)
        ]
        for piece in _in_batches(arrays, shapes):
            yield call(*piece)[0].tolist()

    def _compile(self, pairs: tuple[tuple[Term, Term], ...]) -> tuple[Any, list[Source]]:
        with self._graph.as_default():
            rows = []
            for index, size in pairs:
                flat = tf.cast(tf.reshape(self._tensor(index), [-1]), tf.int64)
                ends = [tf.reduce_min(flat), tf.reduce_max(flat)]
                rows.append(tf.stack([*ends, tf.cast(self._tensor(size), tf.int64)]))
            table = tf.stack(rows)
        sources = sorted({source for pair in pairs for term in pair for source in term.needs})
        self._session = self._session or graphs.host_session(self._graph, self._threads)
        feeds = [self._inputs[source][0] for source in sources]
        self._calls[pairs] = graphs.callable_of(self._session, feeds, table), sources
        return self._calls[pairs]

    def _tensor(self, term: Term) -> Any:
        if term not in self._tensors:
            self._tensors[term] = self._make(term, list(map(self._tensor, term.inputs)))
        return self._tensors[term]

    def _make(self, term: Term, inputs: list[Any]) -> Any:
        if term.kind == INPUT:
            source, edge = term.payload
            self._inputs[source] = tf.placeholder(_type_of(edge)), shape_of(edge)
            return self._inputs[source][0]
        if term.kind == CONSTANT:
            return tf.constant(term.payload)
        if term.kind == DIMENSION:
            return tf.shape(inputs[0])[term.payload]
        if term.kind == STACK:
            return tf.stack([tf.cast(size, term.payload) for size in inputs])
        return graphs.copy_op(term.payload.node, inputs).outputs[term.payload.slot]


def _type_of(edge: Edge) -> int:
    if edge.slot < 0:  # A loop's body takes the components after its state.
        body = edge.scope.library[edge.node.attr["f"].func.name].signature
        return body.input_arg[len(edge.node.attr["Tstate"].list.type) + ~edge.slot].type
    if edge.op.startswith("IteratorGetNext"):
        return edge.node.attr["output_types"].list.type[edge.slot]
    return graphs.output_types(edge.node)[edge.slot]


def _shaped(array: Array, shape: tuple[int, ...] | None) -> Array:
    """A record is stored flat, and Keras gives a vector a second axis."""
    if shape is None or array.ndim == len(shape):
        return array
    rest = list(shape[1:])
    if -1 not in rest:
        return array.reshape([-1, *rest]) if shape else array.reshape(-1)[0, ...]
    first = rest.index(-1)
    return array.reshape([len(array), *rest[: first + 1], *map(abs, rest[first + 1 :])])


def _in_batches(
    arrays: list[Array], shapes: Sequence[tuple[int, ...] | None]
) -> Iterator[list[Array]]:
    """A graph with a fixed batch size gets that many rows at a time, repeated if they are few."""
    sizes = [(shape[0], len(a)) for a, shape in zip(arrays, shapes) if shape and shape[0] > 0]
    wanted, count = next((pair for pair in sizes if pair[0] != pair[1]), (0, 0))
    if not wanted:
        yield arrays
    for start in range(0, count, wanted or 1):
        rows = numpy.arange(start, start + wanted) % count
        yield [array[rows] if array.ndim and len(array) == count else array for array in arrays]
