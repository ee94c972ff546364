"""Which tensors of a step come from its batch, and which from its weights."""

from __future__ import annotations

import collections
import re
from typing import Any, Collection, Iterable, Mapping, NamedTuple, Sequence, Tuple

from .nodes import Edge, Element, Scope, origin, producer
from .terms import Terms

Node = Tuple[Scope, str]

GRADIENTS = re.compile(r"(^|/)gradient(_tape|s)(_\d+)?/")  # In the name of a node.
_VARIABLES = ("VariableV2", "VarHandleOp")
_SHAPES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "Einsum")
_MASKS = ("Mul", "MulNoNan", "Select", "SelectV2", "GatherV2", "GatherNd", *_PRODUCTS)
_MOST_NEIGHBOURS = 100


class Table(NamedTuple):
    name: str
    shape: tuple[int, ...]


def _node(edge: Edge) -> Node | None:
    found = producer(edge)
    return (found.scope, found.node.name) if isinstance(found, Edge) and found.node else None


class Dataflow:
    def __init__(
        self, nodes: Sequence[tuple[Scope, Any]], tables: Mapping[str, Table], terms: Terms
    ) -> None:
        self.nodes, self._tables, self._terms = nodes, tables, terms
        self._consumers: dict[Node | None, list[Edge]] = collections.defaultdict(list)
        self._reached: dict[str, set[Node | None]] = {}
        self._masked: dict[Edge, bool] = {}

    def table(self, edge: Edge) -> Table | None:
        """The variable behind a tensor, past reshapes."""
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
        """The table that a one-hot looks its rows up in."""
        queue = list(self._after(one_hot))
        for edge in queue:
            queue += self._after(edge) if edge.op in ("Reshape", "Cast") else ()
            table = self.table(edge.inputs[1]) if edge.op in _PRODUCTS else None
            if table:
                return table
        return None

    def nearest_with(self, size: int | None, edge: Edge) -> str:
        """The nearest variable that has the size, which is what a user would change."""
        queue = [edge]
        if edge.op == "OneHot":  # It meets the logits within two ops.
            queue += self._after(edge)[:1]
            queue += self._after(queue[-1])[:1]
        for each in queue:
            found = producer(each)
            feeding = found.inputs if isinstance(found, Edge) and found.node else []
            queue += [new for new in feeding if new not in queue][: _MOST_NEIGHBOURS - len(queue)]
        fitting = [table for table in map(self.table, queue) if table and size in table.shape]
        matrices = [table for table in fitting if len(table.shape) > 1]
        return (matrices or fitting)[0].name if fitting else f"the op {edge.name}"

    def takes_batch_alone(self, edge: Edge) -> bool:
        """Whether a tensor is computed from the batch, and without the model's weights."""
        if not self._reached:
            edges = [Edge(scope, node.name) for scope, node in self.nodes]
            self._reached = {
                "batch": self._downstream(filter(self._is_batch, edges)),
                "weights": self._downstream(filter(self._is_variable, edges)),
            }
        return _node(edge) in self._reached["batch"] and _node(edge) not in self._reached["weights"]

    def may_be_masked(self, one_hot: Edge) -> bool:
        """Whether what follows from it is ever multiplied or selected by the batch itself."""
        if one_hot not in self._masked:
            following = self._downstream([one_hot])
            self._masked[one_hot] = any(
                self.takes_batch_alone(other)
                for edge in (Edge(*node) for node in following if node)
                if edge.op in _MASKS
                for other in edge.inputs
                if _node(other) not in following
            )
        return self._masked[one_hot]

    def _is_batch(self, edge: Edge) -> bool:
        return self._terms.source(edge) is not None

    def _is_variable(self, edge: Edge) -> bool:
        return edge.op in _VARIABLES or (edge.op == "Placeholder" and edge.name in self._tables)

    def _after(self, edge: Edge) -> Sequence[Edge]:
        """In the forward pass."""
        if not self._consumers:
            for scope, node in self.nodes:
                for feeding in () if GRADIENTS.search(node.name) else scope.inputs(node):
                    self._consumers[_node(feeding)].append(Edge(scope, node.name))
        return self._consumers[edge.scope, edge.node.name]

    def _downstream(self, starts: Iterable[Edge]) -> set[Node | None]:
        """The nodes whose values depend on these. A shape does not count."""
        queue = list(starts)
        reached: set[Node | None] = {(edge.scope, edge.name) for edge in queue}
        for edge in queue:
            new: Collection[Edge] = {e for e in self._after(edge) if e not in reached}
            queue += [each for each in new if each.op not in _SHAPES]
            reached.update((each.scope, each.name) for each in new if each.op not in _SHAPES)
        return reached
