"""How a dataset that is made of arrays groups and orders their rows."""

from __future__ import annotations

from typing import Any

from .datasets import _all_steps, _kind


def is_one_batch(dataset: Any) -> bool:
    """Returns whether the dataset is made by `from_tensors`, as `train_on_batch` makes one."""
    return any(_kind(step) == "Tensor" for step in _all_steps(dataset))
