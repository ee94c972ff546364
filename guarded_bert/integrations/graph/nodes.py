"""Following edges and constants through a GraphDef and its function library."""

from __future__ import annotations

import os
from typing import Any, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence

from ...runtime.events import Column
from ...storage import files
from ..compat import graphs, tf

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS_OVER_DATASETS = ("ScanDataset", "ReduceDataset")  # AutoGraph's `for`.
_CONDITIONS = ("If", "StatelessIf")
# How a strategy asks all of its replicas whether they have a batch.
_VOTES = ("AddN", "Collective", "Concat", "Greater", "LogicalAnd", "Pack", "Split", "Sum")
_SIGNS = {"Add": 1, "AddV2": 1, "Sub": -1}
_MOST_NUMBERS = 1 << 16
_RESHAPES = ("Reshape", "ExpandDims", "Squeeze", "RandomShuffle", "Cast")
_IDENTITIES = (
    *("EnsureShape", "Enter", "Identity", "PlaceholderWithDefault", "PreventGradient"),
    *("RefEnter", "Snapshot", "StopGradient", "TPUReplicatedInput"),
)


class Element(NamedTuple):
    """A function argument that is one component of a dataset's elements."""

    component: int
    values: Sequence[Any] | None  # All that it takes over the dataset, if they are constants.
    columns: Collection[Column] = ()  # Those whose values it holds.


class Edge(NamedTuple):
    scope: Scope
    name: str  # "node", "node:1", or inside a function "node:output:0".

    @property
    def node(self) -> Any:
        """None for a function's argument."""
        return self.scope.nodes.get(self.name.partition(":")[0])

    @property
    def slot(self) -> int:
        """Among all of the node's outputs."""
        _, *port, number = self.name.split(":") if ":" in self.name else ("", "0")
        return int(number) + (graphs.first_output(self.node, port[0]) if port else 0)

    @property
    def inputs(self) -> list[Edge]:
        return self.scope.inputs(self.node)

    @property
    def op(self) -> str:
        return "" if self.node is None else self.node.op


class Scope:
    """A graph, or one call of a function with what its arguments stand for."""

    def __init__(
        self,
        nodes: Any,
        library: dict[str, Any],
        arguments: dict[str, Edge | Element] | None = None,
        fed: Mapping[str, Any] | None = None,
    ) -> None:
        self.fed = fed or {}  # By node, what a run feeds it: a value, or the Edge of a dataset.
        self.nodes = {node.name: node for node in nodes}
        self.results: list[Edge] = []
        self.graph = self  # The outermost scope.
        self.library = library
        self._callees: dict[tuple[str, str], Scope] = {}
        self._arguments = arguments or {}

    @classmethod
    def of(cls, graph_def: Any, fed: Mapping[str, Any] | None = None) -> Scope:
        library = {function.signature.name: function for function in graph_def.library.function}
        return cls(graph_def.node, library, fed=fed)

    def inputs(self, node: Any) -> list[Edge]:
        return [Edge(self, name) for name in node.input if not name.startswith("^")]

    def call(self, function_name: str, arguments: Sequence[Edge | Element]) -> Scope:
        function = self.library[function_name]
        names = [argument.name for argument in function.signature.input_arg]
        scope = Scope(function.node_def, self.library, dict(zip(names, arguments)))
        scope.graph = self.graph
        scope.results = [
            Edge(scope, function.ret[out.name]) for out in function.signature.output_arg
        ]
        return scope

    def callee(
        self, node: Any, attribute: str = "f", arguments: Sequence[Edge] | None = None
    ) -> Scope:
        """The same object each time, so that its edges can be compared."""
        if (node.name, attribute) not in self._callees:
            name = node.attr[attribute].func.name
            given = self.inputs(node) if arguments is None else arguments
            self._callees[node.name, attribute] = self.call(name, given)
        return self._callees[node.name, attribute]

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
            elif node.op in LOOPS_OVER_DATASETS:
                yield from self._loop_body(node).walk()

    def awaits_input(self, node: Any) -> bool:
        """Whether it is a condition that holds as long as an iterator has a batch."""
        return node.op in _CONDITIONS and _tells_of_input(self.inputs(node)[0])

    def branch(self, node: Any) -> Scope:
        return self.callee(node, "then_branch", self.inputs(node)[1:])

    def _loop_body(self, node: Any) -> Scope:
        """The dataset's components appear as the node's own outputs, from -1 down."""
        rest, state = self.inputs(node)[1:], len(node.attr["Tstate"].list.type)
        width = len(self.library[node.attr["f"].func.name].signature.input_arg) - len(rest)
        elements = [Edge(self, f"{node.name}:{~component}") for component in range(width)]
        return self.callee(node, "f", [*rest[:state], *elements, *rest[state:]])

    def argument(self, name: str) -> Edge | Element | None:
        return self._arguments.get(name)


