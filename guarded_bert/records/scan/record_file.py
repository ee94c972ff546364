"""The facts about one record file, and the reads that gather them."""

from __future__ import annotations

import dataclasses
import io
from typing import Callable

from ...storage import compression, crc, files, sniff
from ...storage.compression import CORRUPT, NONE, Inflater
from ..format import tfrecord
from ..format.tfrecord import OVERHEAD, OVERSIZED, Damage, FrameReader
from .scanner import NO_STOP, Scan, scan
from .summary import Summary

EDGE_BYTES = 64 << 10


@dataclasses.dataclass(frozen=True)
class RecordFile:
    """What is known of a file so far. Further reads give a new one."""

    path: str
    size: int = 0
    compression: str | None = None  # None until the file has been opened.
    summary: Summary = dataclasses.field(default_factory=Summary)  # Of its intact start.
    finished: bool = False  # Read to its end, or as far as any reader can.
    damage: Damage | None = None  # The first in the file.
    foreign: str | None = None  # What it is, if not a TFRecord file.
    unreadable: str | None = None  # The file system's reason.
    tail: Scan | None = None  # Its last records, while the middle is unread.
    edges: int | None = None  # A checksum of its first and last bytes.
    gzip_members: int = 1
    flickered_at: int | None = None  # A checksum failed here once, and passed on a second read.

    @property
    def known(self) -> Summary:
        """Every record that has been read."""
        if self.tail and not self.finished and self.tail.summary.start >= self.summary.end:
            return self.summary.joined(self.tail.summary, adjacent=False)
        return self.summary

    @property
    def tail_damage(self) -> Damage | None:
        return self.tail.damage if self.tail and not self.finished else None

    @property
    def bytes_read(self) -> int:
        if self.finished:
            return 0 if self.unreadable else self.size
        if self.compression != NONE:
            return min(EDGE_BYTES, self.size) if self.compression else 0
        tail = self.tail.summary.end - self.tail.summary.start if self.tail else 0
        return min(self.summary.end + tail, self.size)

    def failed(self, error: OSError) -> RecordFile:
        return dataclasses.replace(self, unreadable=files.reason(error), finished=True)

    def after(self, result: Scan) -> RecordFile:
        """With a scan that began where this one's summary ends."""
        summary = self.summary.joined(result.summary)
        at_end = result.at_end or (self.compression == NONE and summary.end >= self.size)
        finished = at_end or result.damage is not None
        return dataclasses.replace(self, summary=summary, damage=result.damage, finished=finished)


def glance(file: RecordFile) -> RecordFile:
    """Reads the head and the tail, at a cost that does not depend on the file's size."""
    try:
        head, tail = _edges(file)
        file = _identified(dataclasses.replace(file, edges=crc.masked_crc(head + tail)), head)
        if file.finished:
            return file
        if file.size <= 2 * EDGE_BYTES:
            return read_on(file)
        if file.compression != NONE:  # Its tail means nothing without all that comes before.
            return read_on(file, EDGE_BYTES, block_size=EDGE_BYTES)
        first = scan(FrameReader(io.BytesIO(head), 0, len(head)))
        if first.summary.records and (not first.damage or first.damage.kind != CORRUPT):
            file = file.after(Scan(first.summary))
        else:  # Damage needs confirming, and a long first record needs more bytes.
            file = read_on(file, EDGE_BYTES, block_size=EDGE_BYTES)
        if file.finished:
            return file
        mean_record = file.summary.end // file.summary.records
        if 4 * mean_record > EDGE_BYTES:
            tail_start = max(file.size - min(4 * mean_record, 128 * EDGE_BYTES), 0)
            tail = files.read_range(file.path, tail_start, file.size - tail_start)
        return dataclasses.replace(file, tail=_scan_tail(tail, max(file.size - len(tail), 0)))
    except OSError as error:
        return file.failed(error)


def with_edges(file: RecordFile) -> RecordFile:
    if file.edges is not None:
        return file
    return dataclasses.replace(file, edges=crc.masked_crc(b"".join(_edges(file))))


