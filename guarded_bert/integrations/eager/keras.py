"""The patches of Keras 2, Keras 3 and tf_keras. They leave the model's attributes as they are."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable

from ..compat import keras, objects, tf
from ..guard import Guard
from ..patching import Call, Patch
from . import model_files
from .keras_calls import KerasCall, running_call
from .states import Eager
from .variables import on_random_initializer

RANDOM_INITIALIZERS = (
    "Orthogonal",
    "RandomNormal",
    "RandomUniform",
    "TruncatedNormal",
    "VarianceScaling",
)


def patches(package: str) -> list[Patch]:
    adapter = keras.input_adapter(package)
    if adapter is None:
        return []
    hooks: dict[str, Callable[..., Any]] = {
        "on_epoch_begin": _begin_epoch,
        "on_epoch_end": _end_epoch,
    }
    for mode in ("train", "test", "predict"):
        hooks[f"on_{mode}_begin"], hooks[f"on_{mode}_end"] = _begin, _end
        hooks[f"on_{mode}_batch_begin"], hooks[f"on_{mode}_batch_end"] = _before_step, _after_step
    return [
        *(Patch(package, f"Model.{method}", _run) for method in keras.METHODS),
        Patch(*adapter, functools.partial(_adapt, adapter[1].endswith("__init__"))),
        *(Patch(package, f"callbacks.CallbackList.{name}", hook) for name, hook in hooks.items()),
        Patch(package, "Model.__call__", _call_model),
        Patch(package, "Model.load_weights", model_files.on_load_weights),
        Patch(package, "models.load_model", model_files.on_load_model),
        *(
            Patch(package, f"Model.{name}", model_files.on_save)
            for name in ("save", "save_weights")
        ),
        *(
            Patch(package, f"initializers.{name}.__call__", on_random_initializer, is_optional=True)
            for name in RANDOM_INITIALIZERS
        ),
    ]


def _run(guard: Guard, call: Call, model: Any, *_: Any, **__: Any) -> Any:
    calls = guard.state(Eager).thread.calls
    depth = len(calls)
    try:
        return call()
    except Exception as error:
        if len(calls) > depth:
            guard.monitor.on_error(error, calls[depth].loop)
        raise
    finally:
        while len(calls) > depth:
            calls[-1].close(failed=True)


def _adapt(
    is_made_inside: bool, guard: Guard, call: Call, handler: Any, *_: Any, **__: Any
) -> None:
    if is_made_inside:
        call()
    running = running_call(guard)
    if running:
        with _closing_on_error(running):
            running.on_data(handler)
    if not is_made_inside:
        call()


@contextlib.contextmanager
def _closing_on_error(running: KerasCall) -> Any:
    """For a call that only a callback guards: it began before there was a patch to see it end."""
    try:
        yield
    except BaseException:
        running.close(failed=True)
        raise


def _owner(guard: Guard, callbacks: Any) -> KerasCall | None:
    calls = guard.state(Eager).thread.calls
    return calls[-1] if calls and calls[-1].callbacks is callbacks else None


def _begin(guard: Guard, call: Call, callbacks: Any, *_: Any, **__: Any) -> None:
    running = running_call(guard)
    if running and running.callbacks is None:
        running.begin(callbacks)
    call()


def _end(guard: Guard, call: Call, callbacks: Any, *_: Any, **__: Any) -> None:
    running = _owner(guard, callbacks)
    if running is None:
        call()
        return
    with _closing_on_error(running):
        if running.loop.mode != "train":
            running.end_pass()
        call()
        running.close()


def _begin_epoch(guard: Guard, call: Call, callbacks: Any, epoch: int, *_: Any, **__: Any) -> None:
    running = _owner(guard, callbacks)
    if running:
        running.begin_epoch(epoch)
    call()


def _end_epoch(guard: Guard, call: Call, callbacks: Any, *_: Any, **__: Any) -> None:
    """Before the callbacks, so that none saves a model that has diverged."""
    running = _owner(guard, callbacks)
    if running:
        with _closing_on_error(running):
            running.end_pass()
    call()


def _before_step(guard: Guard, call: Call, callbacks: Any, *_: Any, **__: Any) -> None:
    call()
    running = _owner(guard, callbacks)
    if running:
        running.before_step()


def _after_step(guard: Guard, call: Call, callbacks: Any, batch: int, logs: Any = None) -> None:
    running = _owner(guard, callbacks)
    if running:
        running.after_step(batch, logs)
    call()


def _call_model(guard: Guard, call: Call, model: Any, *_: Any, **__: Any) -> Any:
    result, monitor = call(), guard.monitor
    is_wanted = monitor.origins.pending or monitor.dry_run
    if is_wanted and tf.executing_eagerly() and guard.state(Eager).thread.assigned is None:
        is_real = any(
            hasattr(part, "numpy")
            for part in tf.nest.flatten(result)[:1]
            if isinstance(part, tf.Tensor)
        )
        if is_real:
            monitor.on_model_call([objects.key_of(weight) for weight in keras.weights_of(model)])
    return result
