"""Evaluates terms on the host's CPU, with TensorFlow's own kernels in a private session."""

from __future__ import annotations

import threading
from typing import Any, Callable, Dict, Iterator, Mapping, Sequence

import numpy

from ...runtime.events import Array, Source
from ..compat import graphs, tf
from .computations import Computation, Condition
from .nodes import Branch, Edge, shape_of
from .terms import CAST, CONSTANT, DIMENSION, DRAW, INPUT, ITEM, RANDOM, STACK, Term

Tensors = Dict[Term, Any]

_DRAWS = (0.001, 0.999)  # Between them, they take both ways through any usual random mask.
_NO_INDEX = (2**63 - 1, -(2**63), 0)  # The row for an op that does not run.
_MOST_ITERATIONS = 1 << 16


class HostProgram:
    """Computes the lowest and highest value of indices, and the sizes they must stay below.

    `threads` is passed to `graphs.host_session`.
    """

    def __init__(self, threads: int) -> None:
        self._graph, self._threads, self._session = tf.Graph(), threads, None
        self._tensors: Tensors = {}  # Those outside any branch or loop.
        self._inputs: dict[Source, tuple[Any, tuple[int, ...] | None]] = {}
        self._calls: dict[object, tuple[Callable[..., Any], list[Source]]] = {}
        self._lock = threading.Lock()

    def ranges(
        self, computations: tuple[Computation, ...], batch: Mapping[Source, Array]
    ) -> Iterator[Sequence[Sequence[int]]]:
        """Yields a table with a row `[lowest, highest, size]` for each computation.

        `lowest` is above `highest` if the index is empty or its op does not run. If the
        graph has a fixed batch size, there is one table for each such part of `batch`.
        """
        with self._lock:
            call, sources = self._calls.get(computations) or self._compile(computations)
        arrays, shapes = [], []
        for source in sources:
            placeholder, shape = self._inputs[source]
            array = numpy.asarray(batch[source], placeholder.dtype.as_numpy_dtype)
            arrays.append(_with_rank_of(array, shape))
            shapes.append(shape)
        for piece in _in_batches(arrays, shapes):
            yield call(*piece)[0].tolist()

    def _compile(self, computations: tuple[Computation, ...]) -> tuple[Any, list[Source]]:
        """Builds the table's ops, and returns a callable for it with the sources to feed it."""
        with self._graph.as_default():
            for term in (term for each in computations for term in each.terms):
                self._add_placeholders(term, set())
            table = tf.stack([self._row(each) for each in computations])
        sources = sorted({source for each in computations for source in each.needs})
        self._session = self._session or graphs.host_session(self._graph, self._threads)
        feeds = [self._inputs[source][0] for source in sources]
        self._calls[computations] = graphs.callable_of(self._session, feeds, table), sources
        return self._calls[computations]

    def _add_placeholders(self, term: Term, seen: set[Term]) -> None:
        """Makes the placeholders for a term's inputs, which must be outside any branch or loop."""
        if term in seen or term in self._tensors:
            return
        seen.add(term)
        if term.kind == INPUT:
            source, edge = term.payload
            self._tensors[term] = tf.placeholder(_type_of(edge))
            self._inputs[source] = self._tensors[term], shape_of(edge)
        for each in term.inputs:
            self._add_placeholders(each, seen)

    def _row(self, computation: Computation) -> Any:
        """Returns the tensor for one row of the table."""
        conditions = computation.conditions
        if not computation.is_random:
            return _row_within(conditions, computation, self._tensors)
        draws = ({**self._tensors, DRAW: tf.constant(draw)} for draw in _DRAWS)
        return _joined(*(_row_within(conditions, computation, tensors) for tensors in draws))


