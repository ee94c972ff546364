"""A repeatable sample of decoded records, for what a summary cannot tell."""

from __future__ import annotations

import contextlib
import itertools
from typing import Iterator, NamedTuple, Sequence

from ...storage.compression import NONE
from ...storage.parallel import ordered_map, threads_for
from ...storage.wire import Malformed
from ..format import example, tfrecord
from .record_file import EDGE_BYTES, RecordFile

_PLACES = 16


class Row(NamedTuple):
    path: str
    record: int | None  # Unknown in the middle of a file.
    offset: int
    features: dict[str, bytes]

    def values(self, name: str, kind: str = example.INT64) -> Sequence[int]:
        """The feature's values; none if it is absent or of another kind."""
        found, values = example.decode(self.features[name]) if name in self.features else (None, ())
        return values if found == kind else ()


def rows(file: RecordFile, start: int = 0, block_size: int | None = None) -> Iterator[Row]:
    """The Examples from the first header at or after `start`, up to any damage."""
    opened = tfrecord.open_frames(file.path, file.compression or NONE, file.size, start, block_size)
    with contextlib.suppress(OSError, tfrecord.DamagedFrame), opened as reader:
        if start and not reader.seek_header(start + 16 * EDGE_BYTES):
            return
        for number, (offset, payload) in enumerate(reader):
            with contextlib.suppress(Malformed):
                features = example.parse(payload).features
                yield Row(file.path, None if start else number, offset, features)


def sample(record_files: Sequence[RecordFile], whole_below: int, size: int) -> list[Row]:
    """All rows of data under `whole_below` bytes, else about `size` bytes, spread evenly.

    Remote files are not read again: their rows are among those that the scan has kept.
    """
    usable = [file for file in record_files if file.summary.examples or file.kept]
    small = all(f.finished for f in usable) and sum(f.summary.end for f in usable) <= whole_below
    local = [file for file in usable if file.kept is None]
    kept = [(file, index) for file in usable for index in range(len(file.kept or ()))]
    if small:
        return [*(row for file in local for row in rows(file)), *_kept_rows(kept)]
    held = sum(len(payload) for file in usable for _, payload in file.kept or ())
    return [
        *(_read_here_and_there(local, size) if local else ()),
        *_kept_rows(kept[:: held // size + 1]),
    ]


def _kept_rows(places: Sequence[tuple[RecordFile, int]]) -> Iterator[Row]:
    for file, index in places:
        kept = file.kept or ()
        record = index if len(kept) == file.summary.records else None
        with contextlib.suppress(Malformed):
            yield Row(file.path, record, kept[index][0], example.parse(kept[index][1]).features)


def _read_here_and_there(usable: Sequence[RecordFile], size: int) -> list[Row]:
    chosen = usable[:: -(-len(usable) // _PLACES)]
    per_file = _PLACES // len(chosen)
    places = [
        (file, file.size * index // per_file)
        for file in chosen
        for index in range(per_file if file.compression == NONE else 1)
    ]

    def read(place: tuple[RecordFile, int]) -> list[Row]:
        file, start = place
        mean_record = file.summary.end // file.summary.records
        wanted = max(size // len(places) // mean_record, 1)
        return list(itertools.islice(rows(file, start, EDGE_BYTES), wanted))

    batches = ordered_map(read, places, threads_for([file.path for file in chosen]))
    return list({(row.path, row.offset): row for batch in batches for row in batch}.values())