def _edges(file: RecordFile) -> tuple[bytes, bytes]:
    head, tail_start = files.read_range(file.path, 0, EDGE_BYTES), file.size - EDGE_BYTES
    return head, files.read_range(file.path, tail_start, EDGE_BYTES) if tail_start > 0 else head


def read_on(
    file: RecordFile,
    stop: int = NO_STOP,
    halted: Callable[[], bool] = lambda: False,
    block_size: int | None = None,
) -> RecordFile:
    """Reads on from the end of the summary. Damage counts only if a second read agrees."""
    try:
        if file.compression is None:
            file = _identified(file, files.read_range(file.path, 0, 4096))
        if file.finished:
            return file
        first = _read_once(file, stop, halted, block_size)
        if first.damage is None or first.damage.kind == OVERSIZED:
            return first
        second = _read_once(first, stop, lambda: False, block_size)
    except OSError as error:
        return file.failed(error)
    if second.summary.end > first.summary.end:
        return dataclasses.replace(second, flickered_at=first.damage.offset)
    return second


def read_span(file: RecordFile, start: int, stop: int, halted: Callable[[], bool]) -> Summary:
    """Sound records from the first header after `start`. Only `read_on` judges what stops it."""
    try:
        with tfrecord.open_frames(file.path, NONE, file.size, start) as reader:
            if reader.seek_header(stop):
                return scan(reader, stop, halted).summary
    except OSError:
        pass
    return Summary(start, start)


def _read_once(
    file: RecordFile, stop: int, halted: Callable[[], bool], block_size: int | None
) -> RecordFile:
    packing = file.compression or NONE
    offset = file.summary.end if packing == NONE else 0
    with tfrecord.open_frames(file.path, packing, file.size, offset, block_size) as reader:
        result = scan(reader, stop, halted)
    if packing == NONE:
        return file.after(result)
    if not (result.at_end or result.damage) and result.summary.end < file.summary.end:
        return file  # A compressed file starts over, and this read was halted sooner.
    members = reader.source.members
    return dataclasses.replace(file, summary=Summary(), gzip_members=members).after(result)


def _scan_tail(tail: bytes, offset: int) -> Scan | None:
    reader = FrameReader(io.BytesIO(tail), offset, max(len(tail), OVERHEAD), offset + len(tail))
    last = None
    while reader.seek_header():
        result = scan(reader)
        if result.at_end:
            # An earlier break may be no damage: a payload can itself hold frames.
            return result
        if result.summary.examples:
            last = result
        reader.advance(1)
    if last is None and not tail.strip(b"\0"):  # Space that a copy reserved and never filled.
        return Scan(Summary(offset, offset), Damage(CORRUPT, "header", offset))
    return last


def _identified(file: RecordFile, head: bytes) -> RecordFile:
    """With its compression, or with what it is if that is not a TFRecord file."""
    # A plain file comes first: its length can begin with the bytes that announce compression.
    if not head or tfrecord.declared_length(head) is not None:
        return dataclasses.replace(file, compression=NONE)
    head = files.read_range(file.path, 0, EDGE_BYTES)
    packing = compression.announced(head)
    if packing != NONE:
        inflater, start = Inflater(io.BytesIO(head), packing), bytearray(EDGE_BYTES)
        head = bytes(start[: inflater.readinto(memoryview(start))])
    foreign = None
    if tfrecord.declared_length(head) is None:
        foreign = sniff.identify(head)
        if foreign is None and not _looks_like_damaged_records(head):
            foreign = "binary data of an unknown kind"
    if foreign and packing != NONE:
        foreign += f", compressed with {packing.lower()}"
    return dataclasses.replace(file, compression=packing, foreign=foreign, finished=bool(foreign))


def _looks_like_damaged_records(head: bytes) -> bool:
    if len(head) <= tfrecord.HEADER or not head[: tfrecord.HEADER].strip(b"\0"):
        return True
    if head[4:8].count(0) >= 3 and head[tfrecord.HEADER] == 0x0A:  # A length, then an Example.
        return True
    return FrameReader(io.BytesIO(head), 0, len(head)).seek_header()
