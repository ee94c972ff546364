"""Variables of eager code, as the monitor knows them, and the assignments to them."""

from __future__ import annotations

import collections
import re
import weakref
from typing import Any, Callable, Iterable, Iterator

import numpy

from ...checkpoints.object_tree import is_weight
from ...families.variables import Variable
from ..compat import datasets, keras, objects, tf
from ..guard import Guard
from ..patching import Call
from .states import Eager

_FINGERPRINT = 8  # Values.


def describe(variable: Any) -> Variable:
    shape = None if variable.shape.rank is None else tuple(variable.shape.as_list())
    name = getattr(variable, "path", None) or variable.name.partition(":")[0]
    return Variable(name, shape, objects.dtype_name(variable), bool(variable.trainable))


def weights_by_key(variables: Iterable[Any]) -> dict[str, Variable]:
    """Without counters and metrics. A frozen matrix is a weight like any other."""
    described = ((variable, describe(variable)) for variable in variables)
    return {objects.key_of(v): w._replace(trainable=True) for v, w in described if is_weight(w)}


def weights_by_layer(model: Any) -> dict[str, Variable]:
    """Named by the kind and place of each layer around them, which shows what repeats."""
    weights = weights_by_key(keras.weights_of(model))
    paths: dict[str, str] = {}
    for path, variable in _walk(model, ""):
        paths.setdefault(objects.key_of(variable), path)
    return {
        key: w._replace(name=paths.get(key, w.name), label=w.name) for key, w in weights.items()
    }


def _walk(layer: Any, scope: str) -> Iterator[tuple[str, Any]]:
    counts: collections.Counter[str] = collections.Counter()

    def numbered(name: str) -> str:
        counts[name] += 1
        return f"{scope}{name}_{counts[name] - 1}"

    for variable in keras.own_weights(layer):
        name = re.sub(r".*/|(_\d+)?:\d+$", "", variable.name)
        yield (numbered(name) if counts[name] else numbered(name)[:-2]), variable
    for inner in keras.sublayers(layer):
        yield from _walk(inner, numbered(type(inner).__name__.lower()) + "/")


def not_finite(variables: Iterable[Any]) -> list[str]:
    """A weight that is not trained, such as a mask, may be infinite by design."""
    names = []
    for variable in variables:
        weight = describe(variable)
        if is_weight(weight):
            value = objects.parts_of(variable)[0].value()
            is_ok = tf.is_finite(value) if weight.trainable else ~tf.is_nan(value)
            names += [] if tf.reduce_all(is_ok) else [weight.name]
    return names


def finiteness(variables: Iterable[Any]) -> Callable[[], bool | None]:
    """Whether they are all finite, or None once they are gone."""
    references = [weakref.ref(objects.parts_of(v)[0]) for v in variables if v.trainable]

    def are_finite() -> bool | None:
        alive = [reference() for reference in references]
        with tf.init_scope():
            return None if any(each is None for each in alive) else not not_finite(alive)

    return are_finite


def on_mirrored(guard: Guard, call: Call, variable: Any, *_: Any, **__: Any) -> None:
    """A function that runs on a TPU does not list its variables, so they are found by handle."""
    call()
    if tf.executing_eagerly():
        guard.state(Eager).owners.update(dict.fromkeys(objects.handles_of(variable), variable))


def variables_of(guard: Guard, function: Any) -> list[Any]:
    owners = guard.state(Eager).owners
    captured = (owners.get(objects.tensor_id(each)) for each in function.graph.external_captures)
    return [*objects.variables_in(function.graph), *filter(objects.is_variable, captured)]


def on_assign(guard: Guard, call: Call, variable: Any, value: Any, *_: Any, **__: Any) -> Any:
    result, state = call(), guard.state(Eager)
    assigned = state.thread.assigned
    is_wanted = assigned is not None or guard.covers_all or guard.monitor.origins.pending
    if is_wanted and variable.shape.rank and variable.dtype.is_floating and tf.executing_eagerly():
        if assigned is None:
            is_initial = (
                bool(state.initial_values) and _fingerprint(variable) in state.initial_values
            )
            guard.monitor.origins.on_assign(objects.key_of(variable), is_initial_value=is_initial)
        else:
            assigned.add(objects.key_of(variable))
    return result


def on_random_initializer(guard: Guard, call: Call, *_: Any, **__: Any) -> Any:
    """Tells a reset after a load from a script that assigns weights of its own."""
    value, state = call(), guard.state(Eager)
    if not guard.monitor.origins.pending:
        state.initial_values.clear()
    elif state.thread.assigned is None and hasattr(value, "numpy"):
        state.initial_values.add(_fingerprint(value))
    return value


def _fingerprint(value: Any) -> bytes:
    return numpy.asarray(datasets.view(tf.reshape(value, [-1])[:_FINGERPRINT])).tobytes()
