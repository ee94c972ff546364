"""TensorFlow 2's strategies. Those of `compat.v1` have the same names, but are made for graphs."""

from __future__ import annotations

from typing import Any, Sequence


def local_strategy(devices: Sequence[str]) -> Any:
    """Returns the strategy for these devices of this machine."""
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices)


def cluster_strategy() -> Any:
    """Returns the strategy for TF_CONFIG's workers, each with all of its visible GPUs."""
    import tensorflow as tf

    return tf.distribute.MultiWorkerMirroredStrategy()


def connect_to_tpu(name: str, zone: str | None, project: str | None) -> Any:
    """Initialises a TPU, and returns its resolver. This may contact Google Cloud."""
    import tensorflow as tf

    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name, zone, project)
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    return resolver


def tpu_strategy(resolver: Any) -> Any:
    """Returns the strategy for all cores of an initialised TPU."""
    import tensorflow as tf

    return tf.distribute.TPUStrategy(resolver)
