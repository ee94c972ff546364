"""Follows tensors and constants through a GraphDef and its function library."""

from __future__ import annotations

import os
from typing import Any, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence, Union

from ...runtime.events import Column
from ...storage import files
from ..compat import graphs, tf

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS_OVER_DATASETS = ("ScanDataset", "ReduceDataset")  # What AutoGraph makes of a `for`.
SWITCHES = ("Switch", "RefSwitch")
_CONDITIONS = ("If", "StatelessIf")
_CASES = ("Case", "StatelessCase")
_WHILES = ("While", "StatelessWhile")
CALLERS = (*CALLS, *_CONDITIONS, *_CASES, *_WHILES)
# The ops with which a distribution strategy asks all of its replicas whether they have a batch.
_REPLICA_REDUCTIONS = (
    "AddN",
    "Collective",
    "Concat",
    "Greater",
    "LogicalAnd",
    "Pack",
    "Split",
    "Sum",
)
_OPTIONALS = ("IteratorGetNextAsOptional", "OptionalFromValue")
_SIGNS = {"Add": 1, "AddV2": 1, "Sub": -1}
_MOST_CONSTANT_VALUES = 1 << 16
_RESHAPES = ("Reshape", "ExpandDims", "Squeeze", "RandomShuffle", "Cast")
_IDENTITIES = (
    *("EnsureShape", "Enter", "Identity", "PlaceholderWithDefault", "PreventGradient"),
    *("RefEnter", "Snapshot", "StopGradient", "TPUReplicatedInput", *SWITCHES),
)


class Element(NamedTuple):
    """A function argument that is one component of a dataset's elements."""

    component: int
    values: Sequence[Any] | None  # Its values in all elements, if they are constants.
    columns: Collection[Column] = ()  # The features whose values it holds.


class Edge(NamedTuple):
    """A tensor, given by its name in a graph or in one call of a function."""

    scope: Scope
    name: str  # "node", "node:1", or inside a function "node:output:0".

    @property
    def node(self) -> Any:
        """The NodeDef that outputs the tensor, or None for a function's argument."""
        return self.scope.nodes.get(self.name.partition(":")[0])

    @property
    def slot(self) -> int:
        """The tensor's index among all of its node's outputs."""
        if ":" not in self.name:
            return 0
        _, *port, number = self.name.split(":")
        return int(number) + (graphs.first_output(self.node, port[0]) if port else 0)

    @property
    def inputs(self) -> list[Edge]:
        """The tensors that its node takes."""
        return self.scope.inputs(self.node)

    @property
    def op(self) -> str:
        """The type of its node's op, or "" for a function's argument."""
        return "" if self.node is None else self.node.op


class Branch(NamedTuple):
    """A branch of a `tf.cond` or a `tf.switch_case`."""

    condition: Edge
    number: int  # It runs if the condition has this value. True is 1.
    cases: int = 0  # Of a `switch_case`, whose last branch takes any other value too.


class Loop(NamedTuple):
    """The body of a loop."""

    condition: Edge  # Whether it goes on.


Block = Union[Branch, Loop]


