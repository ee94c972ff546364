"""The small expression between a step's batch and one of its tensors, cut out of the graph."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping, Sequence

from ...runtime.events import Source
from ..compat import graphs
from .nodes import LOOPS_OVER_DATASETS, Edge, Element, name_behind, producer, scalar, shape_of

INPUT, DIMENSION, CONSTANT, STACK, OP = "input", "dimension", "constant", "stack", "op"

_DEEPEST = 64  # An index is a few ops away from the batch. A longer way leads through the model.
_CONTROL_FLOW = ("Switch", "Merge", "RefSwitch", "NextIteration", "Exit")
_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_ELEMENTWISE = "Add AddV2 BiasAdd Cast Mul RealDiv Select SelectV2 Sub".split()


@dataclasses.dataclass(eq=False)
class Term:
    kind: str
    payload: Any = None  # An input's source and edge, an axis, a value, or an op's edge.
    inputs: Sequence[Term] = ()
    values: frozenset[Source] = frozenset()  # The sources whose values it takes.
    needs: frozenset[Source] = frozenset()  # With those whose shapes it takes.


def _made_of(kind: str, payload: Any, inputs: Sequence[Term | None]) -> Term | None:
    known = [term for term in inputs if term]
    if len(known) < len(inputs):
        return None
    values, needs = (
        frozenset(source for term in known for source in getattr(term, field))
        for field in ("values", "needs")
    )
    return Term(kind, payload, known, frozenset() if kind == DIMENSION else values, needs)


class Terms:
    """`constants` give the values that a traced function has captured, by placeholder."""

    def __init__(self, constants: Mapping[str, Callable[[], Any]]) -> None:
        self._constants = constants
        self._terms: dict[Edge, Term | None] = {}
        self._inputs: dict[Source, Term] = {}

    def of(self, edge: Edge, depth: int = 0) -> Term | None:
        """None for a tensor that takes weights, randomness or any other state."""
        found = producer(edge)
        if isinstance(found, Element) or found.node is None or depth > _DEEPEST:
            return None
        if found not in self._terms:
            self._terms[found] = None  # A loop leads back here.
            self._terms[found] = self._cut(found, depth + 1)
        return self._terms[found]

    def source(self, edge: Edge) -> Source | None:
        node, op = edge.node, edge.op
        if op.startswith("IteratorGetNext"):
            return name_behind(edge.inputs[0]), edge.slot
        if op in LOOPS_OVER_DATASETS and edge.slot < 0:
            return node.name, ~edge.slot
        if op == "RaggedTensorFromVariant" and edge.slot == node.attr["output_ragged_rank"].i:
            encoded = producer(edge.inputs[0])
            return self.source(encoded) if isinstance(encoded, Edge) else None
        is_fed = (
            op == "Placeholder" and graphs.holds_values(node) and node.name not in self._constants
        )
        return (node.name, edge.slot) if is_fed or (op and node.name in edge.scope.fed) else None

    def dimension(self, edge: Edge, axis: int, depth: int = 0) -> Term | None:
        """The size of one axis, though the tensor's values may take weights."""
        found, shape = producer(edge), shape_of(edge)
        if shape is not None and not -len(shape) <= axis < len(shape):
            return None
        if shape is not None and shape[axis] >= 0:
            return Term(CONSTANT, shape[axis])
        if isinstance(found, Element) or found.node is None or depth > _DEEPEST:
            return None
        axis, inputs = axis % len(shape) if shape else axis, found.inputs
        packed = producer(inputs[1]) if found.op == "Reshape" else None
        if isinstance(packed, Edge) and packed.op == "Pack" and scalar(packed.inputs[axis]) != -1:
            return self.of(packed.inputs[axis], depth + 1)
        if found.op in _GATHERS and all(scalar(given) == 0 for given in inputs[2:]):
            if 0 <= axis < len(shape_of(inputs[1]) or ()):
                return self.dimension(inputs[1], axis, depth + 1)
        elif found.op in _ELEMENTWISE and shape:
            for other, other_shape in zip(inputs, map(shape_of, inputs)):
                if other_shape and len(other_shape) == len(shape) and other_shape[axis] < 0:
                    return self.dimension(other, axis, depth + 1)
        return _made_of(DIMENSION, axis, [self.of(found, depth + 1)])

    def _cut(self, edge: Edge, depth: int) -> Term | None:
        node, source = edge.node, self.source(edge)
        if source:
            needs = frozenset([source])
            return self._inputs.setdefault(source, Term(INPUT, (source, edge), (), needs, needs))
        if node.op == "Placeholder":
            given = self._constants.get(node.name)
            return Term(CONSTANT, given()) if given else None
        sliced = producer(edge.inputs[0]) if node.op == "StridedSlice" else None
        if isinstance(sliced, Edge) and sliced.op == "Shape" and node.attr["shrink_axis_mask"].i:
            axis = scalar(edge.inputs[1])
            size = None if axis is None else self.dimension(sliced.inputs[0], axis, depth)
            return size if node.attr["T"].type == graphs.INT32 else None
        rank = len(shape_of(edge.inputs[0]) or ()) if node.op == "Shape" else 0
        if rank:
            sizes = [self.dimension(edge.inputs[0], axis, depth) for axis in range(rank)]
            return _made_of(STACK, node.attr["out_type"].type, sizes)
        if node.op in _CONTROL_FLOW or not graphs.is_pure(node):
            return None
        inputs = []
        for feeding in edge.inputs:
            inputs.append(self.of(feeding, depth))
            if inputs[-1] is None:
                return None
        return _made_of(OP, edge, inputs)
