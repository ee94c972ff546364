"""The private side of tf.train.Checkpoint: the objects that it tracks, and what it has restored."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from .lazy import tf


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


def was_restored(variable: Any) -> bool:
    """Whether any restore has given it a value. One by names marks even those that it lacks."""
    latest = getattr(variable, "_self_update_uid", -1)
    by_names = getattr(variable, "_self_name_based_restores", ())
    name = getattr(variable, "_shared_name", None), variable.name.partition(":")[0]
    return latest >= 0 and not any(
        restore.restore_uid == latest and restore.dtype_map.keys().isdisjoint(name)
        for restore in by_names
    )


def silencer(status: Any) -> Callable[[], None]:
    """Stops the warning for each unrestored value that would bury a finding as the script exits."""
    reference = weakref.ref(status._checkpoint)

    def silence() -> None:
        restore = reference()
        if restore is not None:
            restore.expect_partial = True

    return silence


def checkpoint_of(model: Any) -> Any | None:
    """What Keras 2 restores TensorFlow's format through. Keras 3 does not read that format."""
    return getattr(model, "_checkpoint", None)


def weights_of(model: Any) -> list[Any]:
    """Keras 2 raises for the weights of a model that is not built."""
    return list(model.weights) if model.built else []


def keras_3_weights(value: Any) -> list[Any]:
    is_layer = hasattr(type(value), "stateless_call") and hasattr(type(value), "weights")
    return list(value.weights) if is_layer else []


@contextlib.contextmanager
def watching_assignments(variables: Sequence[Any]) -> Iterator[set[int]]:
    """A set that gains the id of each variable that Keras assigns."""
    assigned: set[int] = set()

    def watched(variable: Any, assign: Callable[..., Any]) -> Callable[..., Any]:
        def assigning(*args: Any, **kwargs: Any) -> Any:
            result = assign(*args, **kwargs)
            assigned.add(id(variable))
            return result

        return assigning

    methods = [(v, "_direct_assign" if _is_keras_3_variable(v) else "assign") for v in variables]
    try:
        for variable, method in methods:
            vars(variable)[method] = watched(variable, getattr(variable, method))
        yield assigned
    finally:
        for variable, method in methods:
            vars(variable).pop(method, None)
