"""How a dataset that is made of arrays groups and orders their rows."""

from __future__ import annotations

from typing import Any

from .datasets import _all_steps, _kind


def is_one_batch(dataset: Any) -> bool:
    """Returns whether the dataset is made by `from_tensors`, as `train_on_batch` makes one."""
    return any(_kind(step) == "Tensor" for step in _all_steps(dataset))


def rows_mixed(dataset: Any) -> int | None:
    """Returns how many rows the dataset's shuffles mix, or None if their order cannot matter."""
    mixed, is_shuffled_later = 1, False
    for step in _all_steps(dataset):  # From the last to the first.
        if _kind(step) == "Shuffle":
            size = int(step._buffer_size)
            if size < 0:  # It holds all rows.
                return None
            mixed, is_shuffled_later = mixed + size - 1, True
        elif _kind(step).endswith("Batch") and (is_shuffled_later or _takes_all_rows(step)):
            return None
    return mixed


def _takes_all_rows(batches: Any) -> bool:
    return int(batches.cardinality()) == 1
