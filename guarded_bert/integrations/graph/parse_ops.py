"""Reads the feature spec from the ops that parse Examples, in any version of TensorFlow."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any

from ...records.expectation import Parsed
from ...records.format.example import BYTES, FLOAT, INT64
from ...runtime.events import Column
from .nodes import Edge, Element, Scope, constant, is_empty, origin, producer, scalar

_FLOAT32, _FLOAT64, _INT32, _STRING, _INT64 = 1, 2, 3, 7, 9  # DataType numbers.
_KINDS = {_FLOAT32: FLOAT, _STRING: BYTES, _INT64: INT64}
_PARSERS = ("ParseSingleExample", "ParseExample", "ParseExampleV2")
_REARRANGING_OPS = ("ExpandDims", "Pad", "Reshape", "Squeeze", "Transpose")
_EXACT_TYPES = (_FLOAT32, _FLOAT64, _INT32, _INT64)  # A cast to these keeps an id as it is.


def columns_on(edge: Edge) -> frozenset[Column]:
    """Returns the features whose values a tensor in a dataset's function holds unchanged.

    The result is empty if the tensor is computed from them, or holds other values too.
    """
    found = producer(edge)
    if isinstance(found, Element):
        return frozenset(found.columns)
    op, node = found.op, found.node
    if op in _REARRANGING_OPS or (op == "Cast" and node.attr["DstT"].type in _EXACT_TYPES):
        return columns_on(found.inputs[0])
    if op in ("Slice", "StridedSlice"):
        return frozenset(each._replace(is_part=True) for each in columns_on(found.inputs[0]))
    if op == "RaggedTensorToVariant":
        return columns_on(found.inputs[-1])
    if op == "SparseToDense" and scalar(found.inputs[3]) == 0:
        return columns_on(found.inputs[2])
    if op not in _PARSERS or "_values:" not in found.name:
        return frozenset()
    return _parsed_columns(found)


def _parsed_columns(output: Edge) -> frozenset[Column]:
    """Returns the feature that an output of a parse op holds, for each set of files it parses."""
    _, port, number = output.name.split(":")
    sparse = len(output.node.attr["sparse_types"].list.type)
    dense = len(output.node.attr["Tdense"].list.type)
    # The spec lists the sparse features, then the dense ones, and then the ragged ones.
    first = {"sparse_values": 0, "dense_values": sparse}.get(port, sparse + dense)
    spec, records = spec_of(output.scope, output.node), columns_on(output.inputs[0])
    if not spec:
        return frozenset()
    return frozenset(Column(raw.files, spec[first + int(number)].name) for raw in records)


def features_behind(edge: Edge) -> list[str]:
    """Returns the names of the features that an op in a dataset's function depends on."""
    queue, names = list(edge.inputs), []
    for each in queue:
        features = [column.feature for column in columns_on(each) if column.feature]
        found = producer(each)
        names += features
        if not features and isinstance(found, Edge) and found.op not in ("", *_PARSERS):
            queue += [feeding for feeding in found.inputs if feeding not in queue]
    return list(dict.fromkeys(names))


def specs_in(function: Scope) -> dict[int, list[Parsed]]:
    """Returns the features that a map function parses, by component of its input."""
    specs: dict[int, list[Parsed]] = {}
    for scope, node in function.walk():
        if node.op in _PARSERS:
            source, spec = origin(scope.inputs(node)[0]), spec_of(scope, node)
            if isinstance(source, Element) and spec is not None:
                specs.setdefault(source.component, []).extend(spec)
    return specs


def casts_to_int32(function: Scope) -> bool:
    """Returns whether a map function casts all of its int64 features to int32, as BERT's does."""
    parsed = casts = 0
    for _, node in function.walk():
        attr = node.attr
        if node.op == "Cast" and attr["SrcT"].type == _INT64 and attr["DstT"].type == _INT32:
            casts += 1
        if "Tdense" in attr:
            parsed += list(attr["Tdense"].list.type).count(_INT64)
    return 0 < parsed <= casts


def spec_of(scope: Scope, node: Any) -> list[Parsed] | None:
    """Returns the features that a parse op reads, or None if their names are not constants.

    The sparse features come first, then the dense ones, and then the ragged ones.
    """
    inputs, attr = scope.inputs(node), node.attr
    sparse_types = list(attr["sparse_types"].list.type)
    dense_types = list(attr["Tdense"].list.type)
    ragged_types = list(attr["ragged_value_types"].list.type)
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
        spec.append(_dense_feature(next(names), dtype, shape, default))
    return spec + [Parsed(next(names), _KINDS[dtype], None, False) for dtype in ragged_types]


def _dense_feature(name: str, dtype: int, shape: Any, default: Edge) -> Parsed:
    """Describes a FixedLenFeature or, if its first size is unknown, a FixedLenSequenceFeature."""
    dims = tuple(dim.size for dim in shape.dim)
    if -1 in dims:
        values_per_step = functools.reduce(operator.mul, dims[1:], 1)
        return Parsed(name, _KINDS[dtype], None, False, values_per_step)
    is_required = is_empty(default)
    return Parsed(name, _KINDS[dtype], dims, is_required)
