"""Finds the ops of a step that take an index: gathers, one-hots and sparse cross-entropies."""

from __future__ import annotations

import collections
import contextlib
import functools
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from ...runtime.events import (
    CROSS_ENTROPY,
    GATHER,
    ONE_HOT,
    SLICE,
    Array,
    IndexOp,
    IndexOps,
    IndexRange,
    Source,
)
from ..compat import graphs, tf
from .dataflow import Dataflow, Table
from .host import HostProgram
from .nodes import Edge, Scope, producer, scalar
from .terms import CONSTANT, INPUT, OP, Term, Terms

# Ops that rearrange or repeat an index, and change none of its values.
_REARRANGING_OPS = (
    "BroadcastTo",
    "ExpandDims",
    "Reshape",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unique",
)
_INDEX_TYPES = (graphs.INT32, graphs.INT64, graphs.FLOAT32)


class _Use(NamedTuple):
    """One use of a tensor as an index."""

    kind: str
    operand: Edge  # The index.
    size: Term | None  # What it must stay below, if that is known.
    table: Table | None


class _FoundOp(NamedTuple):
    """An index op, with the terms that compute its index and its size from the batch."""

    op: IndexOp
    index_and_size: tuple[Term, Term]


class _Plan(NamedTuple):
    """The ops that can be evaluated on a batch with a given set of sources."""

    direct: Mapping[Source, Sequence[IndexOp]]  # Those whose index is that source, unchanged.
    computed: Sequence[_FoundOp]


