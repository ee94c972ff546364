"""Tells how much of a batch an index depends on, and so what a single row proves about it.

An op that is not known to keep rows apart is taken to mix them.
"""

from __future__ import annotations

from typing import Any

import numpy

from ...runtime.events import Extent
from .computations import Computation
from .nodes import constant, shape_of
from .terms import CONSTANT, DIMENSION, INPUT, ITEM, OP, RANDOM, Term

_ELEMENTWISE = frozenset(
    "Abs Add AddV2 AsString BitwiseAnd BitwiseOr BitwiseXor Bucketize Cast Ceil ClipByValue Equal "
    "Floor FloorDiv FloorMod Greater GreaterEqual LeftShift Less LessEqual LogicalAnd LogicalNot "
    "LogicalOr Maximum Minimum Mod Mul Neg NotEqual RealDiv Relu RightShift Round Select SelectV2 "
    "Sign StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber Sub "
    "TruncateDiv".split()
)
# These keep every value of their first input, or in the case of `Where` only say where some are.
_KEEPING = ("BroadcastTo", "ExpandDims", "Reshape", "Squeeze", "Tile", "Where")
_UNIFORM = ("Fill", "OnesLike", "ZerosLike")
_ALONG_AN_AXIS = ("All", "Any", "ArgMax", "ConcatV2", "Cumsum", "Max", "Min", "Sum")
_GATHERS = ("GatherNd", "GatherV2")
_SELECTING = (
    *("Pack", "Pad", "Slice", "Split", "SplitV", "StridedSlice", "Transpose", "Unpack"),
    *("TensorListFromTensor", "TensorListGetItem", "ConcatV2", *_GATHERS),
)


def extent_of(computation: Computation) -> Extent:
    """Returns how much of a batch decides whether an index is in range."""
    deciding = [*(each.term for each in computation.conditions), *computation.carried_terms]
    if any(term.values for term in (*deciding, computation.size)):
        return Extent.BATCH
    extent = _extent(computation.index, {})
    if computation.conditions or computation.size.kind != CONSTANT:
        return max(extent, Extent.PLACE)
    return extent


def _extent(term: Term, known: dict[Term, Extent]) -> Extent:
    """Returns the widest extent among a term's ops. `known` holds those found so far."""
    if term not in known:
        if not term.values:
            known[term] = Extent.PLACE if _counts_rows(term) else Extent.ROW
        elif term.kind == OP and term.payload.op in _UNIFORM:
            known[term] = Extent.ROW
        else:
            inputs = (_extent(each, known) for each in term.inputs if each.values)
            known[term] = max([_extent_of_op(term), *inputs])
    return known[term]


def _extent_of_op(term: Term) -> Extent:
    """Returns the extent of a term's last op, given that it takes values of the batch."""
    if term.kind != OP:
        return {INPUT: Extent.ROW, ITEM: Extent.PLACE}.get(term.kind, Extent.BATCH)
    edge = term.payload
    if edge.op in _ELEMENTWISE:
        shape = shape_of(edge)
        others = (each for each in term.inputs if not each.values)
        return Extent.PLACE if any(_differs_by_row(each, shape) for each in others) else Extent.ROW
    if edge.op in _KEEPING or (edge.op == "Unique" and edge.slot == 0):
        return Extent.ROW
    if edge.op == "Split" and "InfeedQueue" in edge.name:  # Among a TPU's cores, which are alike.
        return Extent.ROW
    if edge.op in _ALONG_AN_AXIS and _spares_first_axis(term):
        return Extent.ROW
    if edge.op == "StridedSlice" and _takes_all_rows(edge.node):
        return Extent.ROW
    if edge.op in _GATHERS and term.inputs[1].values:  # A boolean mask, or a constant table.
        is_per_row = _is_where(term.inputs[1]) or not term.inputs[0].needs
        return Extent.ROW if is_per_row else Extent.BATCH
    return Extent.PLACE if edge.op in _SELECTING else Extent.BATCH


def _counts_rows(term: Term) -> bool:
    """Returns whether a term that takes no values of the batch depends on its number of rows."""
    if term.kind == DIMENSION:
        return bool(term.payload == 0 and term.needs)
    op = term.payload.op if term.kind == OP else ""
    if term.kind == RANDOM or op in _UNIFORM:
        return False
    if op in ("Shape", "Size"):
        return bool(term.needs)
    return any(map(_counts_rows, term.inputs[:1] if op in _KEEPING else term.inputs))


def _differs_by_row(operand: Term, result: tuple[int, ...] | None) -> bool:
    """Returns whether an operand that takes no values of the batch has an entry for each row."""
    if _counts_rows(operand):
        return True
    if operand.kind == CONSTANT:
        shape = numpy.shape(operand.payload)
    elif operand.kind != OP or operand.payload.op in _UNIFORM or not _is_varied(operand):
        return False
    else:
        shape = shape_of(operand.payload)
    if shape is None or result is None:
        return shape != ()
    return bool(shape) and len(shape) == len(result) and shape[0] != 1


def _is_varied(term: Term) -> bool:
    """Returns whether a term that takes no values of the batch may have unequal entries."""
    if term.kind != OP:
        return term.kind == CONSTANT and numpy.size(term.payload) > 1
    if term.payload.op in _ELEMENTWISE:
        return any(map(_is_varied, term.inputs))
    if term.payload.op in _UNIFORM or shape_of(term.payload) == ():
        return False
    return len(set(constant(term.payload) or (0, 1))) > 1


def _spares_first_axis(term: Term) -> bool:
    """Returns whether an op whose last input is its axis works within each row."""
    first, *_, axis = term.payload.inputs
    rank, axes = len(shape_of(first) or ()), constant(axis)
    return bool(rank and axes) and all(each % rank for each in axes or ())


def _takes_all_rows(node: Any) -> bool:
    """Returns whether a slice starts with `:` or `...`."""
    masks = {name: node.attr[f"{name}_mask"].i & 1 for name in ("begin", "end", "ellipsis")}
    return bool(masks["ellipsis"] or (masks["begin"] and masks["end"]))


def _is_where(term: Term) -> bool:
    """Returns whether a term is the positions at which a mask is true."""
    op = term.payload.op if term.kind == OP else ""
    return op == "Where" or (op in _KEEPING and _is_where(term.inputs[0]))
