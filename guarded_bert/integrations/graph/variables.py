"""Describes a graph's variables, and finds the checkpoints that their initializers read."""

from __future__ import annotations

import os
from typing import Any, Iterator

from ...families.variables import Variable
from ..compat import tf, variables

_MOST_INITIALIZER_OPS = 64
# Ops whose values come from outside an initializer. Each is the start of an op's type.
_SOURCES_OF_VALUES = ("VariableV2", "VarHandleOp", "Placeholder", "RestoreV2", "LoadAndRemap")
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
    """Returns a TensorFlow variable's description, by default under its checkpoint name."""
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
    """Describes the default graph's global variables. A partitioned one appears once."""
    trainable = {variable.name for variable in tf.trainable_variables()}
    described = (describe(v, trainable=v.name in trainable) for v in tf.global_variables())
    return list({variable.name: variable for variable in described}.values())


def initializer_loads() -> dict[str, dict[str, str]]:
    """Returns what the default graph's initializers read, as `{checkpoint: {variable: tensor}}`.

    This is read from the ops, so it does not matter which function has set the initializers.
    """
    loads: dict[str, dict[str, str]] = {}
    for variable in tf.global_variables():
        restores = (op for op in _ops_behind(variable.initializer) if op.type == "RestoreV2")
        restore = next(restores, None)
        if restore is None:
            continue
        prefix, tensors = static_text(restore.inputs[0]), static_text(restore.inputs[1])
        if prefix and tensors and len(tensors) == 1:
            name, _ = variables.saved_as(variable)
            loads.setdefault(prefix[0], {})[name] = tensors[0]
    return loads


def static_text(tensor: Any) -> list[str] | None:
    """Returns the strings of a constant tensor as a flat list, or None if it is computed."""
    value = tf.get_static_value(tensor)
    if value is None:
        return None
    return [os.fsdecode(text) for text in ([value] if isinstance(value, bytes) else value.flat)]


def is_computed_from_itself(assignment: Any) -> bool:
    """Whether an op sets a variable to a function of its own value alone, as a broadcast does."""
    ops = list(_ops_behind(assignment))
    sources = [op for op in ops if op.type.startswith(_SOURCES_OF_VALUES)]
    return sources == [assignment.inputs[0].op] and _start_made_by(ops) == "constant"


def start_given_by(assignment: Any) -> str:
    """Returns what an assignment gives a variable: "random", "constant" or "data"."""
    ops = list(_ops_behind(assignment))
    if any(op.type.startswith(_OUTSIDE_VALUES) for op in ops):
        return "data"
    return _start_made_by(ops)


def _start_made_by(ops: list[Any]) -> str:
    """Returns the kind of values that these ops make up by themselves."""
    if any("Random" in op.type or "TruncatedNormal" in op.type for op in ops):
        return "random"
    arrays = (
        op.get_attr("value").tensor_content
        for op in ops
        if op.type == "Const" and op.outputs[0].dtype.is_floating
    )
    return "data" if any(content.strip(b"\0") for content in arrays) else "constant"


def _ops_behind(assignment: Any) -> Iterator[Any]:
    """Yields an assignment and the ops that compute its value, nearest first, up to a limit."""
    first = getattr(assignment, "op", assignment)
    queue = [] if first is None else [first]
    for op in queue:
        yield op
        # The first input of an assignment is the variable itself.
        values = list(op.inputs)[1:] if op.type.startswith("Assign") else op.inputs
        feeding = [*(tensor.op for tensor in values), *op.control_inputs]
        unseen = [other for other in feeding if other not in queue]
        queue += unseen[: _MOST_INITIALIZER_OPS - len(queue)]
