"""Following edges and constants through a GraphDef and its function library."""

from __future__ import annotations

import os
import struct
from typing import Any, NamedTuple, Sequence

from ...storage import files
from ...storage.wire import read_varint

_STRING, _BOOL, _INT32, _INT64 = 7, 10, 3, 9
_PASS_THROUGH = {
    "Identity",
    "Reshape",
    "ExpandDims",
    "Squeeze",
    "RandomShuffle",
    "EnsureShape",
    "Cast",
}


class Element(NamedTuple):
    """A function argument that is one component of a dataset's elements."""

    component: int
    values: Sequence[Any] | None  # All that it takes over the dataset, if they are constants.


class Edge(NamedTuple):
    scope: Scope
    name: str  # "node", "node:1", or inside a function "node:output:0".


class Scope:
    """A graph, or one call of a function with what its arguments stand for."""

    def __init__(
        self,
        nodes: Any,
        library: dict[str, Any],
        arguments: dict[str, Edge | Element] | None = None,
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.results: list[Edge] = []
        self._library = library
        self._arguments = arguments or {}

    @classmethod
    def of(cls, graph_def: Any) -> Scope:
        return cls(graph_def.node, {f.signature.name: f for f in graph_def.library.function})

    def inputs(self, node: Any) -> list[Edge]:
        return [Edge(self, name) for name in node.input if not name.startswith("^")]

    def call(self, function_name: str, arguments: Sequence[Edge | Element]) -> Scope:
        function = self._library[function_name]
        names = [argument.name for argument in function.signature.input_arg]
        scope = Scope(function.node_def, self._library, dict(zip(names, arguments)))
        scope.results = [
            Edge(scope, function.ret[out.name]) for out in function.signature.output_arg
        ]
        return scope

    def argument(self, name: str) -> Edge | Element | None:
        return self._arguments.get(name)


def origin(edge: Edge) -> tuple[Scope, Any] | Element | None:
    """The node or dataset component whose values an edge carries, past ops that only reshape."""
    while True:
        name = edge.name.split(":")[0]
        node = edge.scope.nodes.get(name)
        if node is None:
            bound = edge.scope.argument(name)
            if not isinstance(bound, Edge):
                return bound
            edge = bound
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
    size, content = _size(tensor), tensor.tensor_content
    values: list[Any]
    if size == 0:
        return []
    if tensor.dtype == _STRING:
        strings = _packed_strings(content, size) if content else tensor.string_val
        values = [os.fsdecode(string) for string in strings] or [""]
    elif tensor.dtype in (_BOOL, _INT32, _INT64) and size <= 1 << 16:
        code = {_BOOL: "?", _INT32: "i", _INT64: "q"}[tensor.dtype]
        listed = [*tensor.bool_val, *tensor.int_val, *tensor.int64_val]
        values = list(struct.unpack(f"<{size}{code}", content)) if content else listed or [0]
    else:
        return None
    return values + values[-1:] * (size - len(values))  # A repeated last value is stored once.


def _packed_strings(content: bytes, count: int) -> list[bytes]:
    """Eager datasets store all the lengths, then all the bytes; `make_ndarray` cannot read that."""
    lengths, at = [], 0
    for _ in range(count):
        length, at = read_varint(content, at, len(content))
        lengths.append(length)
    strings = []
    for length in lengths:
        strings.append(content[at : at + length])
        at += length
    return strings
