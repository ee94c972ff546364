"""The parse spec, from the ops that TensorFlow's versions parse Examples with."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any

from ...records.expectation import Parsed
from ...records.format.example import BYTES, FLOAT, INT64
from ...runtime.events import Column
from .nodes import Edge, Element, Scope, constant, is_empty, origin, producer, scalar

_KINDS = {1: FLOAT, 7: BYTES, 9: INT64}  # By DataType number.
_INT32, _INT64 = 3, 9
_PARSERS = ("ParseSingleExample", "ParseExample", "ParseExampleV2")
_MOVERS = ("ExpandDims", "Pad", "Reshape", "Squeeze", "Transpose")
_EXACT_TYPES = (1, 2, _INT32, _INT64)


def columns_on(edge: Edge) -> frozenset[Column]:
    """The features whose values, and no others, an edge in a dataset's function holds."""
    found = producer(edge)
    if isinstance(found, Element):
        return frozenset(found.columns)
    op, node = found.op, found.node
    if op in _MOVERS or (op == "Cast" and node.attr["DstT"].type in _EXACT_TYPES):
        return columns_on(found.inputs[0])
    if op in ("Slice", "StridedSlice"):
        return frozenset(each._replace(is_part=True) for each in columns_on(found.inputs[0]))
    if op == "RaggedTensorToVariant":
        return columns_on(found.inputs[-1])
    if op == "SparseToDense" and scalar(found.inputs[3]) == 0:
        return columns_on(found.inputs[2])
    if op not in _PARSERS or "_values:" not in found.name:
        return frozenset()
    _, port, number = found.name.split(":")
    sparse, dense = (len(node.attr[key].list.type) for key in ("sparse_types", "Tdense"))
    first = {"sparse_values": 0, "dense_values": sparse}.get(port, sparse + dense)
    spec, records = spec_of(found.scope, node), columns_on(found.inputs[0])
    return frozenset(Column(raw.files, spec[first + int(number)].name) for raw in records if spec)


def features_behind(edge: Edge) -> list[str]:
    """The features that an op in a dataset's function computes with."""
    queue, names = list(edge.inputs), []
    for each in queue:
        features = [column.feature for column in columns_on(each) if column.feature]
        found = producer(each)
        names += features
        if not features and isinstance(found, Edge) and found.op not in ("", *_PARSERS):
            queue += [feeding for feeding in found.inputs if feeding not in queue]
    return list(dict.fromkeys(names))


def specs_in(function: Scope) -> dict[int, list[Parsed]]:
    """What a map function parses from each component of its input."""
    specs: dict[int, list[Parsed]] = {}
    for scope, node in function.walk():
        if node.op in _PARSERS:
            source, spec = origin(scope.inputs(node)[0]), spec_of(scope, node)
            if isinstance(source, Element) and spec is not None:
                specs.setdefault(source.component, []).extend(spec)
    return specs


def casts_to_int32(function: Scope) -> bool:
    """Whether the function casts every int64 feature, as BERT's do; not just one or two."""
    nodes = [node for _, node in function.walk()]
    casts = sum(
        n.op == "Cast" and (n.attr["SrcT"].type, n.attr["DstT"].type) == (_INT64, _INT32)
        for n in nodes
    )
    parsed = sum(
        list(n.attr["Tdense"].list.type).count(_INT64) for n in nodes if "Tdense" in n.attr
    )
    return 0 < parsed <= casts


def spec_of(scope: Scope, node: Any) -> list[Parsed] | None:
    """None if the keys are computed."""
    inputs, attr = scope.inputs(node), node.attr
    dense_types, ragged_types = (
        list(attr["Tdense"].list.type),
        list(attr["ragged_value_types"].list.type),
    )
    sparse_types = list(attr["sparse_types"].list.type)
    keys: list[Any]
    if node.op == "ParseExampleV2":
        keys = [constant(edge) for edge in inputs[2:5]]
    elif node.op == "ParseExample":
        keys = [constant(edge) for edge in inputs[2 : 2 + len(sparse_types) + len(dense_types)]]
    else:
        keys = [
            list(map(os.fsdecode, attr[f"{kind}_keys"].list.s))
            for kind in ("sparse", "dense", "ragged")
        ]
    if any(group is None for group in keys):
        return None
    names = iter([name for group in keys for name in group])
    spec = [Parsed(next(names), _KINDS[dtype], None, False) for dtype in sparse_types]
    defaults = inputs[len(inputs) - len(dense_types) :]
    for dtype, shape, default in zip(dense_types, attr["dense_shapes"].list.shape, defaults):
        dims = tuple(dim.size for dim in shape.dim)
        name, kind = next(names), _KINDS[dtype]
        if -1 in dims:
            spec.append(
                Parsed(name, kind, None, False, functools.reduce(operator.mul, dims[1:], 1))
            )
        else:
            spec.append(Parsed(name, kind, dims, is_empty(default)))
    return spec + [Parsed(next(names), _KINDS[dtype], None, False) for dtype in ragged_types]
