"""The private side of tf.train.Checkpoint: the objects that it tracks, and what it has restored."""

from __future__ import annotations

import weakref
from typing import Any, Callable, NamedTuple

from .lazy import tf

CHECKPOINT_WRITE = "Checkpoint._write"
CALL_FUNCTION = "ConcreteFunction._call_flat"
TRACE_FUNCTION = "Function._get_concrete_function_garbage_collected"
STATUSES = ("CheckpointLoadStatus", "NameBasedSaverStatus")


class Held(NamedTuple):
    """An object held without keeping it alive. Mere containers are kept as their contents."""

    reference: Callable[[], Any]
    contents: dict[str, Held]

    @property
    def is_alive(self) -> bool:
        return self.reference() is not None or any(h.is_alive for h in self.contents.values())


def hold(checkpoint: Any) -> Held:
    view = checkpoint._saver._graph_view
    if view.root is checkpoint:
        return _hold(checkpoint, ())
    attached = {ref.name: _hold(ref.ref, ()) for ref in view.attached_dependencies or ()}
    return Held(weakref.ref(view.root), attached)


def _hold(value: Any, above: tuple[int, ...]) -> Held:
    is_container = isinstance(value, (list, tuple, dict)) or hasattr(value, "_saver")
    if not is_container or id(value) in above:
        return Held(weakref.ref(value), {})
    inside = children_of(value).items()
    return Held(lambda: None, {name: _hold(child, (*above, id(value))) for name, child in inside})


def children_of(value: Any) -> dict[str, Any]:
    if isinstance(value, Held):
        held = {n: h if h.contents else h.reference() for n, h in value.contents.items()}
        alive = {name: child for name, child in held.items() if child is not None}
        return {**children_of(value.reference()), **alive}
    if is_variable(value) or not hasattr(value, "_trackable_children"):
        return {}
    try:
        value._maybe_initialize_trackable()
        return dict(value._trackable_children())
    except ValueError:  # A list that was changed in place. TensorFlow says so if it matters.
        return {}


def is_variable(value: object) -> bool:
    return isinstance(value, tf.Variable.__mro__[1]) or _is_keras_3_variable(value)


def _is_keras_3_variable(value: object) -> bool:
    return hasattr(type(value), "_direct_assign")


def dtype_name(variable: Any) -> str:
    return str(getattr(variable.dtype, "name", variable.dtype))


def parts_of(variable: Any) -> list[Any]:
    """The plain variables behind Keras's, a mirrored or a sharded one."""
    plain = variable.value if _is_keras_3_variable(variable) else variable
    plain = getattr(plain, "_variable", plain)  # Mixed precision's wrapper.
    return list(getattr(plain, "values", None) or getattr(plain, "variables", None) or [plain])


def variables_in(graph: Any) -> list[Any]:
    """Those of a traced function that are still alive."""
    return list(filter(is_variable, (reference() for reference in graph._weak_variables)))


def handles_of(variable: Any) -> list[int]:
    """The ids of the tensors that a traced function may capture for it. A TPU's are packed."""
    plain = variable.value if _is_keras_3_variable(variable) else variable
    packed = getattr(getattr(plain, "_packed_var", None), "_handle", None)
    handles = [*(part.handle for part in parts_of(variable)), packed]
    return [tensor_id(handle) for handle in handles if handle is not None]


def key_of(variable: Any) -> str:
    """The same for every wrapper and replica of a variable."""
    first = parts_of(variable)[0]
    owner = first if hasattr(first, "_distributed_container") else getattr(first, "handle", None)
    container = getattr(owner, "_distributed_container", lambda: None)()
    return (first if container is None else container.values[0])._unique_id


def tensor_id(tensor: Any) -> int:
    """No id is ever used twice."""
    return getattr(tensor, "_id", -1)


def was_restored_by(restore: int, variable: Any) -> bool:
    """One by names marks even the variables that it lacks."""
    by_names = getattr(variable, "_self_name_based_restores", ())
    name = getattr(variable, "_shared_name", None), variable.name.partition(":")[0]
    return getattr(variable, "_self_update_uid", -1) == restore and not any(
        each.restore_uid == restore and each.dtype_map.keys().isdisjoint(name) for each in by_names
    )


def restore_id(status: Any) -> int:
    return status._checkpoint.restore_uid


def silencer(status: Any) -> Callable[[], None]:
    """Stops the warning for each unrestored value that would bury a finding as the script exits."""
    reference = weakref.ref(status._checkpoint)

    def silence() -> None:
        restore = reference()
        if restore is not None:
            restore.expect_partial = True

    return silence


def wait_for_saves(checkpoint: Any) -> None:
    getattr(checkpoint, "sync", bool)()  # TensorFlow 2.10 saves at once.


def hold_object(root: Any) -> Held:
    return _hold(root, ())


def keras_3_weights(value: Any) -> list[Any]:
    is_layer = hasattr(type(value), "stateless_call") and hasattr(type(value), "weights")
    return list(value.weights) if is_layer else []
