"""The calls that are running further up the stack.

Estimator tells neither a model_fn nor a hook which checkpoint it is about to restore or which ops
it will run, and that decides whether a fault matters.
"""

from __future__ import annotations

import dis
import itertools
import sys
from types import FrameType
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from .lazy import is_tensorflow_1, tf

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
_JUMPS = (*dis.hasjabs, *dis.hasjrel)


def frames(module_ending: str = "") -> Iterator[FrameType]:
    """Innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if str(frame.f_globals.get("__name__")).endswith(module_ending):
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
    fetches, stack = None, frames("python.estimator.estimator")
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


def script_trains_in_a_loop() -> bool:
    """Whether the file that called the running `train` did so from within a `for` or a `while`."""
    stack = frames()
    next((f for f in stack if f.f_code.co_name == "train" and _is_plumbing(f)), None)
    callers = list(itertools.filterfalse(_is_plumbing, stack))
    return any(
        step.opcode in _JUMPS and step.argval <= frame.f_lasti < step.offset
        for frame in callers
        if frame.f_globals is callers[0].f_globals
        for step in dis.get_instructions(frame.f_code)
    )


def _is_plumbing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("tensorflow", "guarded_bert"))


def is_warm_starting() -> bool:
    return any(frames("warm_starting_util"))


def warm_starts(estimator: Any) -> bool:
    return getattr(estimator, "_warm_start_settings", None) is not None


class SessionPlan(NamedTuple):
    """The monitored session that is being created."""

    hooks: Sequence[Any]
    is_chief: bool
    checkpoint_dir: str | None
    checkpoint_path: str | None
    scaffold: Any
    master: str


def session_plan() -> SessionPlan | None:
    """Hooks are told nothing in `begin`, the last moment before a restore, so this looks up."""
    for frame in frames("python.training.monitored_session"):
        if frame.f_code.co_name == "__init__" and "should_recover" in frame.f_locals:
            creator = frame.f_locals["session_creator"]
            return SessionPlan(
                frame.f_locals["hooks"] or (),
                creator is None or hasattr(creator, "_checkpoint_dir"),
                getattr(creator, "_checkpoint_dir", None),
                getattr(creator, "_checkpoint_filename_with_path", None),
                getattr(creator, "_scaffold", None),
                getattr(creator, "_master", "") or "",
            )
    return None


def around_init_fn(scaffold: Any, around: Callable[[Any, Callable[[], Any]], None]) -> None:
    """Calls `around(session, init_fn)` once the initializers have run, in the next session."""
    own = scaffold._init_fn

    def init_fn(session: Any) -> None:
        scaffold._init_fn = own
        around(session, lambda: own and own(session))

    scaffold._init_fn = init_fn


def last_step(hooks: Sequence[Any]) -> int | None:
    """The step at which a StopAtStepHook ends training, once the session exists."""
    stops = [getattr(hook, "_last_step", None) for hook in hooks]
    return min((int(stop) for stop in stops if stop is not None), default=None)


def saver_hooks(hooks: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    """For each CheckpointSaverHook, the prefix that it saves to and its list of listeners."""
    savers = [hook for hook in hooks if isinstance(hook, tf.train.CheckpointSaverHook)]
    return [(hook._save_path, hook._listeners) for hook in savers]


class TpuSetup(NamedTuple):
    cores: int | None
    batch_size: int | None  # Of this mode, for all cores together.
    evaluates_on_one_host: bool


def tpu_setup(estimator: Any, mode: str) -> TpuSetup | None:
    """None unless this call runs on a TPU."""
    context: Any = getattr(estimator, "_ctx", None)
    if not getattr(context, "_use_tpu", False) or (mode == "evaluate" and not context._eval_on_tpu):
        return None
    size = getattr(context, f"_{'eval' if mode == 'evaluate' else mode}_batch_size", None)
    config = estimator.config.tpu_config
    broadcast = config.per_host_input_for_training == tf.estimator.tpu.InputPipelineConfig.BROADCAST
    one_host = is_tensorflow_1() and context._eval_on_tpu and not broadcast
    return TpuSetup(config.num_shards, None if broadcast else size, one_host)


def long_options(parser: Any) -> dict[str, str]:
    """An argparse parser's options as they are typed, and the attribute that each one fills."""
    return {
        next(option for option in action.option_strings if option[:2] == "--")[2:]: action.dest
        for action in parser._actions
        if any(option[:2] == "--" for option in action.option_strings)
    }
