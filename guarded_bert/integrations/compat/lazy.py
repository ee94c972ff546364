"""`tf`, which is TensorFlow 1's interface on every version, and is imported on first use."""

from __future__ import annotations

import importlib
from typing import Any


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(importlib.import_module("tensorflow").compat.v1, name)
        return vars(self)[name]


tf: Any = _LazyTensorFlow()


def is_tensorflow_1() -> bool:
    return tf.VERSION.startswith("1.")


def estimator_api() -> Any | None:
    """`tf.estimator` as TensorFlow 1 had it, or None from 2.16 on."""
    try:
        return tf.estimator if tf.estimator.tpu.TPUEstimator else None
    except (AttributeError, ImportError):
        return None