def _row_within(conditions: Sequence[Condition], computation: Computation, tensors: Tensors) -> Any:
    """Returns a computation's row, built inside these branches and loops."""
    if not conditions:
        flat = tf.cast(tf.reshape(_tensor(computation.index, tensors), [-1]), tf.int64)
        size = tf.cast(_tensor(computation.size, tensors), tf.int64)
        return tf.stack([tf.reduce_min(flat), tf.reduce_max(flat), tf.reshape(size, [])])
    condition, inner = conditions[0], conditions[1:]
    if not isinstance(condition.block, Branch):
        return _row_of_loop(condition, inner, computation, tensors)
    value, (_, number, cases) = _tensor(condition.term, tensors), condition.block
    if cases:
        taken = tf.where((value >= 0) & (value < cases), value, cases - 1)
    else:
        taken = tf.cast(tf.cast(value, tf.bool), tf.int32)
    return tf.cond(
        tf.equal(tf.reshape(taken, []), number),
        lambda: _row_within(inner, computation, dict(tensors)),
        lambda: tf.constant(_NO_INDEX, tf.int64),
    )


def _row_of_loop(
    loop: Condition, inner: Sequence[Condition], computation: Computation, tensors: Tensors
) -> Any:
    """Returns the row for all iterations of a loop. It fails on one that does not seem to end."""
    variables = [each.variable for each in loop.carried]

    def goes_on(count: Any, row: Any, *values: Any) -> Any:
        known = {**tensors, **dict(zip(variables, values))}
        return tf.reshape(_tensor(loop.term, known), []) & (count < _MOST_ITERATIONS)

    def iteration(count: Any, row: Any, *values: Any) -> list[Any]:
        known = {**tensors, **dict(zip(variables, values))}
        row = _joined(row, _row_within(inner, computation, known))
        return [count + 1, row, *(_tensor(each.following, known) for each in loop.carried)]

    firsts = [_tensor(each.first, tensors) for each in loop.carried]
    state = [tf.constant(0), tf.constant(_NO_INDEX, tf.int64), *firsts]
    shapes = [tf.TensorShape([]), tf.TensorShape([3]), *(tf.TensorShape(None) for _ in firsts)]
    count, row, *_ = tf.while_loop(goes_on, iteration, state, shapes, back_prop=False)
    has_ended = tf.raw_ops.Assert(condition=count < _MOST_ITERATIONS, data=[count])
    with tf.control_dependencies([has_ended]):
        return tf.identity(row)


def _joined(one: Any, other: Any) -> Any:
    """Returns a row with the lower index of two rows, and the one that is nearer to its size."""
    is_empty = other[0] > other[1]
    is_nearer = (one[0] > one[1]) | (other[1] - other[2] > one[1] - one[2])
    upper = tf.gather(tf.stack([one, other]), tf.cast(is_nearer & ~is_empty, tf.int32))
    return tf.stack([tf.minimum(one[0], other[0]), upper[1], upper[2]])


def _tensor(term: Term, tensors: Tensors) -> Any:
    """Returns a term's tensor in the default graph. `tensors` holds those that have been built."""
    if term not in tensors:
        tensors[term] = _build_tensor(term, [_tensor(each, tensors) for each in term.inputs])
    return tensors[term]


def _build_tensor(term: Term, inputs: list[Any]) -> Any:
    """Adds the op of one term to the default graph, given the tensors of its inputs."""
    if term.kind == CONSTANT:
        return tf.constant(term.payload)
    if term.kind == DIMENSION:
        return tf.shape(inputs[0])[term.payload]
    if term.kind == STACK:
        return tf.stack([tf.cast(size, term.payload) for size in inputs])
    if term.kind == CAST:
        return tf.cast(inputs[0], term.payload)
    if term.kind == ITEM:
        return tf.gather(*inputs)
    if term.kind == RANDOM:
        return tf.fill(inputs[0], tf.cast(inputs[1], _type_of(term.payload)))
    return graphs.copy_op(term.payload.node, inputs).outputs[term.payload.slot]


def _type_of(edge: Edge) -> int:
    """Returns the DataType number of a tensor, such as one through which the batch enters."""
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
