"""A graph's variables, and the checkpoints that their initializers read."""

from __future__ import annotations

import os
from typing import Any, Iterator

from ...families.variables import Variable
from ..compat import tf, variables

_MOST_INITIALIZER_OPS = 64
_OUTSIDE_VALUES = (
    "RestoreV2",
    "Placeholder",
    "PyFunc",
    "ReadVariableOp",
    "Switch",
    "VariableV2",
    "LoadAndRemap",
    "If",
)


def describe(variable: Any, name: str | None = None, trainable: bool = False) -> Variable:
    saved_name, shape = variables.saved_as(variable)
    if shape is None and variable.shape.ndims is not None:
        shape = variable.shape.as_list()
    dtype = variable.dtype.base_dtype.name
    start = "random" if trainable else "constant"
    if trainable and not tf.executing_eagerly():
        start = start_given_by(variable.initializer)
    return Variable(
        name or saved_name, None if shape is None else tuple(shape), dtype, trainable, start
    )


def graph_variables() -> list[Variable]:
    trainable = {variable.name for variable in tf.trainable_variables()}
    described = (describe(v, trainable=v.name in trainable) for v in tf.global_variables())
    return list({variable.name: variable for variable in described}.values())


def initializer_loads() -> dict[str, dict[str, str]]:
    """By checkpoint, the tensor that each variable's initializer reads, whoever has set that."""
    loads: dict[str, dict[str, str]] = {}
    for variable in tf.global_variables():
        restore = next(
            (op for op in _feeding(variable.initializer) if op.type == "RestoreV2"), None
        )
        prefix, tensors = map(static_text, restore.inputs[:2]) if restore else (None, None)
        if prefix and tensors and len(tensors) == 1:
            loads.setdefault(prefix[0], {})[variables.saved_as(variable)[0]] = tensors[0]
    return loads


def static_text(tensor: Any) -> list[str] | None:
    value = tf.get_static_value(tensor)
    if value is None:
        return None
    return [os.fsdecode(text) for text in ([value] if isinstance(value, bytes) else value.flat)]


def start_given_by(assignment: Any) -> str:
    """Whether an op sets a variable to "random" values, to a "constant", or to "data"."""
    ops = list(_feeding(assignment))
    if any(op.type.startswith(_OUTSIDE_VALUES) for op in ops):
        return "data"
    if any("Random" in op.type or "TruncatedNormal" in op.type for op in ops):
        return "random"
    arrays = (
        op.get_attr("value").tensor_content
        for op in ops
        if op.type == "Const" and op.outputs[0].dtype.is_floating
    )
    return "data" if any(content.strip(b"\0") for content in arrays) else "constant"


def _feeding(assignment: Any) -> Iterator[Any]:
    """The ops that compute an assigned value, nearest first."""
    first = getattr(assignment, "op", assignment)
    queue = [] if first is None else [first]
    for op in queue:
        yield op
        values = list(op.inputs)[1:] if op.type.startswith("Assign") else op.inputs
        new = [
            other for other in (*(t.op for t in values), *op.control_inputs) if other not in queue
        ]
        queue += new[: _MOST_INITIALIZER_OPS - len(queue)]
