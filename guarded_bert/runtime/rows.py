"""The rows of an input that can be read before the job reads them: arrays and record files."""

from __future__ import annotations

import abc
import itertools
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

import numpy

from ..findings import Finding
from ..findings.text import clip, listing, plural
from ..records.format import example, tfrecord
from ..records.input_check import InputCheck
from ..records.scan.record_file import EDGE_BYTES, RecordFile
from ..storage.compression import NONE
from ..storage.limits import MIB
from .events import Array, Element, Input, PipelineFailed, Stream
from .index_checks import Violation, at

_RECORDS_AT_ONCE = 512


class Extreme(NamedTuple):
    value: float
    row: Any


class Rows(abc.ABC):
    is_whole = True  # Whether `batches` gives every component that the step takes.

    def identity(self, row: Any) -> object:
        return row

    @abc.abstractmethod
    def extremes(self, component: int | None) -> list[Extreme] | None:
        """None if the pipeline computes the component. Without one, those of all that is stored."""

    @abc.abstractmethod
    def batches(self, rows: Sequence[Any]) -> Iterable[Element]:
        """What the step would get of these rows."""

    @abc.abstractmethod
    def chunks(self) -> Iterator[Sequence[Any]]:
        """All rows, in order."""

    @abc.abstractmethod
    def place(self, row: Any, violation: Violation) -> Finding:
        """See `index_checks.at`."""


