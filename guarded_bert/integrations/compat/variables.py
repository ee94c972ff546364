"""Reads and sets the private state of graph variables and of tf.train.Saver."""

from __future__ import annotations

from typing import Any

from .lazy import tf


def named_variables() -> dict[str, Any]:
    """Returns the variables that `get_variable` has made, by name.

    This is where TensorFlow looks up the names in an assignment map.
    """
    from tensorflow.python.ops import variable_scope

    return variable_scope._get_default_variable_store()._vars


def saved_as(variable: Any) -> tuple[str, list[int] | None]:
    """Returns a variable's name in a checkpoint and, for a partition, the full shape."""
    part = getattr(variable, "_save_slice_info", None)
    if part:
        return part.full_name, list(part.full_shape)
    return variable.name.rpartition(":")[0] or variable.name, None


def set_initial_value(variable: Any, value: Any) -> None:
    """Replaces a variable's initializer with one that assigns `value`."""
    assigned = tf.assign(variable, value)
    variable._initializer_op = assigned.op
    variable._initial_value = value


def restored_variables(scaffold: Any) -> dict[str, Any] | None:
    """Returns the variables that a session's Saver restores, by their checkpoint names.

    Returns None if that is unclear, as for a custom Saver or one that reshapes.
    """
    saver = getattr(scaffold, "saver", None)
    if not saver:
        savers = tf.get_collection(tf.GraphKeys.SAVERS)
        saver = savers[0] if savers else None
    if saver is not None and (not isinstance(saver, tf.train.Saver) or saver._reshape):
        return None
    chosen = saver._var_list if saver else None
    if chosen is None and saver is not None and saver.saver_def is not None:
        return None  # It was imported with a meta graph.
    if isinstance(chosen, dict):
        parts = {name: partitions(v)[0] for name, v in chosen.items()}
        return {name: variable for name, variable in parts.items() if hasattr(variable, "dtype")}
    listed = tf.global_variables() if chosen is None else chosen
    return {saved_as(v)[0]: v for v in listed if hasattr(v, "initializer") and hasattr(v, "dtype")}


def _is_partitioned(variable: Any) -> bool:
    return isinstance(variable, (list, tuple)) or hasattr(variable, "_variable_list")


def partitions(variable: Any) -> list[Any]:
    """Returns the parts of a partitioned variable, or a list of one plain variable."""
    return list(variable) if _is_partitioned(variable) else [variable]


def load_by_tensorflow(path: str, assignment_map: Any) -> None:
    """Calls TensorFlow's own `init_from_checkpoint`.

    It is not taken from `tf.train`, where a code base may have put the guard's function.
    """
    from tensorflow.python.training import checkpoint_utils

    checkpoint_utils.init_from_checkpoint(path, assignment_map)
