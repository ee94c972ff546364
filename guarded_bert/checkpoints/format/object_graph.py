"""The tree of objects that tf.train.Checkpoint saves beside its tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...families.variables import Variable
from ...storage import files, limits
from ...storage.wire import Malformed, fields, read_varint
from ..object_tree import Node, ObjectTree
from .checkpoint import OBJECT_GRAPH, Checkpoint, Tensor, field_of

_LENGTH_CHECKSUM = 4


class SavedObjects(NamedTuple):
    tree: ObjectTree
    tensors: dict[int, Tensor]  # Of the nodes that are variables.
    own_names: dict[int, str]  # What those variables called themselves.
    slots: dict[int, tuple[int, int]]  # A slot's node, to its optimizer's and its variable's.


def read_objects(checkpoint: Checkpoint) -> SavedObjects | None:
    """None if the checkpoint is name-based, or its tree is damaged, which `DataCheck` reports."""
    graph = checkpoint.tensors.get(OBJECT_GRAPH)
    if graph is None or len(graph.pieces) != 1 or graph.size > limits.INDEX_BYTES:
        return None
    (piece,) = graph.pieces
    try:
        data = files.read_range(checkpoint.shard_path(piece.shard), piece.offset, piece.size)
        start = read_varint(data, 0, len(data))[1] + _LENGTH_CHECKSUM
        return _parse(_repeated(data[start:], 1), checkpoint)
    except (FileNotFoundError, Malformed):
        return None


def _parse(messages: list[bytes], checkpoint: Checkpoint) -> SavedObjects:
    nodes, tensors, own_names, slots = [], {}, {}, {}
    for number, message in enumerate(messages):
        children = {_text(child, 2): field_of(child, 1, 0) for child in _entries(message, 1)}
        if not all(0 <= child < len(messages) for child in children.values()):
            raise Malformed("an object refers to one that is not there")
        variable = None
        for value in _entries(message, 2):
            tensor = checkpoint.tensors.get(_text(value, 3))
            if tensor and _text(value, 1) == "VARIABLE_VALUE":
                tensors[number], own_names[number] = tensor, _text(value, 2)
                variable = Variable(tensor.name, tensor.shape, tensor.dtype)
        for slot in _entries(message, 3):
            slots[field_of(slot, 3, 0)] = (number, field_of(slot, 1, 0))
        nodes.append(Node(children, variable))
    if not nodes:
        raise Malformed("there is no root object")
    return SavedObjects(ObjectTree(nodes), tensors, own_names, slots)


def _repeated(message: bytes, number: int) -> list[bytes]:
    return [field_of({n: value}, n, b"") for n, value in fields(message) if n == number]


def _entries(message: bytes, number: int) -> list[dict[int, Any]]:
    return [dict(fields(entry)) for entry in _repeated(message, number)]


def _text(entry: dict[int, Any], number: int) -> str:
    return field_of(entry, number, b"").decode("utf-8", "surrogateescape")
