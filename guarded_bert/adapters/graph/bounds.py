"""The limits that a graph sets on its inputs: the sizes of the ops that take them as indices."""

from __future__ import annotations

import collections
import itertools
from typing import Any, Collection, Iterator, Mapping, NamedTuple, Sequence

from ...records.rules.values import CLASSES, ROWS, Bound
from .carrying import carried, shape_of
from .nodes import Column, Edge, Element, Scope, origin, scalar
from .pipeline import Pipeline

_VARIABLES = ("VariableV2", "VarHandleOp")
_MOST_NEIGHBOURS = 100


class Table(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Use(NamedTuple):
    """One input of a graph, and a limit on it."""

    source: str  # The node of an iterator, or of a placeholder.
    component: int
    bound: Bound


def uses_in(
    graph_def: Any, among: Collection[str] | None = None, captured: Mapping[str, Table] = {}
) -> Iterator[Use]:
    """`graph_def` has its shapes, and `among` names the nodes that will run.

    A traced function's variables are placeholders, which `captured` describes.
    """
    graph = Scope.of(graph_def)
    running = [n for n in graph.nodes.values() if among is None or n.name in among]
    sizes = _Sizes(captured)
    for scope, node in graph.walk(running):
        taken = sizes.index_of(scope, node)
        sources = list(filter(None, map(_source, carried(taken[0])))) if taken else []
        if taken and sources:
            bound = sizes.named(scope, node, taken[1])
            yield from (Use(source, component, bound) for source, component in sources)


def bounds_by_column(uses: Sequence[Use], pipelines: Sequence[Pipeline]) -> dict[Column, Bound]:
    """The tightest limit on each feature that these pipelines deliver."""
    bounds: dict[Column, Bound] = {}
    for use, pipeline in itertools.product(uses, pipelines):
        if use.source == pipeline.iterator and use.component < len(pipeline.columns):
            for column in pipeline.columns[use.component]:
                bounds[column] = tighter(use.bound, bounds.get(column))
    return bounds


def tighter(bound: Bound, other: Bound | None) -> Bound:
    return min(other or bound, bound, key=lambda each: (each.value, each.ignores_negatives))


def _source(found: Edge | Element) -> tuple[str, int] | None:
    node = found.node if isinstance(found, Edge) else None
    if node is None or isinstance(found, Element):
        return None
    if node.op.startswith("IteratorGetNext"):
        iterator = origin(found.scope.inputs(node)[0])
        return (
            None
            if not iterator or isinstance(iterator, Element)
            else (iterator[1].name, found.slot)
        )
    return (node.name, found.slot) if node.op == "Placeholder" else None


def _wrapping_negatives(edge: Edge) -> Edge | None:
    """The x of `where(x < 0, x + size, x)`, with which Keras 3 indexes as NumPy does."""
    choice = origin(edge)
    if not choice or isinstance(choice, Element) or choice[1].op != "SelectV2":
        return None
    condition, _, otherwise = choice[0].inputs(choice[1])
    test = origin(condition)
    if not test or isinstance(test, Element) or test[1].op != "Less":
        return None
    tested, limit = test[0].inputs(test[1])
    return otherwise if tested == otherwise and scalar(limit) == 0 else None


class _Sizes:
    def __init__(self, captured: Mapping[str, Table]) -> None:
        self._captured = captured
        self._consumers: dict[Scope, dict[str, list[Edge]]] = {}

    def index_of(self, scope: Scope, node: Any) -> tuple[Edge, Bound] | None:
        """The input that a node takes as an index, and its limit."""
        if node.op == "OneHot":
            indices, depth = scope.inputs(node)[:2]
            size, bound = scalar(depth), Bound(0, "", CLASSES, "a one-hot", ignores_negatives=True)
        elif node.op == "SparseSoftmaxCrossEntropyWithLogits":
            logits, indices = scope.inputs(node)
            size, bound = (shape_of(logits) or [-1])[-1], Bound(0, "", CLASSES, "a cross-entropy")
        elif node.op in ("Gather", "GatherV2", "ResourceGather"):
            values, indices, *rest = scope.inputs(node)
            table = self._table(values)
            shape = table.shape if table else shape_of(values)
            batch_dims = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
            axis = scalar(rest[0]) if rest else batch_dims
            size = shape[axis] if shape and axis is not None else None
            bound = Bound(0, table.name if table else "", ROWS, "a gather")
            wrapped = _wrapping_negatives(indices)
            if wrapped:
                indices, bound = wrapped, bound._replace(ignores_negatives=True)
        else:
            return None
        return (indices, bound._replace(value=size)) if size and size > 0 else None

    def named(self, scope: Scope, node: Any, bound: Bound) -> Bound:
        """With the nearest variable that has the size, which is what a user would change."""
        if bound.source:
            return bound
        tables = filter(None, map(self._table, self._around(Edge(scope, node.name))))
        fitting = [table for table in tables if bound.value in table.shape]
        weights = next((table for table in fitting if len(table.shape) > 1), None)
        if weights or fitting:
            return bound._replace(source=(weights or fitting[0]).name)
        return bound._replace(source=f"the op {node.name}")

    def _table(self, edge: Edge) -> Table | None:
        found = origin(edge)
        if found is None or isinstance(found, Element):
            return None
        scope, node = found
        if node.op in ("ReadVariableOp", "TPUReplicatedInput"):
            return self._table(scope.inputs(node)[0])
        if node.op in _VARIABLES:
            return Table(node.name, tuple(dim.size for dim in node.attr["shape"].shape.dim))
        return self._captured.get(node.name) if node.op == "Placeholder" else None

    def _around(self, start: Edge) -> Iterator[Edge]:
        """Nearest first: what feeds the op, and what feeds the two ops after it."""
        scope = start.scope
        if scope not in self._consumers:
            consumers = self._consumers[scope] = collections.defaultdict(list)
            for node in scope.nodes.values():
                for name in node.input:
                    consumers[name.partition(":")[0]].append(Edge(scope, node.name))
        after = self._consumers[scope]
        queue = [start, *after[start.name][:1]]
        queue += after[queue[-1].name][:1]
        for edge in queue:
            yield edge
            feeding = scope.inputs(edge.node) if edge.node else []
            queue += [new for new in feeding if new not in queue][: _MOST_NEIGHBOURS - len(queue)]
