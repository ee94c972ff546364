"""Summing up a stream of frames: in C while the records are plain, in Python for the rest."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

from ...storage import accelerator
from ..format.example import KINDS
from ..format.tfrecord import OVERHEAD, Damage, DamagedFrame, FrameReader
from .summary import Extreme, FeatureSummary, Seen, Summary

NO_STOP = 1 << 62


class Scan(NamedTuple):
    summary: Summary
    damage: Damage | None = None
    at_end: bool = False


def scan(
    reader: FrameReader, stop: int = NO_STOP, halted: Callable[[], bool] = lambda: False
) -> Scan:
    """Reads the records that start before `stop`, up to the first damage."""
    native = accelerator.native
    scanner = native.new_scanner() if native else None
    summary = Summary(reader.offset, reader.offset)

    def caught_up() -> Summary:
        if summary.end == reader.offset:
            return summary
        taken = _drain(scanner, summary.end, reader.offset)
        if not summary.records:
            return taken
        summary.extend(taken)
        return summary

    try:
        while reader.offset < stop and not halted():
            length = reader.next_length()
            if length is None:
                return Scan(caught_up(), at_end=True)
            used = native and native.feed(
                scanner, reader.buffer, reader.start, reader.end, reader.offset, stop
            )
            if not used:
                summary = caught_up()
                summary.add(*reader.peek_payload(length))
            reader.advance(used or length + OVERHEAD)
    except DamagedFrame as error:
        return Scan(caught_up(), error.damage)
    return Scan(caught_up())


def _drain(scanner: object, start: int, end: int) -> Summary:
    records, checksum, raw_features = accelerator.native.drain(scanner)
    features = {
        name.decode("utf-8", "surrogateescape"): FeatureSummary(
            {(KINDS[shape[0]], shape[1]): Seen._make(shape[2:]) for shape in shapes},
            {KINDS[kind]: (Extreme._make(low), Extreme._make(high)) for kind, low, high in ranges},
            Extreme(math.nan, *nan) if nan else None,
        )
        for name, shapes, ranges, nan in raw_features
    }
    return Summary(start, end, records, checksum, features, first_example=(0, start))
