"""Every difference between TensorFlow versions, and every private TensorFlow name that we use.

Importing this module imports no TensorFlow; `tf` loads it on first use.
"""

from __future__ import annotations

import importlib
import sys
from types import FrameType
from typing import Any, Callable, Iterator, NamedTuple, Sequence


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("tensorflow").compat.v1, name)


tf: Any = _LazyTensorFlow()

# Where the launcher attaches: a module's name after its top-level package, and an attribute in it.
SESSION_INIT = ("python.training.monitored_session", "_MonitoredSession.__init__")
CHECKPOINT_INIT = ("python.training.checkpoint_utils", "_init_from_checkpoint")
RECORD_READER_INIT = ("python.data.ops.readers", "TFRecordDatasetV2.__init__")
DATASET_ITER = ("python.data.ops.dataset_ops", "DatasetV2.__iter__")
ESTIMATOR_CLASSES = (
    ("python.estimator.estimator", "Estimator"),
    ("python.estimator.tpu.tpu_estimator", "TPUEstimator"),
)
TOP_LEVEL_PACKAGES = ("tensorflow", "tensorflow_core", "tensorflow_estimator")

_ESTIMATOR_METHODS = {
    "train": "train",
    "evaluate": "evaluate",
    "predict": "predict",
    "_export_all_saved_models": "export",
}


def is_tensorflow_1() -> bool:
    return tf.VERSION.startswith("1.")


def estimator_api() -> Any | None:
    """`tf.estimator` as TensorFlow 1 had it, or None from 2.16 on."""
    try:
        return tf.estimator if tf.estimator.tpu.TPUEstimator else None
    except (AttributeError, ImportError):
        return None


def interleave_files(files: Any, read: Callable[..., Any], cycle_length: int) -> Any:
    """Reads several files at once, in whichever order their records arrive."""
    if is_tensorflow_1():  # Only this op can give up determinism without an option on all others.
        sloppy = tf.data.experimental.parallel_interleave(read, cycle_length, sloppy=True)
        return files.apply(sloppy)
    return files.interleave(
        read, cycle_length, num_parallel_calls=cycle_length, deterministic=False
    )


def map_and_batch(
    dataset: Any,
    decode: Callable[[Any], Any],
    size: int,
    batches_at_once: int,
    drop_remainder: bool,
) -> Any:
    if is_tensorflow_1():
        return dataset.apply(
            tf.data.experimental.map_and_batch(decode, size, batches_at_once, drop_remainder)
        )
    # TensorFlow 2 fuses the two by itself.
    return dataset.map(decode, batches_at_once * size).batch(size, drop_remainder)


def is_dataset(value: object) -> bool:
    return hasattr(value, "_variant_tensor") and hasattr(value, "_as_serialized_graph")


def dataset_graph(dataset: Any) -> tuple[Any, str | None]:
    """A GraphDef that holds the dataset, and its node's name unless it is the graph's result."""
    variant = dataset._variant_tensor
    if hasattr(variant, "numpy"):
        return tf.GraphDef.FromString(dataset._as_serialized_graph().numpy()), None
    return variant.graph.as_graph_def(), variant.op.name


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


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


class EstimatorCall(NamedTuple):
    """A call of an Estimator's method. The arguments are the method's own, by name."""

    estimator: Any
    mode: str
    arguments: dict[str, Any]


def estimator_call() -> EstimatorCall | None:
    """The innermost Estimator method that is running.

    Estimator tells neither a model_fn nor a hook which checkpoint it is about to restore, and that
    decides whether a fault matters. So this looks up the stack.
    """
    for frame in _frames():
        mode = _ESTIMATOR_METHODS.get(frame.f_code.co_name)
        if mode and frame.f_globals.get("__name__", "").endswith(ESTIMATOR_CLASSES[0][0]):
            names = ("hooks", "steps", "max_steps", "checkpoint_path", "name")
            arguments = {name: frame.f_locals.get(name) for name in names}
            return EstimatorCall(frame.f_locals["self"], mode, arguments)
    return None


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
    for frame in _frames():
        in_module = frame.f_globals.get("__name__", "").endswith(SESSION_INIT[0])
        if in_module and frame.f_code.co_name == "__init__" and "should_recover" in frame.f_locals:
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


def has_init_fn(scaffold: Any) -> bool:
    return getattr(scaffold, "init_fn", None) is not None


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
    batch_name: str  # TPUEstimator's argument for this mode.
    batch_size: int | None


def tpu_setup(estimator: Any, mode: str) -> TpuSetup | None:
    """None unless this call runs on a TPU."""
    context: Any = getattr(estimator, "_ctx", None)
    if not getattr(context, "_use_tpu", False) or (mode == "evaluate" and not context._eval_on_tpu):
        return None
    name = f"{'eval' if mode == 'evaluate' else mode}_batch_size"
    size = getattr(context, f"_{name}", None)
    config = estimator.config.tpu_config
    whole_batches = (
        config.per_host_input_for_training == tf.estimator.tpu.InputPipelineConfig.BROADCAST
    )
    return TpuSetup(config.num_shards, name, None if whole_batches else size)
