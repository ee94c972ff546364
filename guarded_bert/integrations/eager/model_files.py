"""Keras's files and SavedModels. The load goes first, and the file is examined if it fails."""

from __future__ import annotations

import functools
import os
import weakref
from typing import Any, Callable, Mapping

from ...checkpoints import keras_files
from ...families.variables import Variable
from ...findings import Finding, attempt
from ...jobs import model_files
from ...runtime.weight_origins import Load, LoadState
from ...storage import files
from ..compat import keras, objects, tf
from ..guard import Guard
from ..patching import Call
from .restores import loading, prefix_in, request_for, requesting
from .states import Eager, LoadRequest
from .trees import LiveTree
from .variables import not_finite, weights_by_key, weights_by_layer


def on_load_weights(guard: Guard, call: Call, model: Any, filepath: Any, *_: Any, **__: Any) -> Any:
    request = request_for(guard, filepath, model)
    if request is None:
        return call()
    path = os.fspath(filepath)
    if keras.reads_checkpoints(model) and files.exists(prefix_in(path) + ".index"):
        with requesting(guard, request):
            return call()
    with_shapes = functools.partial(weights_by_layer, model)
    result, assigned = watched_load(guard, call, path, request, with_shapes)
    report_load(guard, path, path, model, assigned, request)
    return result


def on_load_model(guard: Guard, call: Call, filepath: Any, *_: Any, **__: Any) -> Any:
    request = request_for(guard, filepath)
    if request is None:
        return call()
    model, _assigned = watched_load(guard, call, os.fspath(filepath), request)
    _report_whole(guard, os.fspath(filepath), model, request)
    return model


def on_load_saved_model(guard: Guard, call: Call, export_dir: Any, *_: Any, **__: Any) -> Any:
    request = request_for(guard, export_dir)
    if request is None:
        return call()
    loaded, _assigned = watched_load(guard, call, os.fspath(export_dir), request)
    _report_whole(guard, os.fspath(export_dir), loaded["root"], request)
    return loaded


def on_save(guard: Guard, call: Call, model: Any, filepath: Any = None, *_: Any, **__: Any) -> Any:
    thread = guard.state(Eager).thread
    policy = thread.calls[0].loop.policy if thread.calls else guard.policy_of(model)
    if thread.is_saving or policy is None or not isinstance(filepath, (str, os.PathLike)):
        return call()
    thread.is_saving = True
    try:
        result = call()
    finally:
        thread.is_saving = False
    path = os.fspath(filepath)

    def verify() -> tuple[list[str], list[Finding]]:
        # Here and now: HDF5 refuses to write a file that another thread has open.
        is_local_file = os.path.isfile(path) and keras_files.is_keras_file(path)
        damage = keras_files.read_keras_file(path, values=False)[1] if is_local_file else []
        return not_finite(keras.weights_of(model)), damage

    if tf.executing_eagerly() and not files.exists(path + ".index"):  # That one is read back.
        guard.monitor.on_keras_save(path, verify, policy)
    return result


def watched_load(
    guard: Guard,
    call: Call,
    path: str,
    request: LoadRequest,
    weights: Callable[[], Mapping[str, Variable]] = dict,
) -> tuple[Any, set[str]]:
    """The result, and the keys of the variables that it assigned."""
    monitor = guard.monitor
    monitor.before_load(path)
    try:
        with loading(guard) as assigned:
            return call(), assigned
    except Exception as error:
        why_not = functools.partial(model_files.why_not_loaded, path, error, monitor.script.flags())
        findings = attempt("the weights file", lambda: why_not(list(weights().values())))
        if any(finding.severity == "error" for finding in findings):
            monitor.reporter.judge(findings, request.policy, error)
        monitor.on_error(error)
        raise


def report_load(
    guard: Guard, path: str, file: str | None, model: Any, assigned: set[str], request: LoadRequest
) -> None:
    """`file` holds the weights, if it is known which one does."""
    weights = weights_by_layer(model)
    taken = [v for v in keras.weights_of(model) if objects.key_of(v) in assigned]
    loaded = [weight for key, weight in weights.items() if key in assigned]
    report, findings = model_files.report_of(path, file, loaded, not_finite(taken))
    guard.monitor.reporter.judge(findings, request.policy)
    alive = weakref.ref(model)
    load = Load(LoadState(weights, report), request.policy, is_alive=lambda: alive() is not None)
    guard.monitor.on_load(load, at_once=request.at_once)


def _report_whole(guard: Guard, path: str, model: Any, request: LoadRequest) -> None:
    """For a load that makes the model, and so gives every weight its value."""
    is_keras = keras.is_model(model)
    variables = (
        keras.weights_of(model) if is_keras else LiveTree(objects.hold_object(model)).weights
    )
    weights = weights_by_layer(model) if is_keras else weights_by_key(variables)
    file = path if path.endswith(".keras") else None  # Keras never meets an archive's checksum.
    report, findings = model_files.report_of(
        path, file, list(weights.values()), not_finite(variables)
    )
    guard.monitor.reporter.judge(findings, request.policy)
    held = [weakref.ref(objects.parts_of(variable)[0]) for variable in variables[:1]]
    state = LoadState(weights, report._replace(chosen=True, saved=None))
    is_alive = lambda: any(each() is not None for each in held)  # noqa: E731
    guard.monitor.on_load(Load(state, request.policy, is_alive=is_alive))
