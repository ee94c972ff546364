"""Keras 2, Keras 3 and tf_keras, and the private side of tf.function and distributed input."""

from __future__ import annotations

import importlib
import sys
import traceback
import weakref
from typing import Any, Iterator, Mapping, NamedTuple

from .lazy import tf

# A module, and an attribute in it.
FIRST_TRACE = (
    "tensorflow.python.eager.polymorphic_function.polymorphic_function",
    "Function._initialize",
)
GRADIENT = ("tensorflow.python.eager.backprop", "GradientTape.gradient")
CHECKPOINT_READ = ("python.checkpoint.checkpoint", "Checkpoint.read")
CHECKPOINT_WRITE = ("tensorflow.python.checkpoint.checkpoint", "Checkpoint._write")
ITERATING = (
    ("python.data.ops.dataset_ops", "DatasetV2.__iter__"),
    ("python.data.ops.dataset_ops", "DatasetV2.reduce"),
    ("python.distribute.input_lib", "DistributedDataset.__iter__"),
    ("python.distribute.input_lib", "DistributedDatasetsFromFunction.__iter__"),
)
# Each module defines `Model`, with the methods that run steps either its own or inherited.
MODEL_MODULES = (
    "keras.src.engine.training",
    "tf_keras.src.engine.training",
    "keras.src.models.model",
)

STEP_FUNCTIONS = {
    "fit": "train_function",
    "evaluate": "test_function",
    "predict": "predict_function",
}


def is_supported() -> bool:
    """Whether this TensorFlow traces and saves in the way that the guard knows."""
    return tuple(map(int, tf.VERSION.split(".")[:2])) >= (2, 15)


def is_keras_3(model: Any) -> bool:
    return hasattr(type(model), "stateless_call")


def is_model(value: object) -> bool:
    return all(hasattr(type(value), name) for name in (*STEP_FUNCTIONS, "load_weights"))


def runs_on_tensorflow(model: Any) -> bool:
    on_another = is_keras_3(model) and sys.modules["keras"].backend.backend() != "tensorflow"
    return not on_another and is_supported() and tf.executing_eagerly()


def steps_per_call(model: Any) -> int:
    return (
        model.steps_per_execution if is_keras_3(model) else int(model._steps_per_execution.numpy())
    )


def running_call(model: Any, method: str) -> dict[str, Any]:
    """The variables of Keras's own method: a callback is told nothing of the data."""
    for frame in _stack():
        is_keras = frame.f_globals.get("__name__", "").startswith(("keras.", "tf_keras."))
        if is_keras and frame.f_code.co_name == method and frame.f_locals.get("self") is model:
            return dict(frame.f_locals)
    return {}


def _stack() -> Iterator[Any]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()))


def set_step(model: Any, method: str, call: Mapping[str, Any], step: Any) -> None:
    """Past Keras's tracking of attributes. Keras 2's evaluate has already taken the function."""
    vars(model)[STEP_FUNCTIONS[method]] = step
    if "test_function_runner" in call:
        call["test_function_runner"]._function = step


def finish_trace(function: Any, kwargs: Mapping[str, Any]) -> None:
    """For a first call that is stopped after its trace: the variables that it made need values."""
    function._initialize_uninitialized_variables(kwargs.get("add_initializers_to") or [])


def datasets_behind(value: Any) -> list[Any]:
    """The datasets that a dataset, or a distributed one, delivers unchanged."""
    if hasattr(value, "_as_serialized_graph"):
        return [value]
    if not hasattr(value, "_input_workers"):
        return []
    original = getattr(value, "_original_dataset", None)
    return [original] if original is not None else list(getattr(value, "_datasets", None) or ())


def is_eager(dataset: Any) -> bool:
    return hasattr(dataset._variant_tensor, "numpy")


def eager_sources(dataset: Any) -> Iterator[Any]:
    """The datasets from outside on which one inside a traced function builds."""
    for source in dataset._inputs():
        yield from [source] if is_eager(source) else eager_sources(source)


def reads_records(dataset: Any) -> bool:
    """Told without serialising the dataset, which would copy all that it holds in memory."""
    if any("TFRecordDataset" in cls.__name__ for cls in type(dataset).__mro__):
        return True
    graphs = [wrapper.function.graph.as_graph_def() for wrapper in dataset._functions()]
    bodies = (b for g in graphs for b in (g.node, *(f.node_def for f in g.library.function)))
    opens = any("TFRecordDataset" in node.op for body in bodies for node in body)
    return opens or any(map(reads_records, dataset._inputs()))


def tensor_ids(value: Any) -> list[int]:
    """Of the tensors in a batch, an iterator or a dataset. No id is ever used twice."""
    parts = tf.nest.flatten(value, expand_composites=True)
    return [getattr(part, "_id", -1) for part in parts]


def on_first_batch(iterator: Any, note: Any) -> None:
    """Calls `note` with the first batch that Python takes, and then steps aside."""
    name = "_next_internal" if hasattr(iterator, "_next_internal") else "get_next"
    method, owner = getattr(type(iterator), name), weakref.ref(iterator)

    def first(*args: Any, **kwargs: Any) -> Any:
        vars(owner()).pop(name, None)
        batch = method(owner(), *args, **kwargs)
        note(batch)
        return batch

    vars(iterator)[name] = first


class Trace(NamedTuple):
    """A tf.function that has been traced and has not run yet."""

    runs: bool  # Whether it is about to. Otherwise it is being exported, or given to tf.data.
    graph: Any
    fed: dict[str, int]  # Placeholders, to the ids of the tensors that they stand for.
    variables: dict[str, Any]  # By placeholder.


def trace_of(function: Any, args: Any, kwargs: Any) -> Trace:
    concrete = function._concrete_variable_creation_fn
    runs = any(f.f_code.co_name == "_call" and f.f_locals.get("self") is function for f in _stack())
    kind = concrete.function_type
    given = kind.unpack_inputs(kind.bind(*args, **kwargs)) if runs else []
    graph = concrete.graph
    pairs = [*zip(given, graph.inputs), *graph.captures]
    fed = {inner.op.name: getattr(outer, "_id", -1) for outer, inner in pairs}
    parts = (
        part for variable in graph.variables for part in getattr(variable, "values", [variable])
    )
    by_handle = {part.handle._id: part for part in parts}
    return Trace(
        runs, graph, fed, {name: by_handle[key] for name, key in fed.items() if key in by_handle}
    )


def callback_class() -> Any:
    """Not through tf.keras, which transformers points at a package that may not be installed."""
    return (sys.modules.get("tf_keras") or importlib.import_module("keras")).callbacks.Callback


def suit_every_keras(callback: Any) -> None:
    """Keras 2 asks a callback these things, and one of Keras 3 has no answers."""
    callback._supports_tf_logs, callback._chief_worker_only = True, None
    for mode in ("train", "test", "predict"):
        setattr(callback, f"_implements_{mode}_batch_hooks", bool)
