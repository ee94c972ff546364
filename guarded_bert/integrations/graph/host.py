"""Evaluates terms on the host's CPU, with TensorFlow's own kernels in a private session."""

from __future__ import annotations

import threading
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy

from ...runtime.events import Array, Source
from ..compat import graphs, tf
from .nodes import Edge, shape_of
from .terms import CONSTANT, DIMENSION, INPUT, STACK, Term


class HostProgram:
    """Computes the lowest and highest value of indices, and the sizes they must stay below.

    `threads` is passed to `graphs.host_session`.
    """

    def __init__(self, threads: int) -> None:
        self._graph, self._threads, self._session = tf.Graph(), threads, None
        self._tensors: dict[Term, Any] = {}
        self._inputs: dict[Source, tuple[Any, tuple[int, ...] | None]] = {}
        self._calls: dict[object, tuple[Callable[..., Any], list[Source]]] = {}
        self._lock = threading.Lock()

    def ranges(
        self, pairs: tuple[tuple[Term, Term], ...], batch: Mapping[Source, Array]
    ) -> Iterator[Sequence[Sequence[int]]]:
        """Yields a table with a row `[lowest, highest, size]` for each pair of index and size.

        If the graph has a fixed batch size, there is one table for each such part of `batch`.
        """
        with self._lock:
            call, sources = self._calls.get(pairs) or self._compile(pairs)
        arrays, shapes = [], []
        for source in sources:
            placeholder, shape = self._inputs[source]
            array = numpy.asarray(batch[source], placeholder.dtype.as_numpy_dtype)
            arrays.append(_with_rank_of(array, shape))
            shapes.append(shape)
        for piece in _in_batches(arrays, shapes):
            yield call(*piece)[0].tolist()

    def _compile(self, pairs: tuple[tuple[Term, Term], ...]) -> tuple[Any, list[Source]]:
        """Builds the table's ops, and returns a callable for it with the sources to feed it."""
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
        """Returns the term's tensor in the private graph, which is built only once."""
        if term not in self._tensors:
            self._tensors[term] = self._build_tensor(term, list(map(self._tensor, term.inputs)))
        return self._tensors[term]

    def _build_tensor(self, term: Term, inputs: list[Any]) -> Any:
        """Adds the op of one term to the default graph, given the tensors of its inputs."""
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
    """Returns the DataType number of a tensor through which the batch enters the step."""
    if edge.slot < 0:
        # A component of a dataset loop's element. The loop's body takes these after its state.
        body = edge.scope.library[edge.node.attr["f"].func.name].signature
        component = -1 - edge.slot
        return body.input_arg[len(edge.node.attr["Tstate"].list.type) + component].type
    if edge.op.startswith("IteratorGetNext"):
        return edge.node.attr["output_types"].list.type[edge.slot]
    return graphs.output_types(edge.node)[edge.slot]


def _with_rank_of(array: Array, shape: tuple[int, ...] | None) -> Array:
    """Reshapes an array to the rank that the step expects.

    The ranks can differ because a record is stored flat, and Keras gives a vector a second axis.
    """
    if shape is None or array.ndim == len(shape):
        return array
    if not shape:
        return array.reshape(-1)[0, ...]
    row_shape = list(shape[1:])
    if -1 not in row_shape:
        return array.reshape([-1, *row_shape])
    # The first unknown size takes all of a row's values, and any other becomes 1.
    after_unknown = row_shape.index(-1) + 1
    rest = [1 if size == -1 else size for size in row_shape[after_unknown:]]
    return array.reshape([len(array), *row_shape[:after_unknown], *rest])


def _in_batches(
    arrays: list[Array], shapes: Sequence[tuple[int, ...] | None]
) -> Iterator[list[Array]]:
    """Yields the arrays in batches of the graph's fixed batch size, or whole if it has none.

    The last batch is filled up with rows from the start.
    """
    for array, shape in zip(arrays, shapes):
        if shape and shape[0] > 0 and shape[0] != len(array):
            batch_size, count = shape[0], len(array)
            break
    else:
        yield arrays
        return
    for start in range(0, count, batch_size):
        rows = numpy.arange(start, start + batch_size) % count
        yield [array[rows] if array.ndim and len(array) == count else array for array in arrays]
