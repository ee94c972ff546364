"""Extracts from a step's graph the small expression that computes a tensor from the batch.

Such an expression is a "term". It depends on no weights, so the host can evaluate it.
"""

from __future__ import annotations

import dataclasses
import re
from typing import Any, Callable, Mapping, Sequence

from ...runtime.events import Source
from ..compat import graphs
from .control_flow import ControlFlow
from .nodes import LOOPS_OVER_DATASETS, Edge, Element, name_behind, producer, scalar, shape_of

INPUT, DIMENSION, CONSTANT, STACK, OP = "input", "dimension", "constant", "stack", "op"
CAST, VARIABLE, ITEM, RANDOM = "cast", "variable", "item", "random"

_DEEPEST = 64  # An index is only a few ops from the batch. A longer path goes through the model.
_CONTROL_FLOW = ("Merge", "NextIteration", "Exit")
_RANDOM = re.compile("(Stateless)?RandomUniform(Int)?(V2)?")
_UNSTACKS = re.compile(r"TensorArrayUnstack(_\d+)?/TensorArrayScatter/TensorArrayScatterV3")
_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_ELEMENTWISE = "Add AddV2 BiasAdd Cast Mul RealDiv Select SelectV2 Sub".split()


@dataclasses.dataclass(eq=False)
class Term:
    """One node of an expression. What `payload` holds depends on `kind`.

    INPUT: a part of the batch. The payload is its source and its edge.
    CONSTANT: the payload is the value.
    DIMENSION: one size of its input. The payload is the axis.
    STACK: a shape made of its inputs. The payload is the DataType.
    CAST: its input as another type. The payload is the DataType.
    OP: a copy of a stateless op. The payload is the op's edge.
    VARIABLE: a loop variable, which is the payload, or else DRAW.
    ITEM: the row of its first input that its second input names.
    RANDOM: uniform random numbers. The payload is the op's edge.
    """

    kind: str
    payload: Any = None
    inputs: Sequence[Term] = ()
    values: frozenset[Source] = frozenset()  # The sources whose values it depends on.
    needs: frozenset[Source] = frozenset()  # Those, and the ones whose shapes it depends on.
    variables: frozenset[Term] = frozenset()  # The VARIABLE terms in it.


def _variable(payload: Any) -> Term:
    term = Term(VARIABLE, payload)
    term.variables = frozenset([term])
    return term


DRAW = _variable(None)  # The number between 0 and 1 that stands in for every random one.


def _made_of(kind: str, payload: Any, inputs: Sequence[Term | None]) -> Term | None:
    """Returns a term with these inputs, or None if one of them is unknown."""
    known = [term for term in inputs if term]
    if len(known) < len(inputs):
        return None
    needs = frozenset(source for term in known for source in term.needs)
    variables = frozenset(variable for term in known for variable in term.variables)
    if kind in (DIMENSION, RANDOM):  # These take only a shape from their inputs.
        return Term(kind, payload, known, frozenset(), needs, variables)
    values = frozenset(source for term in known for source in term.values)
    return Term(kind, payload, known, values, needs, variables)


