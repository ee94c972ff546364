"""Every intact record of a damaged file, and the stretches that are lost between them."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ...storage import limits
from ...storage.compression import CORRUPT, NONE
from ..format import tfrecord
from ..format.tfrecord import OVERSIZED, Damage, DamagedFrame, FrameReader
from ..scan.record_file import RecordFile


class LostBytes(NamedTuple):
    """Bytes that hold no intact record. In a compressed file, they are inflated bytes."""

    start: int
    end: int
    records: int | None  # Known if the length in front of them was valid.
    to_the_end: bool = False  # Whatever once followed is lost too, and cannot be counted.


def salvage(file: RecordFile) -> Iterator[bytes | LostBytes]:
    """Payloads and gaps in the order of the file. Raises BeyondLimit at an oversized record."""
    with tfrecord.open_frames(file.path, file.compression or NONE, file.size) as reader:
        while True:
            try:
                for _, payload in reader:
                    yield payload
                return
            except DamagedFrame as error:
                gap = _skip(reader, error.damage)
            yield gap
            if gap.to_the_end:
                return


def _skip(reader: FrameReader, damage: Damage) -> LostBytes:
    start = reader.offset
    if damage.kind == OVERSIZED:
        raise limits.BeyondLimit(
            f"a record is above the limit of {limits.RECORD_BYTES // limits.MIB} MiB"
        )
    size = damage.expected if (damage.kind, damage.part) == (CORRUPT, "payload") else None
    # Trusting a valid length also steps over any frames that a payload happens to contain.
    if size and reader.frame_follows(size):
        reader.advance(size)
        return LostBytes(start, reader.offset, 1)
    while reader.start < reader.end:
        reader.advance(1)
        if not reader.seek_header():
            break
        if _frame_is_intact(reader):
            return LostBytes(start, reader.offset, None)
    return LostBytes(start, reader.offset, None, to_the_end=True)


def _frame_is_intact(reader: FrameReader) -> bool:
    try:
        reader.peek_payload(reader.next_length() or 0)
    except DamagedFrame:
        return False
    return True
