"""Training on despite damaged shards, for as long as little enough is lost."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Iterable, Sequence

from ...findings import Finding
from ...findings.text import plural
from ...storage.compression import CORRUPT, NONE, Inflater
from ..format import tfrecord
from ..manifest.matching import Manifest
from ..scan.record_file import RecordFile
from .integrity import DAMAGE_RULES

# TensorFlow inflates this much at a time, and drops all of it when the stream fails.
_TENSORFLOW_INFLATE_BYTES = 256 << 10


@dataclasses.dataclass(frozen=True)
class Loss:
    """What reading only the intact start of each damaged file would cost."""

    usable: dict[str, int]  # Records to read, for each damaged file.
    kept: int
    lost: int
    exact: bool

    @property
    def share(self) -> float:
        return self.lost / max(self.kept + self.lost, 1)

    def weigh(self, findings: Iterable[Finding], budget: float) -> list[Finding]:
        """The findings, with damage softened if this loss is within the budget."""
        about = "" if self.exact else "about "
        account = (
            f"reading only the intact start of {plural(len(self.usable), 'file')} keeps "
            f"{plural(self.kept, 'record')} and loses {about}{self.lost:,} ({self.share:.2%}), "
            f"{'within' if self.share <= budget else 'above'} the damage budget of {budget:.2%}"
        )
        weighed = []
        for finding in findings:
            if finding.rule in DAMAGE_RULES.values() and finding.path in self.usable:
                finding = (finding.softened if self.share <= budget else finding.noting)(account)
            weighed.append(finding)
        return weighed


def assess(record_files: Sequence[RecordFile], manifest: Manifest | None) -> Loss:
    damaged = [f for f in record_files if f.damage and f.damage.kind in DAMAGE_RULES]
    usable = {file.path: _readable_records(file) for file in damaged}
    sound = [file for file in record_files if file.path not in usable]
    counts = sorted(file.summary.records for file in sound if file.summary.records)
    typical = counts[len(counts) // 2] if counts else 0
    lost, exact = 0, True
    for file in damaged:
        entry = manifest.entry(file.path) if manifest else None
        exact &= entry is not None
        held = entry.summary.records if entry else _records_once_held(file, sound, typical)
        lost += max(held, file.summary.records + 1) - usable[file.path]
    return Loss(usable, sum(counts) + sum(usable.values()), lost, exact)


def _records_once_held(file: RecordFile, sound: Sequence[RecordFile], typical: int) -> int:
    """An estimate from the file's size. A cut file is taken to have been a typical one."""
    like = [other for other in sound if other.compression == file.compression]
    size, records = sum(f.size for f in like), sum(f.summary.records for f in like)
    if file.compression == NONE and file.summary.records:
        size, records = file.summary.end, file.summary.records
    by_size = (
        round(file.size * records / size) if records else max(typical, 2 * file.summary.records)
    )
    return by_size if file.damage and file.damage.kind == CORRUPT else max(by_size, typical)


def _readable_records(file: RecordFile) -> int:
    """The intact records that TensorFlow can reach without an error."""
    if file.compression in (NONE, None) or not file.damage or file.damage.kind != CORRUPT:
        return file.summary.records
    packing = file.compression or NONE
    with tfrecord.open_frames(file.path, packing, file.size) as reader:
        inflater: Inflater = reader.source
        inflated = sum(iter(lambda: inflater.readinto(memoryview(reader.buffer)), 0))
    if inflater.fault != CORRUPT:
        return file.summary.records
    reach, count = inflated - _TENSORFLOW_INFLATE_BYTES, 0
    opened = tfrecord.open_frames(file.path, packing, file.size)
    with contextlib.suppress(tfrecord.DamagedFrame), opened as reader:
        for _ in reader:
            count += reader.offset <= reach
    return count
