"""Finds which tensors of a step depend on its batch, and which on its weights."""

from __future__ import annotations

import collections
import re
from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Sequence, Tuple

from .nodes import Edge, Element, Scope, origin, producer
from .terms import Terms

Node = Tuple[Scope, str]

GRADIENTS = re.compile(r"(^|/)gradient(_tape|s)(_\d+)?/")  # Marks the backward pass's nodes.
_VARIABLES = ("VariableV2", "VarHandleOp")
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "Einsum")
_MASKING_OPS = ("Mul", "MulNoNan", "Select", "SelectV2", "GatherV2", "GatherNd", *_PRODUCTS)
_MOST_NEIGHBOURS = 100


class Table(NamedTuple):
    """A variable that an index may select from, such as an embedding table."""

    name: str
    shape: tuple[int, ...]


def _producing_node(edge: Edge) -> Node | None:
    """Returns the scope and the name of the node or the loop variable behind a tensor."""
    found = producer(edge)
    if not isinstance(found, Edge):
        return None
    return found.scope, found.name.partition(":")[0]


class Dataflow:
    """Answers questions on which tensors of a step's forward pass depend on which.

    Args:
        nodes: All nodes of the graph, each with its scope.
        tables: The variables that a traced function has captured, by placeholder.
        terms: Knows where the batch enters the graph.
    """

    def __init__(
        self, nodes: Sequence[tuple[Scope, Any]], tables: Mapping[str, Table], terms: Terms
    ) -> None:
        self.nodes, self._tables, self._terms = nodes, tables, terms
        self._consumers: dict[Node | None, list[Edge]] = collections.defaultdict(list)
        self._reached: tuple[set[Node | None], set[Node | None]] | None = None
        self._masked: dict[Edge, bool] = {}

    def table(self, edge: Edge) -> Table | None:
        """Returns the variable that a tensor is read from, even if it is then reshaped."""
        found = origin(edge)
        if found is None or isinstance(found, Element):
            return None
        scope, node = found
        if node.op == "ReadVariableOp":
            return self.table(scope.inputs(node)[0])
        if node.op in _VARIABLES:
            return Table(node.name, tuple(dim.size for dim in node.attr["shape"].shape.dim))
        return self._tables.get(node.name) if node.op == "Placeholder" else None

    def multiplied_by(self, one_hot: Edge) -> Table | None:
        """Returns the table that a one-hot is multiplied with, which makes it a lookup."""
        queue = list(self._consumers_of(one_hot))
        for edge in queue:
            if edge.op in ("Reshape", "Cast"):
                queue += self._consumers_of(edge)
            elif edge.op in _PRODUCTS:
                table = self.table(edge.inputs[1])
                if table:
                    return table
        return None

    def nearest_with(self, size: int | None, edge: Edge) -> str:
        """Returns the name of the nearest variable with a dimension of this size.

        That is the variable that a user would resize. Without one, the op itself is named.
        """
        queue = [edge]
        if edge.op == "OneHot":  # A one-hot label is combined with the logits within two ops.
            queue += self._consumers_of(edge)[:1]
            queue += self._consumers_of(queue[-1])[:1]
        for each in queue:
            found = producer(each)
            if isinstance(found, Edge) and found.node:
                unseen = [feeding for feeding in found.inputs if feeding not in queue]
                queue += unseen[: _MOST_NEIGHBOURS - len(queue)]
        fitting = [table for table in map(self.table, queue) if table and size in table.shape]
        if not fitting:
            return f"the op {edge.name}"
        matrices = [table for table in fitting if len(table.shape) > 1]
        return (matrices or fitting)[0].name

    def takes_batch(self, edge: Edge) -> bool:
        """Returns whether a tensor depends on the values of the batch."""
        return _producing_node(edge) in self._dependents()[0]

    def takes_batch_alone(self, edge: Edge) -> bool:
        """Returns whether a tensor depends on the batch, and not on the model's weights."""
        return self.takes_batch(edge) and _producing_node(edge) not in self._dependents()[1]

    def may_be_masked(self, one_hot: Edge) -> bool:
        """Returns whether a result of the one-hot is multiplied or selected by batch data.

        That is how a loss masks its padding, so a bad label there may do no harm.
        """
        if one_hot not in self._masked:
            following = self._downstream([one_hot])
            self._masked[one_hot] = any(
                self.takes_batch_alone(other)
                for edge in (Edge(*node) for node in following if node)
                if edge.op in _MASKING_OPS
                for other in edge.inputs
                if _producing_node(other) not in following
            )
        return self._masked[one_hot]

    def _dependents(self) -> tuple[set[Node | None], set[Node | None]]:
        """Returns the nodes that depend on the batch, and those that depend on the weights."""
        if self._reached is None:
            edges = [Edge(scope, node.name) for scope, node in self.nodes]
            self._reached = (
                self._downstream(filter(self._is_batch, edges)),
                self._downstream(filter(self._is_variable, edges)),
            )
        return self._reached

    def _is_batch(self, edge: Edge) -> bool:
        return self._terms.source(edge) is not None

    def _is_variable(self, edge: Edge) -> bool:
        return edge.op in _VARIABLES or (edge.op == "Placeholder" and edge.name in self._tables)

    def _consumers_of(self, edge: Edge) -> Sequence[Edge]:
        """Returns the nodes of the forward pass that take an output of the edge's node."""
        if not self._consumers:
            for consumer, inputs in self._links():
                for feeding in inputs:
                    self._consumers[_producing_node(feeding)].append(consumer)
        return self._consumers[edge.scope, edge.name.partition(":")[0]]

    def _links(self) -> Iterator[tuple[Edge, Sequence[Edge]]]:
        """Yields each node and loop variable of the forward pass, with what it takes."""
        for scope, node in self.nodes:
            if not GRADIENTS.search(node.name):
                yield Edge(scope, node.name), scope.inputs(node)
        for scope in dict.fromkeys(scope for scope, _ in self.nodes):
            for name, values in scope.carried.items():
                yield Edge(scope, name), values

    def _downstream(self, starts: Iterable[Edge]) -> set[Node | None]:
        """Returns these nodes and all that depend on their values, not just on their shapes."""
        queue = list(starts)
        reached: set[Node | None] = {(edge.scope, edge.name) for edge in queue}
        for edge in queue:
            for consumer in self._consumers_of(edge):
                node = (consumer.scope, consumer.name)
                if node not in reached and consumer.op not in _SHAPE_OPS:
                    reached.add(node)
                    queue.append(consumer)
        return reached