def _tells_of_input(edge: Edge) -> bool:
    found = origin(edge)
    if found is None or isinstance(found, Element):
        return False
    scope, node = found
    return node.op == "OptionalHasValue" or (
        node.op.startswith(_VOTES) and any(map(_tells_of_input, scope.inputs(node)))
    )


def producer(edge: Edge) -> Edge | Element:
    """Where a tensor is made: past calls, identities, optionals and a TPU's infeed."""
    while True:
        node, scope = edge.node, edge.scope
        if node is None:
            given = scope.argument(edge.name)
        elif node.name in scope.fed:
            given = scope.fed[node.name] if isinstance(scope.fed[node.name], Edge) else None
        else:
            given = _handed_on(edge)
        if not isinstance(given, Edge):
            return given or edge
        edge = given


def _handed_on(edge: Edge) -> Edge | None:
    node, scope = edge.node, edge.scope
    if node.op in _IDENTITIES:
        return edge.inputs[0]
    if node.op == "IdentityN":
        return edge.inputs[edge.slot]
    if node.op in CALLS:
        return scope.callee(node).results[edge.slot]
    if scope.awaits_input(node):
        return scope.branch(node).results[edge.slot]
    if node.op == "OptionalGetValue":
        optional = producer(edge.inputs[0])
        if isinstance(optional, Edge) and optional.op == "OptionalFromValue":
            return optional.inputs[edge.slot]
        if isinstance(optional, Edge) and optional.op == "IteratorGetNextAsOptional":
            return Edge(optional.scope, f"{optional.node.name}:{edge.slot}")
    if node.op == "InfeedDequeueTuple":
        for host, feeder in scope.graph.walk():  # On TensorFlow 2, the host's loop is a function.
            if feeder.op == "InfeedEnqueueTuple" and feeder.attr["dtypes"] == node.attr["dtypes"]:
                return host.inputs(feeder)[edge.slot]
    return None


def origin(edge: Edge) -> tuple[Scope, Any] | Element | None:
    """The node or dataset component whose values an edge carries, past ops that only reshape."""
    while True:
        found = producer(edge)
        if isinstance(found, Element) or found.node is None:
            return found if isinstance(found, Element) else None
        reshapes = found.op in _RESHAPES or (found.op == "Pack" and len(found.inputs) == 1)
        if not reshapes or found.node.name in found.scope.fed:
            return found.scope, found.node
        edge = found.inputs[0]


def name_behind(edge: Edge) -> str:
    """Of the node that makes an iterator, or stands for one."""
    found = origin(edge)
    return "" if found is None or isinstance(found, Element) else found[1].name


def shape_of(edge: Edge) -> tuple[int, ...] | None:
    """With -1 for an unknown size. The graph must have been written out with its shapes."""
    node = edge.node
    if node is None:
        given = edge.scope.argument(edge.name)
        return shape_of(given) if isinstance(given, Edge) else None
    listed = "output_shapes" if node.op.startswith("IteratorGetNext") else "_output_shapes"
    shapes = node.attr[listed].list.shape if listed in node.attr and edge.slot >= 0 else ()
    shape = next(iter(shapes[edge.slot :]), None)
    return None if shape is None or shape.unknown_rank else tuple(dim.size for dim in shape.dim)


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
    if node.op in _SIGNS:
        left, right = map(scalar, scope.inputs(node))
        are_numbers = isinstance(left, int) and isinstance(right, int)
        return [left + _SIGNS[node.op] * right] if are_numbers else None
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
        with graphs.eagerly():
            return _listed(tf.io.parse_tensor(tensor.SerializeToString(), dtype).numpy())
    is_small = (dtype.is_integer or dtype.is_bool) and _size(tensor) <= _MOST_NUMBERS
    if is_small or dtype == tf.string:
        return _listed(tf.make_ndarray(tensor))
    return None if _size(tensor) else []


def _listed(values: Any) -> list[Any]:
    import numpy

    flat = numpy.ravel(values).tolist()
    return [os.fsdecode(value) if isinstance(value, bytes) else value for value in flat]
