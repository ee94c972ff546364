"""What a variable or a Saver keeps to itself."""

from __future__ import annotations

from typing import Any

from .lazy import tf


def named_variables() -> dict[str, Any]:
    """What `get_variable` has made, which is where an assignment map's names are looked up."""
    from tensorflow.python.ops import variable_scope

    return variable_scope._get_default_variable_store()._vars


def saved_as(variable: Any) -> tuple[str, list[int] | None]:
    """A variable's name in a checkpoint, and its full shape if it is one part of several."""
    part = getattr(variable, "_save_slice_info", None)
    if part:
        return part.full_name, list(part.full_shape)
    return variable.name.rpartition(":")[0] or variable.name, None


def set_initial_value(variable: Any, value: Any) -> None:
    assigned = tf.assign(variable, value)
    variable._initializer_op = assigned.op
    variable._initial_value = value


def restored_variables(scaffold: Any) -> dict[str, Any] | None:
    """What the session's Saver reads, by name in the checkpoint; None if that is unclear."""
    saver = getattr(scaffold, "saver", None) or next(
        iter(tf.get_collection(tf.GraphKeys.SAVERS)), None
    )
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
    return list(variable) if _is_partitioned(variable) else [variable]


def load_by_tensorflow(path: str, assignment_map: Any) -> None:
    """Not through `tf.train`, where a code base may have put our own function."""
    from tensorflow.python.training import checkpoint_utils

    checkpoint_utils.init_from_checkpoint(path, assignment_map)
