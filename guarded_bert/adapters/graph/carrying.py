"""Following a tensor back through the ops that move its values about and change none."""

from __future__ import annotations

from typing import Any, Iterator

from ..compat import tf
from .nodes import CALLS, Edge, Element

# The op, and which of its inputs holds the values.
_MOVERS = {
    **dict.fromkeys(
        "BroadcastTo Enter EnsureShape ExpandDims Identity Pad PadV2 PlaceholderWithDefault "
        "Reshape Snapshot Squeeze StopGradient Tile Transpose".split(),
        0,
    ),
    "SparseToDense": 2,
}
_SPLITS = {"Split": 1, "SplitV": 0}
_SLICES = ("Slice", "StridedSlice", "Unpack")
_EXACT_TYPES = ("int32", "int64", "uint32", "uint64", "float32", "float64")


def carried(edge: Edge, whole: bool = True) -> Iterator[Edge | Element]:
    """The outputs and dataset components whose every value comes to this edge.

    Behind a split of the batch they are not `whole`: other towers take the other rows.
    """
    node, scope = edge.node, edge.scope
    if node is None:
        bound = scope.argument(edge.name)
        yield from carried(bound, whole) if isinstance(bound, Edge) else filter(None, [bound])
        return
    inputs = scope.inputs(node)
    if node.op in _MOVERS:
        sources = [inputs[_MOVERS[node.op]]]
    elif node.op == "Cast" and tf.as_dtype(node.attr["DstT"].type).name in _EXACT_TYPES:
        sources = inputs
    elif node.op == "IdentityN":
        sources = [inputs[edge.slot]]
    elif node.op in CALLS:
        sources = [scope.callee(node).results[edge.slot]]
    elif scope.awaits_input(node):
        sources = [scope.branch(node).results[edge.slot]]
    elif node.op == "OptionalGetValue":
        sources = list(_contents(inputs[0], edge.slot))
    elif node.op in ("Pack", "ConcatV2") and whole:
        sources = inputs[: node.attr["N"].i]
    elif node.op in _SPLITS and _keeps(inputs[_SPLITS[node.op]], edge, first_axis=1):
        sources, whole = [inputs[_SPLITS[node.op]]], False
    elif node.op in _SLICES and _keeps(inputs[0], edge, first_axis=0):
        sources = inputs[:1]
    elif node.op == "InfeedDequeueTuple":
        sources = [  # On TensorFlow 2, the host's loop is a function of its own.
            host.inputs(feeder)[edge.slot]
            for host, feeder in scope.graph.walk()
            if feeder.op == "InfeedEnqueueTuple" and _types(feeder) == _types(node)
        ]
    else:
        yield edge
        return
    for source in sources:
        yield from carried(source, whole)


def _contents(optional: Edge, slot: int) -> Iterator[Edge]:
    for found in carried(optional):
        if isinstance(found, Edge) and found.node.op == "OptionalFromValue":
            yield found.scope.inputs(found.node)[slot]
        elif isinstance(found, Edge) and found.node.op == "IteratorGetNextAsOptional":
            yield Edge(found.scope, f"{found.node.name}:{slot}")


def shape_of(edge: Edge) -> tuple[int, ...] | None:
    """With -1 for an unknown size. The graph must have been written out with its shapes."""
    node = edge.node
    if node is None:
        bound = edge.scope.argument(edge.name)
        if isinstance(bound, Edge):
            return shape_of(bound)
        shape = bound and bound.shape
    else:
        shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ()
        # A parse op has three outputs for each sparse feature ahead of its dense ones.
        sparse = len(node.attr["sparse_types"].list.type) if ":dense_values:" in edge.name else 0
        shape = next(iter(shapes[3 * sparse + edge.slot :]), None)
    return None if shape is None or shape.unknown_rank else tuple(dim.size for dim in shape.dim)


def _keeps(before: Edge, after: Edge, first_axis: int) -> bool:
    """Whether a cut leaves the axes from this one on as they were, but for those of size 1."""
    old, new = (
        None if shape is None else [size for size in shape[first_axis:] if size != 1]
        for shape in map(shape_of, (before, after))
    )
    # Only the batch's own size may be unknown.
    return old is not None and old == new and -1 not in old[1 - first_axis :]


def _types(node: Any) -> list[int]:
    return list(node.attr["dtypes"].list.type)
