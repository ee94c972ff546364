"""What the copy of one record file is to hold."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Iterator, Mapping

from ...families.layouts import CANDIDATES, LENGTH, OCCUPANCY, TOKEN_IDS, layout_with
from ...findings.text import listing
from ...storage import files
from ...storage.compression import NONE, compressed
from ...storage.wire import Malformed
from ..format import example, tfrecord
from ..recognition import sizes_for
from ..scan.record_file import RecordFile
from ..scan.sample import Row
from ..scan.summary import NOT_AN_EXAMPLE
from .repad import Axis, Misfit
from .salvage import LostBytes, salvage

_LISTED_GAPS = 8
_FRAMES_AT_ONCE = 256


@dataclasses.dataclass
class RepairResult:
    """What became of one file."""

    file: RecordFile
    kept: int = 0
    not_examples: int = 0  # Intact frames that were dropped because they hold no Example.
    gaps: list[LostBytes] = dataclasses.field(default_factory=list)  # The first few.
    gap_count: int = 0
    lost_bytes: int = 0
    repadded: bool = False
    also_repadded: tuple[str, ...] = ()  # Features that no layout has.


class FileRepair:
    """Goes through the file once, if there is anything to repair. Raises BeyondLimit."""

    def __init__(self, file: RecordFile, sizes: Mapping[str, int]) -> None:
        self.file, self._sizes = file, sizes
        self.misfits: dict[tuple[str, str], Misfit] = {}
        self._axes: list[Axis] | None = None
        self._holds_examples = False
        self._is_intact = not (file.damage or NOT_AN_EXAMPLE in file.summary.oddities)
        if not (self._is_intact and self._has_the_sizes()):
            self._try_out()

    def chunks(self, result: RepairResult) -> Iterator[bytes]:
        """The bytes of the copy. The result is complete once they are."""
        axes = [axis for axis in self._axes or () if axis.changes]
        result.repadded = bool(axes)
        result.also_repadded = tuple(name for axis in axes for name in axis.followers)
        if self._is_intact and not axes and self.file.gzip_members == 1:
            result.kept = self.file.summary.records
            with files.open_binary(self.file.path) as source:
                yield from iter(lambda: source.read(files.block_size(self.file.path)), b"")
            return
        frames = map(tfrecord.frame, self._kept(axes, result))
        blocks = iter(lambda: b"".join(itertools.islice(frames, _FRAMES_AT_ONCE)), b"")
        yield from compressed(blocks, self.file.compression or NONE)

    def _has_the_sizes(self) -> bool:
        """As far as the scan shows, which spares the intact shards of a data set a second look."""
        rows = self._sizes.get(CANDIDATES, 1)
        return all(
            {length for _, length in self.file.summary.shapes_of(mask)}
            <= {rows * self._sizes[size]}
            for size, mask in OCCUPANCY.items()
            if size in self._sizes
        )

    def _try_out(self) -> None:
        balance = 0
        for features in map(_features, self._payloads()):
            balance += 1 if features else -1
            if features and self._sizes:
                if self._axes is None:
                    self._axes = self._axes_for(features)
                record = {name: example.decode(value) for name, value in features.items()}
                for misfit in filter(None, [axis.learn(record) for axis in self._axes]):
                    self._note(misfit)
        # In a file of other payloads, the few that parse as Examples do so by chance.
        self._holds_examples = balance > 0
        if balance < 0 and self._sizes:
            self._note(Misfit(listing(self._sizes), why="they are not Examples", records=-balance))
        for axis in self._axes or ():
            for doubt in itertools.islice(axis.doubts(), 1):
                self._note(doubt)
        followers = [name for axis in self._axes or () if axis.changes for name in axis.followers]
        if len(set(followers)) < len(followers):
            why = f"nothing shows to which of them {followers[0]} belongs"
            self._note(Misfit(listing(self._sizes), why=why, records=balance))

    def _axes_for(self, features: Mapping[str, bytes]) -> list[Axis]:
        layout, sizes = layout_with(features), dict(self._sizes)
        records = max(self.file.summary.records, 1)
        if layout is None:
            self._note(Misfit(listing(sizes), why="they are of no known layout", records=records))
            return []
        if CANDIDATES in layout.size_names and CANDIDATES not in sizes:
            first = itertools.islice(self._payloads(), 64)
            rows = [Row(self.file.path, 0, 0, _features(payload) or {}) for payload in first]
            total = len(rows[0].values(TOKEN_IDS))
            sizes = {**sizes_for((CANDIDATES, LENGTH), total, {}, rows), **sizes}
            if CANDIDATES not in sizes:
                why = f"they do not show their {CANDIDATES}; pass it too"
                self._note(Misfit(listing(self._sizes), why=why, records=records))
                return []
        names = [size for size in OCCUPANCY if size in sizes and size in layout.size_names]
        return [Axis(size, layout, sizes) for size in names]

    def _note(self, misfit: Misfit) -> None:
        add_misfit(self.misfits, misfit)

    def _payloads(self) -> Iterator[bytes]:
        return (item for item in salvage(self.file) if isinstance(item, bytes))

    def _kept(self, axes: list[Axis], result: RepairResult) -> Iterator[bytes]:
        for item in salvage(self.file):
            if isinstance(item, LostBytes):
                result.gap_count += 1
                result.lost_bytes += item.end - item.start
                if len(result.gaps) < _LISTED_GAPS:
                    result.gaps.append(item)
                continue
            if self._holds_examples:
                resized = features = _features(item)
                if resized is None:
                    result.not_examples += 1
                    continue
                for axis in axes if features else ():
                    resized = axis.resized(resized)
                item = item if resized == features else example.encode(resized)
            result.kept += 1
            yield item


def add_misfit(misfits: dict[tuple[str, str], Misfit], misfit: Misfit) -> None:
    """Those of one cause are counted together, with the size that would do for all."""
    earlier = misfits.get((misfit.size, misfit.why), misfit._replace(records=0))
    needed = max(earlier.needed or 0, misfit.needed or 0) or None
    records = earlier.records + misfit.records
    misfits[misfit.size, misfit.why] = misfit._replace(needed=needed, records=records)


def _features(payload: bytes) -> dict[str, bytes] | None:
    try:
        return example.parse(payload).features
    except Malformed:
        return None