class Scope:
    """The nodes of a graph, or of one call of a function.

    Args:
        nodes: The NodeDefs.
        library: The graph's FunctionDefs, by name.
        arguments: What the caller passes for each argument of the function.
        fed: What a run feeds, by node: a value, or the Edge of a dataset.
    """

    def __init__(
        self,
        nodes: Any,
        library: dict[str, Any],
        arguments: dict[str, Edge | Element] | None = None,
        fed: Mapping[str, Any] | None = None,
    ) -> None:
        self.fed = fed or {}
        self.nodes = {node.name: node for node in nodes}
        self.results: list[Edge] = []  # What the function returns.
        self.graph = self  # The outermost scope.
        self.caller: Edge | None = None  # The node that calls the function.
        self.block: Block | None = None  # What the function is, if it is a branch or a loop's body.
        # The arguments that change between iterations, each with its first and its next value.
        self.carried: dict[str, tuple[Edge, Edge]] = {}
        self.library = library
        self._callees: dict[tuple[str, str], Scope] = {}
        self._arguments = arguments or {}

    @classmethod
    def of(cls, graph_def: Any, fed: Mapping[str, Any] | None = None) -> Scope:
        """Returns the outermost scope of a GraphDef."""
        library = {function.signature.name: function for function in graph_def.library.function}
        return cls(graph_def.node, library, fed=fed)

    def inputs(self, node: Any) -> list[Edge]:
        """Returns the tensors that a node takes, without its control inputs."""
        return [Edge(self, name) for name in node.input if not name.startswith("^")]

    def call(self, function_name: str, arguments: Sequence[Edge | Element]) -> Scope:
        """Returns a new scope for a call of a library function with these arguments."""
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
        """Returns the scope of the function that a node names in `attribute`.

        The arguments default to the node's inputs. The scope is cached, so that its edges compare
        equal from one call to the next.
        """
        given = self.inputs(node) if arguments is None else arguments
        return self._called(node, node.attr[attribute].func.name, given)

    def walk(
        self, nodes: Iterable[Any] | None = None, *, all_branches: bool = False
    ) -> Iterator[tuple[Scope, Any]]:
        """Yields the nodes, all by default, and those of the functions that they call.

        Each comes with its scope. A branch that may not run is left out, unless `all_branches`.
        """
        for node in self.nodes.values() if nodes is None else nodes:
            yield self, node
            for scope in self._scopes_run_by(node, all_branches):
                yield from scope.walk(all_branches=all_branches)

    def awaits_input(self, node: Any) -> bool:
        """Returns whether the node is an `If` that is true while an iterator has a batch."""
        return node.op in _CONDITIONS and is_has_next(self.inputs(node)[0])

    def branch(self, node: Any, number: int = 1) -> Scope:
        """Returns the scope of one branch of an `If` or a `Case`, by default the true one."""
        condition, *arguments = self.inputs(node)
        if node.op in _CASES:
            functions = node.attr["branches"].list.func
            function, block = functions[number], Branch(condition, number, len(functions))
        else:
            function = node.attr["then_branch" if number else "else_branch"].func
            block = Branch(condition, number)
        scope = self._called(node, function.name, arguments)
        scope.block = block
        return scope

    def _called(self, node: Any, function: str, arguments: Sequence[Edge]) -> Scope:
        """Returns the cached scope of a function that a node calls."""
        if (node.name, function) not in self._callees:
            scope = self._callees[node.name, function] = self.call(function, arguments)
            scope.caller = Edge(self, node.name)
        return self._callees[node.name, function]

    def _scopes_run_by(self, node: Any, all_branches: bool) -> list[Scope]:
        """Returns the scopes of the functions that a node runs as a part of its own graph."""
        if node.op in CALLS:
            return [self.callee(node)]
        if node.op in _WHILES:
            return [self._while_body(node)]
        if node.op in LOOPS_OVER_DATASETS:
            return [self._dataset_loop_body(node)]
        if self.awaits_input(node):
            return [self.branch(node)]
        if all_branches and node.op in (*_CONDITIONS, *_CASES):
            count = len(node.attr["branches"].list.func) if node.op in _CASES else 2
            return [self.branch(node, number) for number in range(count)]
        return []

    def _while_body(self, node: Any) -> Scope:
        """Returns the scope of a `While`'s body."""
        body = self.callee(node, "body")
        if body.block is None:
            arguments = self.library[node.attr["body"].func.name].signature.input_arg
            body.carry(arguments, body.results)
            variables = [Edge(body, argument.name) for argument in arguments]
            body.block = Loop(self.callee(node, "cond", variables).results[0])
        return body

    def _dataset_loop_body(self, node: Any) -> Scope:
        """Returns the scope of the body of a loop over a dataset.

        The components of an element have no tensor in this scope. They are represented as extra
        outputs of the loop's node, with the slots -1, -2 and so on.
        """
        rest, state = self.inputs(node)[1:], len(node.attr["Tstate"].list.type)
        arguments = self.library[node.attr["f"].func.name].signature.input_arg
        width = len(arguments) - len(rest)
        elements = [Edge(self, f"{node.name}:{~component}") for component in range(width)]
        body = self.callee(node, "f", [*rest[:state], *elements, *rest[state:]])
        body.carry(arguments[:state], body.results)
        return body

    def carry(self, arguments: Sequence[Any], results: Sequence[Edge]) -> None:
        """Moves to `carried` each argument of a loop's body that the body changes."""
        for argument, result in zip(arguments, results):
            first = self._arguments.get(argument.name)
            if not isinstance(first, Edge) or argument.type == graphs.RESOURCE:
                continue
            found = producer(first)
            following = result
            while following.op == "Identity":
                following = following.inputs[0]
            # A loop may take each batch at the end of the iteration before.
            start = found.op if isinstance(found, Edge) else ""
            is_batch = start in _OPTIONALS or start == following.op == "IteratorGetNext"
            if following.name != argument.name and not is_batch:
                self.carried[argument.name] = first, result
                del self._arguments[argument.name]

    def argument(self, name: str) -> Edge | Element | None:
        """Returns what the caller passes for a function's argument, if that is known."""
        return self._arguments.get(name)


