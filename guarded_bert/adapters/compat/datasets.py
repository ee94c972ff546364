"""tf.data across versions."""

from __future__ import annotations

from typing import Any, Callable

from .lazy import is_tensorflow_1, tf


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
