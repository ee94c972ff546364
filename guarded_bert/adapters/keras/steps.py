"""The moments of an eager job that matter: a step's first trace, a gradient, and a save."""

from __future__ import annotations

import functools
import importlib
import os
import threading
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable

from ...findings import GuardError
from ...findings.policy import guards_disabled
from ..compat import keras, tf
from ..job_state import current_facts, current_job
from . import inputs, restores
from .saves import Saves

if TYPE_CHECKING:
    from .watch import Watch

Function = Callable[..., Any]

watches: list[Watch] = []  # The calls of Keras that are running, the innermost last.
_script_saves: list[Saves] = []  # Those outside any such call, once there is one.
_gradients_traced = 0


@functools.lru_cache(maxsize=None)
def attach() -> None:
    """The patches do nothing outside the launcher, a guarded call of Keras, or a restore's wait."""
    with current_job().shield("the steps and saves of eager code"):
        for (module, name), wrapper in POINTS.items() if keras.is_supported() else ():
            wrap_method(importlib.import_module(module), name, wrapper)


def wrap_method(module: ModuleType, path: str, wrapper: Function) -> None:
    """With a plain function, since AutoGraph warns of each proxy of wrapt's that it meets."""
    owner, name = path.split(".")
    cls = getattr(module, owner)
    method = getattr(cls, name)

    @functools.wraps(method)
    def wrapped(instance: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(method.__get__(instance), instance, args, kwargs)

    setattr(cls, name, wrapped)


def running_watches() -> list[Watch]:
    """This thread's. Keras tells no callback of an error, so some may be over, and are closed."""
    own = [watch for watch in watches if watch.thread == threading.get_ident()]
    for watch in own:
        if not watch.is_running():
            watch.close()
    return [watch for watch in own if watch in watches]


def reach_first_step() -> None:
    restores.judge_pending()
    job = current_job()
    callback, job.before_first_step = job.before_first_step, None
    if callback:
        callback()


def finish() -> None:
    """For the end of a launched script."""
    restores.judge_pending()
    for saves in _script_saves:
        saves.finish()


def _is_wanted() -> bool:
    return bool(watches or restores.pending or current_job().launched) and not guards_disabled()


def _after_first_trace(trace: Function, function: Any, args: Any, kwargs: Any) -> Any:
    gradients = _gradients_traced
    result = trace(*args, **kwargs)
    if tf.executing_eagerly() and _is_wanted():  # Otherwise it is part of a larger function.
        try:
            is_step = False
            with current_facts().job.shield("the traced step"):
                is_step = _check_trace(function, args[0], args[1])
            if is_step or gradients != _gradients_traced:
                reach_first_step()
        except GuardError:  # A notebook may mend the cause, and call the function again.
            keras.finish_trace(function, kwargs)
            raise
    return result


def _check_trace(function: Any, args: Any, kwargs: Any) -> bool:
    """Returns whether the function is a step: Keras's, or one that runs a model on records."""
    facts, trace = current_facts(), keras.trace_of(function, args, kwargs)
    has_model = any((variable.shape.rank or 0) > 1 for variable in trace.variables.values())
    if has_model:
        restores.judge_pending()
    if not trace.runs:
        return False
    watch = next((watch for watch in running_watches()[-1:] if watch.is_starting), None)
    if watch:
        watch.note_arguments(args)
    elif facts.job.launched:
        for value in tf.nest.flatten([args, kwargs]):
            inputs.check_input(facts, value, facts.policy_for(None))
    taken = inputs.limits_in(trace, watch.model.weights if watch and watch.model.built else ())
    for source, limits in taken:
        if watch:
            watch.note_limits(source, limits)
        source.check(limits)
    return watch is not None or (has_model and bool(taken))


def _before_gradient(gradient: Function, tape: Any, args: Any, kwargs: Any) -> Any:
    """The forward pass has built all that a restore was waiting for."""
    global _gradients_traced
    if not tf.executing_eagerly():
        _gradients_traced += 1
    elif restores.pending or current_job().before_first_step:
        reach_first_step()
    return gradient(*args, **kwargs)


def _after_write(write: Function, checkpoint: Any, args: Any, kwargs: Any) -> Any:
    prefix = write(*args, **kwargs)
    if isinstance(prefix, (str, os.PathLike)) and tf.executing_eagerly() and _is_wanted():
        with current_job().shield("the saved checkpoint"):
            _verify_save(checkpoint, os.fspath(prefix))
    return prefix


def _verify_save(checkpoint: Any, prefix: str) -> None:
    facts, around = current_facts(), running_watches()
    if not around and not _script_saves and facts.job.launched:
        _script_saves.append(Saves(facts, facts.policy_for(None)))
    for saves in [around[0].saves] if around else _script_saves:
        saves.add(checkpoint, prefix)


POINTS = {
    keras.FIRST_TRACE: _after_first_trace,
    keras.GRADIENT: _before_gradient,
    keras.CHECKPOINT_WRITE: _after_write,
}