class GraphIndexOps(IndexOps):
    """The index ops of one step, read from its graph.

    Args:
        graph: The whole graph, with its shapes.
        nodes: The nodes that the step runs. By default, all of them.
        tables: The variables that a traced function has captured, by placeholder.
        constants: Functions that return the other values that it has captured, by placeholder.
        threads: Passed to `graphs.host_session`.
    """

    def __init__(
        self,
        graph: Scope,
        nodes: Iterable[Any] | None = None,
        tables: Mapping[str, Table] = {},
        constants: Mapping[str, Callable[[], Any]] = {},
        threads: int = 0,
    ) -> None:
        self._terms, self._program = Terms(constants), HostProgram(threads)
        # The whole graph is needed: a run that fetches no loss omits the end of the forward pass.
        self._flow = Dataflow(list(graph.walk()), tables, self._terms)
        self._found: dict[tuple[Term, object, str], _FoundOp] = {}
        self._plans: dict[frozenset[Source], _Plan] = {}
        self.not_evaluated: list[str] = []
        for scope, node in graph.walk(nodes):
            for use in self._uses(Edge(scope, node.name)):
                self._add(Edge(scope, node.name), use)
        self.ops = [op for op, _ in self._found.values()]

    def evaluate(self, batch: Mapping[Source, Array]) -> Iterator[IndexRange]:
        """Yields the range of each op's index, for the ops that need no more than this batch."""
        given = frozenset(batch)
        if given not in self._plans:
            self._plans[given] = self._plan(given)
        direct, computed = self._plans[given]
        for source, ops in direct.items():
            with contextlib.suppress(ValueError, OverflowError):  # It is empty, or not finite.
                low, high = int(batch[source].min()), int(batch[source].max())
                yield from (IndexRange(op, low, high, op.size) for op in ops if op.size is not None)
        if computed:
            yield from self._run_on_host(computed, batch)

    def _plan(self, given: frozenset[Source]) -> _Plan:
        """Sorts the ops that need only these sources by whether their index must be computed."""
        direct, computed = collections.defaultdict(list), []
        for found in self._found.values():
            if not found.op.needs <= given:
                continue
            if found.op.is_direct:
                direct[found.op.sources[0]].append(found.op)
            else:
                computed.append(found)
        return _Plan(direct, computed)

    def _run_on_host(
        self, ops: Sequence[_FoundOp], batch: Mapping[Source, Array]
    ) -> list[IndexRange]:
        """Returns the ranges of the indices that the step computes from the batch."""
        ranges = []
        try:
            for table in self._program.ranges(tuple(each.index_and_size for each in ops), batch):
                for found, (low, high, size) in zip(ops, table):
                    if low <= high:  # Otherwise the index is empty.
                        ranges.append(IndexRange(found.op, low, high, size))
        except (tf.errors.InvalidArgumentError, ValueError):
            # An op before some index fails on this batch. If that op takes an index itself,
            # evaluating each index alone shows why.
            if len(ops) == 1:
                return []
            return [each for found in ops for each in self._run_on_host([found], batch)]
        return ranges

    def _uses(self, edge: Edge) -> Iterator[_Use]:
        """Yields the indices that one node takes."""
        op, terms = edge.op, self._terms
        if op == "OneHot":
            table = self._flow.multiplied_by(edge)
            kind = GATHER if table else ONE_HOT
            yield _Use(kind, edge.inputs[0], self._size_term(edge.inputs[1]), table)
        elif op == "SparseSoftmaxCrossEntropyWithLogits":
            yield _Use(CROSS_ENTROPY, edge.inputs[1], terms.dimension(edge.inputs[0], -1), None)
        elif op in ("Gather", "GatherV2", "ResourceGather"):
            yield from self._gather_uses(edge)
        elif op == "DynamicPartition":
            parts = Table("the table, counted in its partitions,", ())
            count = Term(CONSTANT, edge.node.attr["num_partitions"].i)
            yield _Use(GATHER, edge.inputs[1], count, parts)
        elif op in ("Slice", "StridedSlice"):
            table, ends = self._flow.table(edge.inputs[0]), producer(edge.inputs[2])
            if table and isinstance(ends, Edge) and ends.op == "Pack":
                for axis, end in enumerate(ends.inputs):
                    yield _Use(SLICE, end, terms.dimension(edge.inputs[0], axis), table)

    def _gather_uses(self, gather: Edge) -> Iterator[_Use]:
        """Yields the index of a gather, unless its axis is computed."""
        values, index, *axis_input = gather.inputs
        table = self._flow.table(values)
        if axis_input:
            axis = scalar(axis_input[0])
        elif "batch_dims" in gather.node.attr:
            axis = gather.node.attr["batch_dims"].i
        else:
            axis = 0
        if gather.op == "ResourceGather":
            size = Term(CONSTANT, table.shape[axis]) if table else None
            yield _Use(GATHER, index, size, table)
        elif axis is not None:
            yield _Use(GATHER, index, self._terms.dimension(values, axis), table)

    def _size_term(self, edge: Edge) -> Term | None:
        """Returns the term for a size, which is a plain constant where the size is static."""
        size = scalar(edge)
        return self._terms.of(edge) if size is None else Term(CONSTANT, size)

    def _add(self, edge: Edge, use: _Use) -> None:
        """Records the use of an index if the batch decides it, or notes that it is unknown."""
        index, size = self._terms.of(_before_rearranging(use.operand)), use.size
        if index is None or size is None:
            matters = use.kind == CROSS_ENTROPY or (use.table and use.kind == GATHER)
            if matters and self._flow.takes_batch_alone(use.operand):
                self.not_evaluated.append(use.table.name if use.table else f"the op {edge.name}")
            return
        if not _is_id_or_position(use, index):
            return
        limit = int(size.payload) if size.kind == CONSTANT else None
        key = (index, size if limit is None else limit, use.kind)
        if key not in self._found and limit != 0:
            op = IndexOp(
                use.kind,
                use.table.name if use.table else self._flow.nearest_with(limit, edge),
                limit,
                tuple(sorted(index.values)),
                index.needs | size.needs,
                is_direct=index.kind == INPUT and limit is not None,
                allows_negative=edge.op == "OneHot",
                may_be_masked=functools.partial(self._flow.may_be_masked, edge),
                computed_by=tuple(dict.fromkeys(_changing_ops(index))),
            )
            self._found[key] = _FoundOp(op, (index, size))


def _is_id_or_position(use: _Use, index: Term) -> bool:
    """Returns whether an index is made of the batch's values, or counts positions in a table."""
    if use.kind == SLICE:
        # Position embeddings are sliced to the batch's shape, whatever its values.
        return bool(use.table and index.needs and not index.values)
    return bool(index.values or (use.table and _is_made_of_range(index)))


def _before_rearranging(edge: Edge) -> Edge:
    """Returns an index as it was before any casts and ops that only rearrange it."""
    while True:
        found = producer(edge)
        if not isinstance(found, Edge) or found.node is None or found.node.name in found.scope.fed:
            return edge
        is_cast = found.op == "Cast" and found.node.attr["DstT"].type in _INDEX_TYPES
        if not (is_cast or (found.op in _REARRANGING_OPS and found.slot == 0)):
            return found
        edge = found.inputs[0]


def _changing_ops(term: Term) -> Iterator[str]:
    """Yields the types of the ops that lead from the batch's values to the term, in order."""
    source = next((each for each in term.inputs if each.values), None)
    if term.kind == OP and source:
        yield from _changing_ops(source)
        if term.payload.op not in ("Cast", "Identity", *_REARRANGING_OPS):
            yield term.payload.op


def _is_made_of_range(term: Term) -> bool:
    """Returns whether the term is computed from `tf.range`, as positions are."""
    return (term.kind == OP and term.payload.op == "Range") or any(
        map(_is_made_of_range, term.inputs)
    )
