"""Seeing the batches that a step takes inside its own graph, at the end of their pipeline."""

from __future__ import annotations

import collections
import threading
from typing import Any

from ...runtime.events import Array, Element, Feed, Input
from ...runtime.monitor import RunMonitor
from ..compat import datasets, tf
from .inputs import is_none

_LOCAL_STRATEGIES = ("_DefaultDistribution", "OneDevice", "Mirrored", "CollectiveAllReduce")
_MOST_WAITING = 64


def can_tap(dataset: Any) -> bool:
    """Only on this host: a remote worker has no Python."""
    strategy = type(tf.distribute.get_strategy()).__name__
    if not (datasets.is_dataset(dataset) and strategy.startswith(_LOCAL_STRATEGIES)):
        return False
    device = datasets.variant_of(dataset).device
    return "CPU" in device and ("localhost" in device or strategy.startswith("Collective"))


def needs_tap(input: Input, spec: Any) -> bool:
    """Unless every whole number comes unchanged from arrays or records, in a fixed shape."""
    if input.has_other_sources or not (input.arrays or input.streams):
        return True
    whole = [bool(each) and not any(column.is_part for column in each) for each in input.columns]
    known = [array is not None for array in input.arrays] or whole
    parts = [part for part in tf.nest.flatten(spec) if not is_none(part)]
    return len(known) != len(parts) or any(
        not is_known or None in (part.shape.as_list()[1:] if part.shape.rank else ())
        for part, is_known in zip(parts, known)
        if isinstance(part, (tf.TensorSpec, tf.RaggedTensorSpec)) and part.dtype.is_integer
    )


class Tap:
    """It takes no batch of its own, and changes neither their order nor any seed."""

    def __init__(self, monitor: RunMonitor) -> None:
        self._monitor = monitor
        self._feed: Feed | None = None
        # Those that were prefetched before the step was traced.
        self._waiting: collections.deque[Element] = collections.deque(maxlen=_MOST_WAITING)
        self._lock = threading.Lock()

    def on(self, dataset: Any) -> Any:
        def through(*element: Any) -> Any:
            parts = tf.nest.flatten(element)
            shown = [_values(part) for part in parts if part is not None]
            complaint = tf.numpy_function(self._see, shown, tf.string)
            passed = tf.raw_ops.Assert(condition=tf.equal(complaint, ""), data=[complaint])
            with tf.control_dependencies([passed]):
                same = [
                    tf.identity(part) if isinstance(part, tf.Tensor) else part for part in parts
                ]
            return tf.nest.pack_sequence_as(dataset.element_spec, same)

        return dataset.map(datasets.unconverted(through))

    def forget(self) -> None:
        """For batches that were taken only to build the model."""
        self._waiting.clear()

    def connect(self, feed: Feed) -> None:
        """Before the step's first run."""
        with self._lock:
            waiting, self._feed = list(self._waiting), feed
            self._waiting.clear()
            for element in waiting:
                self._monitor.on_batch(feed, element)

    def _see(self, *element: Array) -> bytes:
        complaint = ""
        with self._lock, self._monitor.reporter.checking("a batch"):
            if self._feed is None:
                self._waiting.append(
                    [part.copy() if hasattr(part, "copy") else None for part in element]
                )
            elif self._feed.indices.ops:
                complaint = self._monitor.on_prefetched_batch(self._feed, element)
        return complaint.encode()


def _values(part: Any) -> Any:
    """A ragged tensor's values, and a stand-in for whatever NumPy cannot hold."""
    values = part.flat_values if isinstance(part, tf.RaggedTensor) else part
    is_plain = isinstance(values, tf.Tensor) and (
        values.dtype.is_integer or values.dtype in (tf.float32, tf.float64, tf.bool, tf.string)
    )
    return values if is_plain else tf.zeros([0])
