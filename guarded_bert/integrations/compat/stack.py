"""The only reading of the call stack.

A model_fn, an input_fn and a Keras callback are called from inside a method that may have begun
before the guard was turned on, and are told nothing of its arguments.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, Callable, Iterator, NamedTuple

_ESTIMATOR_METHODS = {
    "train": "train",
    "_actual_eval": "evaluate",
    "predict": "predict",
    "_export_all_saved_models": "export",
}
_FETCHES: dict[str, Callable[[dict[str, Any]], Any]] = {
    "_train_with_estimator_spec": lambda names: [
        names["estimator_spec"].train_op,
        names["estimator_spec"].loss,
    ],
    "_evaluate_run": lambda names: names["update_op"],
    "predict": lambda names: names.get("predictions"),
}
_KERAS_MODULES = ("keras.engine.training", ".src.engine.training", ".tensorflow.trainer")


def _frames(*module_suffixes: str) -> Iterator[FrameType]:
    """Innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if str(frame.f_globals.get("__name__")).endswith(module_suffixes):
            yield frame
        frame = frame.f_back


class EstimatorCall(NamedTuple):
    """A call of an Estimator's method. The arguments are the method's own, by name."""

    estimator: Any
    mode: str
    arguments: dict[str, Any]
    fetches: Any  # What each step will run, once the graph is built.
    found_the_latest: bool  # Whether `evaluate` chose its checkpoint by itself.
    in_training: bool  # Whether a `train` is running around it.


def estimator_call() -> EstimatorCall | None:
    """The innermost Estimator method that is running."""
    fetches, stack = None, _frames("python.estimator.estimator")
    for frame in stack:
        name, names = frame.f_code.co_name, frame.f_locals
        if name in _FETCHES and fetches is None:
            fetches = _FETCHES[name](names)
        if name in _ESTIMATOR_METHODS:
            wanted = ("hooks", "steps", "max_steps", "checkpoint_path", "name")
            return EstimatorCall(
                names["self"],
                _ESTIMATOR_METHODS[name],
                {argument: names.get(argument) for argument in wanted},
                fetches,
                "latest_path" in names,
                any(outer.f_code.co_name == "train" for outer in stack),
            )
    return None


def is_warm_starting() -> bool:
    return any(_frames("warm_starting_util"))


def keras_frames() -> list[FrameType]:
    """Those of Keras's own fit, evaluate and predict, the innermost first."""
    methods = ("fit", "evaluate", "predict")
    return [frame for frame in _frames(*_KERAS_MODULES) if frame.f_code.co_name in methods]
