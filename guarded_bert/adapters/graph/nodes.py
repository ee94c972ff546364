"""Following edges and constants through a GraphDef and its function library."""

from __future__ import annotations

import os
from typing import Any, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence

from ...storage import files
from ..compat import tf

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_CONDITIONS = ("If", "StatelessIf")
_MOST_NUMBERS = 1 << 16
_PASS_THROUGH = {
    "Enter",
    "Identity",
    "Reshape",
    "ExpandDims",
    "Squeeze",
    "RandomShuffle",
    "EnsureShape",
    "Cast",
}


class Column(NamedTuple):
    """A feature of some files' records or, without one, the records themselves."""

    files: tuple[str, ...] | None
    feature: str | None = None


class Element(NamedTuple):
    """A function argument that is one component of a dataset's elements."""

    component: int
    values: Sequence[Any] | None  # All that it takes over the dataset, if they are constants.
    columns: Collection[Column] = ()  # Those whose values it holds.
    shape: Any = None  # As a protocol buffer.


class Edge(NamedTuple):
    scope: Scope
    name: str  # "node", "node:1", or inside a function "node:output:0".

    @property
    def node(self) -> Any:
        """None for a function's argument."""
        return self.scope.nodes.get(self.name.partition(":")[0])

    @property
    def slot(self) -> int:
        return int(self.name.rpartition(":")[2]) if ":" in self.name else 0


class Scope:
    """A graph, or one call of a function with what its arguments stand for."""

    def __init__(
        self,
        nodes: Any,
        library: dict[str, Any],
        arguments: dict[str, Edge | Element] | None = None,
        fed: Mapping[str, Any] | None = None,
    ) -> None:
        self.fed = fed or {}  # What a run feeds, by node.
        self.nodes = {node.name: node for node in nodes}
        self.results: list[Edge] = []
        self.graph = self  # The outermost scope.
        self._library = library
        self._arguments = arguments or {}

    @classmethod
    def of(cls, graph_def: Any, fed: Mapping[str, Any] | None = None) -> Scope:
        library = {function.signature.name: function for function in graph_def.library.function}
        return cls(graph_def.node, library, fed=fed)

    def inputs(self, node: Any) -> list[Edge]:
        return [Edge(self, name) for name in node.input if not name.startswith("^")]

    def call(self, function_name: str, arguments: Sequence[Edge | Element]) -> Scope:
        function = self._library[function_name]
        names = [argument.name for argument in function.signature.input_arg]
        scope = Scope(function.node_def, self._library, dict(zip(names, arguments)))
        scope.graph = self.graph
        scope.results = [
            Edge(scope, function.ret[out.name]) for out in function.signature.output_arg
        ]
        return scope

    def callee(self, node: Any, attribute: str = "f") -> Scope:
        return self.call(node.attr[attribute].func.name, self.inputs(node))

    def walk(self, nodes: Iterable[Any] | None = None) -> Iterator[tuple[Scope, Any]]:
        """The nodes here and in the functions they call. A branch that may not run is left out."""
        for node in self.nodes.values() if nodes is None else nodes:
            yield self, node
            if node.op in CALLS:
                yield from self.callee(node).walk()
            elif node.op in ("While", "StatelessWhile"):
                yield from self.callee(node, "body").walk()
            elif self.awaits_input(node):
                yield from self.branch(node).walk()
            elif node.op == "ScanDataset":
                yield from self._loop_over_dataset(node)

    def awaits_input(self, node: Any) -> bool:
        """Whether it is a condition that holds as long as an iterator has a batch."""
        return node.op in _CONDITIONS and _tells_of_input(self.inputs(node)[0])

    def branch(self, node: Any) -> Scope:
        return self.call(node.attr["then_branch"].func.name, self.inputs(node)[1:])

    def _loop_over_dataset(self, node: Any) -> Iterator[tuple[Scope, Any]]:
        """AutoGraph's `for`. The elements appear as the outputs of the dataset's placeholder."""
        dataset, *rest = self.inputs(node)
        found, body = origin(dataset), node.attr["f"].func.name
        if found and not isinstance(found, Element) and found[1].op == "Placeholder":
            width = len(self._library[body].signature.input_arg) - len(rest)
            elements = [Edge(found[0], f"{found[1].name}:{slot}") for slot in range(width)]
            state = len(node.attr["Tstate"].list.type)
            yield from self.call(body, [*rest[:state], *elements, *rest[state:]]).walk()

    def argument(self, name: str) -> Edge | Element | None:
        return self._arguments.get(name)


def _tells_of_input(edge: Edge) -> bool:
    found = origin(edge)
    if found is None or isinstance(found, Element):
        return False
    scope, node = found
    is_summary = node.op in ("Greater", "LogicalAnd", "Pack", "Sum")  # Over replicas, say.
    return node.op == "OptionalHasValue" or (
        is_summary and any(map(_tells_of_input, scope.inputs(node)))
    )


def origin(edge: Edge) -> tuple[Scope, Any] | Element | None:
    """The node or dataset component whose values an edge carries, past ops that only reshape."""
    while True:
        node = edge.node
        if node is None:
            bound = edge.scope.argument(edge.name)
            if not isinstance(bound, Edge):
                return bound
            edge = bound
        elif node.name in edge.scope.fed:
            return edge.scope, node
        elif node.op in _PASS_THROUGH or (node.op == "Pack" and len(edge.scope.inputs(node)) == 1):
            edge = edge.scope.inputs(node)[0]
        else:
            return edge.scope, node


def constant(edge: Edge) -> Sequence[Any] | None:
    """The strings, integers or booleans on an edge, flattened; None if they are computed."""
    found = origin(edge)
    if found is None or isinstance(found, Element):
        return found and found.values
    scope, node = found
    if node.name in scope.fed:
        return _listed(scope.fed[node.name])
    if node.op == "Const":
        return _tensor_values(node.attr["value"].tensor)
    if node.op not in ("Pack", "MatchingFiles"):
        return None
    parts = [constant(part) for part in scope.inputs(node)]
    if any(part is None for part in parts):
        return None
    values = [value for part in parts for value in part or ()]
    if node.op == "Pack":
        return values
    # A pattern without a match is kept, to be reported.
    return [path for pattern in values for path in files.glob(pattern) or [pattern]]


def scalar(edge: Edge) -> Any:
    """The one value that an edge always has, or None."""
    values = constant(edge)
    return values[0] if values and len(set(values)) == 1 else None


def is_empty(edge: Edge) -> bool:
    found = origin(edge)
    if found is None or isinstance(found, Element) or found[1].op != "Const":
        return False
    return _size(found[1].attr["value"].tensor) == 0


def _size(tensor: Any) -> int:
    size = 1
    for dim in tensor.tensor_shape.dim:
        size *= dim.size
    return size


def _tensor_values(tensor: Any) -> Sequence[Any] | None:
    dtype = tf.as_dtype(tensor.dtype)
    if dtype == tf.string and tensor.tensor_content:
        # An eager dataset packs its strings in a way that only TensorFlow's kernel reads.
        with tf.init_scope():
            return _listed(tf.io.parse_tensor(tensor.SerializeToString(), dtype).numpy())
    is_small = (dtype.is_integer or dtype.is_bool) and _size(tensor) <= _MOST_NUMBERS
    if is_small or dtype == tf.string:
        return _listed(tf.make_ndarray(tensor))
    return None if _size(tensor) else []


def _listed(values: Any) -> list[Any]:
    import numpy

    flat = numpy.ravel(values).tolist()
    return [os.fsdecode(value) if isinstance(value, bytes) else value for value in flat]