def slices(array: Array) -> Iterator[range]:
    """Ranges of rows that fit the CPU's cache, so that no pass needs a copy of the array."""
    step = max(MIB * len(array) // max(array.nbytes, 1), 1)
    return (range(start, min(start + step, len(array))) for start in range(0, len(array), step))


class ArrayRows(Rows):
    def __init__(self, input: Input) -> None:
        self._input = input
        self._extremes: dict[int, list[Extreme]] = {}
        self._arrays = [array for array in input.arrays if array is not None]

    def extremes(self, component: int | None) -> list[Extreme] | None:
        if component is None:
            return [Extreme(0, 0)]
        array = next(iter(self._input.arrays[component:]), None)
        if array is None or not array.size or array.dtype.kind not in "biuf":
            return None
        if component not in self._extremes:
            parts = [(array[r.start : r.stop], r) for r in slices(array)]
            ends = [(part.min(), part.max(), part, rows) for part, rows in parts]
            low, high = min(ends, key=lambda end: end[0]), max(ends, key=lambda end: end[1])
            width = array.size // len(array)
            self._extremes[component] = [
                Extreme(low[0], low[3][low[2].argmin() // width]),
                Extreme(high[1], high[3][high[2].argmax() // width]),
            ]
        return self._extremes[component]

    def batches(self, rows: Sequence[int]) -> Iterable[Element]:
        return [[a if a is None else a[rows[0] : rows[-1] + 1] for a in self._input.arrays]]

    def chunks(self) -> Iterator[range]:
        return slices(max(self._arrays, key=lambda array: array.nbytes))

    def place(self, row: int, violation: Violation) -> Finding:
        row += self._input.first_row
        where = f" in row {row}" if violation.op.sources else ""
        return at(self._input.name_of(violation.component), where, record=int(row))


class Record(NamedTuple):
    file: RecordFile
    number: int | None
    offset: int
    payload: bytes | None = None

    def read(self) -> bytes:
        if self.payload is not None:
            return self.payload
        file = self.file
        start = self.offset if file.compression == NONE else 0
        opened = tfrecord.open_frames(
            file.path, file.compression or NONE, file.size, start, EDGE_BYTES
        )
        with opened as frames:
            return next(payload for offset, payload in frames if offset == self.offset)


class RecordRows(Rows):
    def __init__(self, input: Input, stream: Stream, check: InputCheck) -> None:
        self._input, self._stream = input, stream
        self._files = [file for file in check.judged_files() if file.known.examples]

    def identity(self, row: Record) -> object:
        return row.file.path, row.offset

    def feature(self, component: int) -> str | None:
        columns = next(iter(self._input.columns[component:]), ())
        names = {None if c.is_part else c.feature for c in columns if c.files == self._stream.files}
        return names.pop() if len(names) == 1 else None

    def extremes(self, component: int | None) -> list[Extreme] | None:
        if component is None:
            ends = [end for entry in self._stream.spec or () for end in self._ends(entry.name)]
            return [*ends, *self._longest()]
        feature = self.feature(component)
        return None if feature is None else self._ends(feature)

    def _ends(self, name: str) -> list[Extreme]:
        ends = [
            Extreme(end.value, Record(file, end.record, end.offset))
            for file in self._files
            for feature in filter(None, [file.known.features.get(name)])
            for end in itertools.chain(*feature.ranges.values())
        ]
        return [pick(ends, key=lambda end: end.value) for pick in (min, max) if ends]

    def _longest(self) -> list[Extreme]:
        lengths = [
            Extreme(length, Record(file, seen.record, seen.offset))
            for file in self._files
            for feature in file.known.features.values()
            for (_, length), seen in feature.shapes.items()
        ]
        return [max(lengths, key=lambda each: each.value)] if lengths else []

    def batches(self, rows: Sequence[Record]) -> Iterable[Element]:
        rows = [row._replace(payload=row.read()) for row in rows]
        features = list(map(self.feature, range(len(self._input.columns))))
        is_plain = len(rows) == 1 and features and all(features) and not self._stream.gap
        replayed = None if is_plain else self.replay(rows)
        stored = (_columns(row.read(), features) for row in rows)
        if replayed is None:
            self.is_whole &= bool(features) and all(features)
            return stored
        if len(rows) > 1:
            return replayed
        # A replay cannot hand over a ragged or sparse component.
        known = next(stored)
        pairs = (itertools.zip_longest(element, known) for element in replayed)
        return [[own if new is None else new for new, own in each] for each in pairs]

    def replay(self, rows: Sequence[Record]) -> Iterable[Element] | None:
        return self._input.replay(self._stream, [row.read() for row in rows])

    def describe_failure(self, row: Record, failure: PipelineFailed) -> Finding:
        names = listing(failure.features)
        return Finding(
            "undecodable-record",
            f"the input pipeline fails on {f'{names} in ' if names else ''}a record",
            path=row.file.path,
            record=row.number,
            offset=row.offset,
            name=next(iter(failure.features), None),
            notes=(f"TensorFlow says: {clip(str(failure), 300)}",),
            help="decode it with the type and shape that it was written with; if other records "
            "are fine, write the data again without this one",
        )

    def chunks(self) -> Iterator[list[Record]]:
        records = self._records()
        return iter(lambda: list(itertools.islice(records, _RECORDS_AT_ONCE)), [])

    def _records(self) -> Iterator[Record]:
        for file in self._files:
            with tfrecord.open_frames(file.path, file.compression or NONE, file.size) as frames:
                intact = itertools.islice(frames, file.summary.records)
                yield from (Record(file, n, *frame) for n, frame in enumerate(intact))

    def place(self, row: Record, violation: Violation) -> Finding:
        feature = self.feature(violation.component)
        name = feature or self._input.name_of(violation.component)
        paths = [
            file.path
            for file in self._files
            for held in filter(None, [file.known.features.get(feature or "")])
            for low, high in held.ranges.values()
            if (low.value < 0 if violation.position < 0 else high.value >= violation.size)
        ]
        paths = paths if violation.op.is_direct else []
        notes = (
            f"{plural(len(paths), 'file')} hold such values: {listing(paths, 3)}"
            * (len(paths) > 1),
            "" if feature else "that is what the input pipeline makes of this record",
        )
        place: dict[str, Any] = {"path": row.file.path, "record": row.number, "offset": row.offset}
        return at(name, count=max(len(paths), 1), notes=notes, **place)


def _columns(payload: bytes, features: Sequence[str | None]) -> Element:
    stored = example.parse(payload).features
    values = (example.decode(stored[name])[1] if name in stored else None for name in features)
    return [None if each is None else numpy.array([list(each)]) for each in values]
