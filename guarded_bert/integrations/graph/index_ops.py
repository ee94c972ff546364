"""The ops of a step that take an index: gathers, one-hots and sparse cross-entropies."""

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

# The last ops before an index, which change none of its values.
_MOVERS = ("BroadcastTo", "ExpandDims", "Reshape", "Squeeze", "Tile", "Transpose", "Unique")
_INDEX_TYPES = (graphs.INT32, graphs.INT64, graphs.FLOAT32)


class _Use(NamedTuple):
    kind: str
    operand: Edge
    size: Term | None
    table: Table | None


class GraphIndexOps(IndexOps):
    """`nodes` are those of the graph that the step runs. The graph has its shapes.

    A traced function's variables are placeholders, which `tables` describes.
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
        # All of the graph, since a run that fetches no loss leaves out the end of the forward pass.
        self._flow = Dataflow(list(graph.walk()), tables, self._terms)
        self._pairs: dict[tuple[Term, object, str], tuple[IndexOp, tuple[Term, Term]]] = {}
        self._plans: dict[frozenset[Source], Any] = {}
        self.not_evaluated: list[str] = []
        for scope, node in graph.walk(nodes):
            for use in self._uses(Edge(scope, node.name)):
                self._add(Edge(scope, node.name), use)
        self.ops = [op for op, _ in self._pairs.values()]

    def evaluate(self, batch: Mapping[Source, Array]) -> Iterator[IndexRange]:
        given = frozenset(batch)
        if given not in self._plans:
            usable = [each for each in self._pairs.values() if each[0].needs <= given]
            direct = collections.defaultdict(list)
            for op, _ in (each for each in usable if each[0].is_direct):
                direct[op.sources[0]].append(op)
            self._plans[given] = direct, [each for each in usable if not each[0].is_direct]
        direct, computed = self._plans[given]
        for source, ops in direct.items():
            with contextlib.suppress(ValueError, OverflowError):  # It is empty, or not finite.
                low, high = int(batch[source].min()), int(batch[source].max())
                yield from (IndexRange(op, low, high, op.size) for op in ops)
        yield from self._computed(computed, batch) if computed else ()

    def _computed(
        self, ops: Sequence[tuple[IndexOp, tuple[Term, Term]]], batch: Mapping[Source, Array]
    ) -> list[IndexRange]:
        try:
            tables = self._program.ranges(tuple(pair for _, pair in ops), batch)
            rows = (zip(ops, table) for table in tables)
            return [
                IndexRange(op, *row) for each in rows for (op, _), row in each if row[0] <= row[1]
            ]
        except (tf.errors.InvalidArgumentError, ValueError):
            # An op on the way fails on this batch. If it takes an index, that one shows why.
            return [found for op in ops if len(ops) > 1 for found in self._computed([op], batch)]

    def _uses(self, edge: Edge) -> Iterator[_Use]:
        op, attr, terms = edge.op, edge.node.attr, self._terms
        if op == "OneHot":
            table = self._flow.multiplied_by(edge)
            yield _Use(
                GATHER if table else ONE_HOT, edge.inputs[0], self._size(edge.inputs[1]), table
            )
        elif op == "SparseSoftmaxCrossEntropyWithLogits":
            yield _Use(CROSS_ENTROPY, edge.inputs[1], terms.dimension(edge.inputs[0], -1), None)
        elif op in ("Gather", "GatherV2", "ResourceGather"):
            values, index, *rest = edge.inputs
            table = self._flow.table(values)
            axis = scalar(rest[0]) if rest else attr["batch_dims"].i if "batch_dims" in attr else 0
            if op == "ResourceGather":
                yield _Use(GATHER, index, table and Term(CONSTANT, table.shape[axis]), table)
            elif axis is not None:
                yield _Use(GATHER, index, terms.dimension(values, axis), table)
        elif op == "DynamicPartition":
            parts = Table("the table, counted in its partitions,", ())
            yield _Use(GATHER, edge.inputs[1], Term(CONSTANT, attr["num_partitions"].i), parts)
        elif op in ("Slice", "StridedSlice"):
            table, ends = self._flow.table(edge.inputs[0]), producer(edge.inputs[2])
            if table and isinstance(ends, Edge) and ends.op == "Pack":
                for axis, end in enumerate(ends.inputs):
                    yield _Use(SLICE, end, terms.dimension(edge.inputs[0], axis), table)

    def _size(self, edge: Edge) -> Term | None:
        return self._terms.of(edge) if scalar(edge) is None else Term(CONSTANT, scalar(edge))

    def _add(self, edge: Edge, use: _Use) -> None:
        index, size = self._terms.of(_before_moving(use.operand)), use.size
        if index is None or size is None:
            matters = use.kind == CROSS_ENTROPY or (use.table and use.kind == GATHER)
            if matters and self._flow.takes_batch_alone(use.operand):
                self.not_evaluated.append(use.table.name if use.table else f"the op {edge.name}")
            return
        is_position = use.table and (index.needs if use.kind == SLICE else _counts(index))
        if (use.kind == SLICE and index.values) or not (index.values or is_position):
            return
        limit = int(size.payload) if size.kind == CONSTANT else None
        key = (index, size if limit is None else limit, use.kind)
        if key not in self._pairs and limit != 0:
            op = IndexOp(
                use.kind,
                use.table.name if use.table else self._flow.nearest_with(limit, edge),
                limit,
                tuple(sorted(index.values)),
                index.needs | size.needs,
                is_direct=index.kind == INPUT and limit is not None,
                allows_negative=edge.op == "OneHot",
                may_be_masked=functools.partial(self._flow.may_be_masked, edge),
            )
            self._pairs[key] = op, (index, size)


def _before_moving(edge: Edge) -> Edge:
    while True:
        found = producer(edge)
        if not isinstance(found, Edge) or found.node is None or found.node.name in found.scope.fed:
            return edge
        is_cast = found.op == "Cast" and found.node.attr["DstT"].type in _INDEX_TYPES
        if not (is_cast or (found.op in _MOVERS and found.slot == 0)):
            return found
        edge = found.inputs[0]


def _counts(term: Term) -> bool:
    """Whether it is made of a range, as positions are."""
    return (term.kind == OP and term.payload.op == "Range") or any(map(_counts, term.inputs))