class Terms:
    """Builds and caches the terms of one graph's tensors.

    `constants` has, by placeholder, a function for each value that a traced function has captured.
    """

    def __init__(self, constants: Mapping[str, Callable[[], Any]]) -> None:
        self.control_flow = ControlFlow()
        self._constants = constants
        self._terms: dict[Edge, Term | None] = {}
        self._inputs: dict[Source, Term] = {}

    def of(self, edge: Edge, depth: int = 0) -> Term | None:
        """Returns a tensor's term, or None if it depends on weights or other state."""
        found = producer(edge)
        if isinstance(found, Element) or depth > _DEEPEST:
            return None
        if found not in self._terms:
            self._terms[found] = None  # Ends the recursion if a loop leads back here.
            self._terms[found] = self._extract(found, depth + 1)
        return self._terms[found]

    def source(self, edge: Edge) -> Source | None:
        """Returns which part of the batch a tensor is, or None if the batch enters elsewhere."""
        node, op = edge.node, edge.op
        if op.startswith("IteratorGetNext"):
            return name_behind(edge.inputs[0]), edge.slot
        if op in LOOPS_OVER_DATASETS and edge.slot < 0:
            return node.name, -1 - edge.slot  # Slot -1 is component 0, and so on.
        if op == "RaggedTensorFromVariant" and edge.slot == node.attr["output_ragged_rank"].i:
            encoded = producer(edge.inputs[0])
            return self.source(encoded) if isinstance(encoded, Edge) else None
        is_fed = (
            op == "Placeholder" and graphs.holds_values(node) and node.name not in self._constants
        )
        return (node.name, edge.slot) if is_fed or (op and node.name in edge.scope.fed) else None

    def dimension(self, edge: Edge, axis: int, depth: int = 0) -> Term | None:
        """Returns the term for the size of one axis of a tensor, or None if it is unknown.

        The size can often be traced back to the batch even if the tensor's values depend on
        weights.
        """
        found, shape = producer(edge), shape_of(edge)
        if shape is not None and not -len(shape) <= axis < len(shape):
            return None
        if shape is not None and shape[axis] >= 0:
            return Term(CONSTANT, shape[axis])
        if isinstance(found, Element) or found.node is None or depth > _DEEPEST:
            return None
        if shape:
            axis %= len(shape)
        inputs = found.inputs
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

    def _extract(self, edge: Edge, depth: int) -> Term | None:
        """Builds the term of a tensor that is not in the cache yet."""
        variable = self.control_flow.loop_variable(edge)
        if variable or edge.node is None:
            return _variable(variable) if variable else None
        node, source = edge.node, self.source(edge)
        if source and graphs.is_encoded(node, edge.slot):
            return None
        if source:
            needs = frozenset([source])
            return self._inputs.setdefault(source, Term(INPUT, (source, edge), (), needs, needs))
        if node.op == "Placeholder":
            given = self._constants.get(node.name)
            return Term(CONSTANT, given()) if given else None
        # For tf.shape(x)[axis] and tf.shape(x), only the sizes of x are needed, not its values.
        sliced = producer(edge.inputs[0]) if node.op == "StridedSlice" else None
        if isinstance(sliced, Edge) and sliced.op == "Shape" and node.attr["shrink_axis_mask"].i:
            axis = scalar(edge.inputs[1])
            size = None if axis is None else self.dimension(sliced.inputs[0], axis, depth)
            dtype = node.attr["T"].type
            return size if dtype == graphs.INT32 else _made_of(CAST, dtype, [size])
        rank = len(shape_of(edge.inputs[0]) or ()) if node.op == "Shape" else 0
        if rank:
            sizes = [self.dimension(edge.inputs[0], axis, depth) for axis in range(rank)]
            return _made_of(STACK, node.attr["out_type"].type, sizes)
        if node.op == "TensorArrayReadV3":
            return self._array_item(edge, depth)
        term = self._copy_of(edge, depth)
        if term is None and _RANDOM.fullmatch(node.op):
            # The lowest value of an integer is the last input but one.
            value = self.of(edge.inputs[-2], depth) if "Int" in node.op else DRAW
            return _made_of(RANDOM, edge, [self.of(edge.inputs[0], depth), value, DRAW])
        return term

    def _array_item(self, read: Edge, depth: int) -> Term | None:
        """Returns the term for a read from a TensorArray that holds the rows of a tensor."""
        _, position, flow = read.inputs
        write = producer(flow)
        if not isinstance(write, Edge) or not _UNSTACKS.search(write.name):
            return None
        return _made_of(ITEM, None, [self.of(write.inputs[2], depth), self.of(position, depth)])

    def _copy_of(self, edge: Edge, depth: int) -> Term | None:
        """Returns the term for a stateless op, if all of its inputs have one."""
        if edge.op in _CONTROL_FLOW or not graphs.is_pure(edge.node):
            return None
        inputs = []
        for feeding in edge.inputs:
            term = self.of(feeding, depth)
            if term is None:
                return None
            inputs.append(term)
        return _made_of(OP, edge, inputs)
