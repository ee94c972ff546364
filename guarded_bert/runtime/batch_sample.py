"""What is kept of an input that can be seen only batch by batch."""

from __future__ import annotations

import numpy

from . import components
from .events import Array, Batch, Element, Feed

_MOST_BATCHES, _MOST_LABELS = 4096, 1 << 17
_MOST_DISTINCT_ROWS = 1 << 18
# No healthy evaluation takes each row ten times. A short one costs nothing, even if it does.
_PASSES, _FEWEST_BATCHES = 10, 200


class BatchSample:
    """The first rows of token ids of a training input, and its first labels in order."""

    def __init__(self, feed: Feed, first: Element) -> None:
        self.token_component = components.token_component(feed, first)
        labels = components.label_components(feed, first)
        self.label_component = labels[0] if len(labels) == 1 else None
        self.has_row_labels = components.row_label_component(feed, first) is not None
        self.tokens: list[Array] = []
        self.batch_size = 1  # The largest.
        self.is_text_checked = self.is_order_checked = False
        self._labels: list[Array] = []
        self._label_count = 0

    @property
    def wants_more(self) -> bool:
        wants_labels = len(self._labels) < _MOST_BATCHES and self._label_count < _MOST_LABELS
        return self._wants_tokens or (self.label_component is not None and wants_labels)

    def add(self, element: Element) -> None:
        """Copies the parts of a batch that are still wanted."""
        tokens, label = self.token_component, self.label_component
        if tokens is not None and self._wants_tokens and components.is_known(element, tokens):
            self.tokens += list(element[tokens][: components.SAMPLED_ROWS].copy())
        if label is not None and components.is_known(element, label):
            self.batch_size = max(self.batch_size, len(element[label]))
            self._labels.append(element[label].copy())
            self._label_count += element[label].size

    def labels(self) -> Array:
        """Returns the labels so far, or None. Rows of different lengths are given end to end."""
        batches = list(self._labels)
        if len({batch.shape[1:] for batch in batches}) > 1:
            # Such rows are padded, and only a negative label shows where.
            batches = [batch.ravel() for batch in batches if batch.min(initial=0) < 0]
        return numpy.concatenate(batches) if batches else None

    @property
    def _wants_tokens(self) -> bool:
        return self.token_component is not None and len(self.tokens) < components.SAMPLED_ROWS


class Repetition:
    """Counts the rows of one pass over an input, to notice that they only come round again."""

    def __init__(self) -> None:
        self._distinct: set[int] = set()
        self._rows = self._batches = 0
        self._rows_when_last_new = 0

    def add(self, batch: Batch) -> None:
        if len(self._distinct) > _MOST_DISTINCT_ROWS:
            return
        arrays = [
            each for each in batch.element() if getattr(each, "ndim", 0) and each.dtype != object
        ]
        if not arrays:
            return
        rows, known = max(arrays, key=lambda array: array.size), len(self._distinct)
        if components.values_per_row(rows) < 2:  # Labels alone repeat in any data.
            return
        self._distinct.update(hash(row.tobytes()) for row in rows)
        self._rows, self._batches = self._rows + len(rows), self._batches + 1
        if len(self._distinct) > known:
            self._rows_when_last_new = self._rows

    def evidence(self) -> str | None:
        """Returns a sentence on the repeats, once they are beyond doubt."""
        enough_rows = max(_PASSES * len(self._distinct), 2 * self._rows_when_last_new)
        if self._batches < _FEWEST_BATCHES or self._rows < enough_rows:
            return None
        return (
            f"its {self._batches:,} batches so far hold only {len(self._distinct):,} different rows"
        )
