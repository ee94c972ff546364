"""What monitored sessions, their hooks and Estimator keep to themselves."""

from __future__ import annotations

import os
from typing import Any, Callable, NamedTuple, Sequence

from .lazy import is_tensorflow_1, tf

MONITORED_INIT = "_MonitoredSession.__init__"
MONITORED_CLOSE = "_MonitoredSession._close_internal"
INIT_FROM_CHECKPOINT = "_init_from_checkpoint"
EVALUATOR = ("tensorflow_estimator.python.estimator.training", "_TrainingExecutor._Evaluator")


class SessionPlan(NamedTuple):
    """A monitored session that is being created."""

    hooks: Sequence[Any]
    is_chief: bool
    checkpoint_dir: str | None
    checkpoint_path: str | None
    scaffold: Any
    master: str
    threads: int

    @classmethod
    def of(cls, creator: Any, hooks: Sequence[Any]) -> SessionPlan:
        paths = (
            getattr(creator, n, None) for n in ("_checkpoint_dir", "_checkpoint_filename_with_path")
        )
        folder, path = (os.fsdecode(each) if each else None for each in paths)
        return cls(
            hooks,
            creator is None or hasattr(creator, "_checkpoint_dir"),
            folder,
            path,
            getattr(creator, "_scaffold", None),
            getattr(creator, "_master", "") or "",
            threads_of(creator),
        )


def threads_of(session_or_creator: Any) -> int:
    config = getattr(session_or_creator, "_config", None)
    return getattr(config, "intra_op_parallelism_threads", 0)


def around_init_fn(scaffold: Any, around: Callable[[Any, Callable[[], Any]], None]) -> None:
    """Calls `around(session, init_fn)` once the initializers have run, in the next session."""
    own = scaffold._init_fn

    def init_fn(session: Any) -> None:
        scaffold._init_fn = own
        around(session, lambda: own and own(session))

    scaffold._init_fn = init_fn


def warm_starts(estimator: Any) -> bool:
    return getattr(estimator, "_warm_start_settings", None) is not None


def last_step(hooks: Sequence[Any]) -> int | None:
    """The step at which a StopAtStepHook ends training, once the session exists."""
    stops = [getattr(hook, "_last_step", None) for hook in hooks]
    return min((int(stop) for stop in stops if stop is not None), default=None)


def save_paths(hooks: Sequence[Any]) -> list[str]:
    return [hook._save_path for hook in hooks if isinstance(hook, tf.train.CheckpointSaverHook)]


def goes_on_after_nan(hook: Any) -> bool:
    return isinstance(hook, tf.train.NanTensorHook) and not hook._fail_on_nan_loss


def evaluate_now(evaluator: Any) -> None:
    """What `train_and_evaluate` would do at its first checkpoint."""
    spec = evaluator._eval_spec
    evaluator._estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, name=spec.name)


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