def is_has_next(edge: Edge) -> bool:
    """Returns whether the tensor says if an iterator has another batch."""
    found = origin(edge)
    if found is None or isinstance(found, Element):
        return False
    scope, node = found
    return node.op == "OptionalHasValue" or (
        node.op.startswith(_REPLICA_REDUCTIONS) and any(map(is_has_next, scope.inputs(node)))
    )


def producer(edge: Edge) -> Edge | Element:
    """Returns the tensor or dataset component that an edge is merely a copy of.

    This looks through function calls, identities, optionals and a TPU's infeed.
    """
    while True:
        node, scope = edge.node, edge.scope
        if node is None:
            given = scope.argument(edge.name)
        elif node.name in scope.fed:
            given = scope.fed[node.name] if isinstance(scope.fed[node.name], Edge) else None
        else:
            given = _forwarded_tensor(edge)
        if not isinstance(given, Edge):
            return given or edge
        edge = given


def _forwarded_tensor(edge: Edge) -> Edge | None:
    """Returns the tensor that the edge's node passes on unchanged, or None if it computes."""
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
    """Returns the node, with its scope, or the dataset component whose values an edge carries.

    Unlike `producer`, this also looks through reshapes, casts and shuffles. Returns None for a
    function's argument whose value is unknown.
    """
    while True:
        found = producer(edge)
        if isinstance(found, Element):
            return found
        if found.node is None:
            return None
        reshapes = found.op in _RESHAPES or (found.op == "Pack" and len(found.inputs) == 1)
        if not reshapes or found.node.name in found.scope.fed:
            return found.scope, found.node
        edge = found.inputs[0]


def name_behind(edge: Edge) -> str:
    """Returns the name of the node that an edge comes from, such as an iterator, or ""."""
    found = origin(edge)
    return "" if found is None or isinstance(found, Element) else found[1].name


def shape_of(edge: Edge) -> tuple[int, ...] | None:
    """Returns a tensor's static shape, with -1 for an unknown size, or None for an unknown rank.

    The GraphDef must have been made with `add_shapes=True`.
    """
    node = edge.node
    if node is None:
        if edge.name in edge.scope.carried:
            first, following = map(shape_of, edge.scope.carried[edge.name])
            return first if first == following else None
        given = edge.scope.argument(edge.name)
        return shape_of(given) if isinstance(given, Edge) else None
    attribute = "output_shapes" if node.op.startswith("IteratorGetNext") else "_output_shapes"
    if attribute not in node.attr:
        return None
    shapes, slot = node.attr[attribute].list.shape, edge.slot
    if not 0 <= slot < len(shapes) or shapes[slot].unknown_rank:
        return None
    return tuple(dim.size for dim in shapes[slot].dim)


def constant(edge: Edge) -> Sequence[Any] | None:
    """Returns a tensor's strings, integers or booleans, flattened, or None if not constant."""
    found = origin(edge)
    if found is None:
        return None
    if isinstance(found, Element):
        return found.values
    scope, node = found
    if node.name in scope.fed:
        return _flat_list(scope.fed[node.name])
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
    # A pattern that matches no file is kept, so that it can be reported.
    return [path for pattern in values for path in files.glob(pattern) or [pattern]]


def scalar(edge: Edge) -> Any:
    """Returns the single value that a constant tensor holds, or None."""
    values = constant(edge)
    return values[0] if values and len(set(values)) == 1 else None


def is_empty(edge: Edge) -> bool:
    """Returns whether the tensor is a constant with no values."""
    found = origin(edge)
    if found is None or isinstance(found, Element) or found[1].op != "Const":
        return False
    return _num_elements(found[1].attr["value"].tensor) == 0


def _num_elements(tensor: Any) -> int:
    size = 1
    for dim in tensor.tensor_shape.dim:
        size *= dim.size
    return size


def _tensor_values(tensor: Any) -> Sequence[Any] | None:
    """Returns a TensorProto's values, or None if they are floats or too many integers."""
    dtype = tf.as_dtype(tensor.dtype)
    if dtype == tf.string and tensor.tensor_content:
        # An eager dataset packs its strings in a way that only TensorFlow's kernel reads.
        with graphs.eagerly():
            return _flat_list(tf.io.parse_tensor(tensor.SerializeToString(), dtype).numpy())
    is_small = (dtype.is_integer or dtype.is_bool) and _num_elements(
        tensor
    ) <= _MOST_CONSTANT_VALUES
    if is_small or dtype == tf.string:
        return _flat_list(tf.make_ndarray(tensor))
    return None if _num_elements(tensor) else []


def _flat_list(values: Any) -> list[Any]:
    """Returns the values as a flat list, with bytes decoded as file names are."""
    import numpy

    flat = numpy.ravel(values).tolist()
    return [os.fsdecode(value) if isinstance(value, bytes) else value for value in flat]
