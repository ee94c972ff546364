"""Summing up a stream of frames: in C while the records are plain, in Python for the rest."""

from __future__ import annotations

import math
import sys
from typing import Callable, NamedTuple

from ...storage import accelerator
from ...storage.allowance import Halted
from ..format.example import KINDS
from ..format.tfrecord import OVERHEAD, Damage, DamagedFrame, FrameReader
from .reservoir import Reservoir
from .summary import Extreme, FeatureSummary, Seen, Summary

NO_STOP = 1 << 62

_new = tuple.__new__  # Makes a NamedTuple with no call into Python, which counts for small files.


class Scan(NamedTuple):
    summary: Summary
    damage: Damage | None = None
    at_end: bool = False
    error: OSError | None = None


def scan(
    reader: FrameReader,
    stop: int = NO_STOP,
    halted: Callable[[], bool] = bool,
    reservoir: Reservoir | None = None,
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
            if reservoir and reader.offset >= reservoir.next_offset:
                reservoir.take(reader.offset, reader.peek_payload(length)[0])
            pause = min(stop, reservoir.next_offset) if reservoir else stop
            used = native and native.feed(
                scanner, reader.buffer, reader.start, reader.end, reader.offset, pause
            )
            if not used:
                summary = caught_up()
                summary.add(*reader.peek_payload(length))
            reader.advance(used or length + OVERHEAD)
    except DamagedFrame as error:
        return Scan(caught_up(), error.damage)
    except OSError as error:
        return Scan(caught_up(), error=error)
    except Halted:
        pass
    return Scan(caught_up())


def _drain(scanner: object, start: int, end: int) -> Summary:
    records, checksum, raw_features = accelerator.native.drain(scanner)
    features = {
        sys.intern(name.decode("utf-8", "surrogateescape")): FeatureSummary(
            {(KINDS[shape[0]], shape[1]): _new(Seen, shape[2:]) for shape in shapes},
            {KINDS[kind]: (_new(Extreme, low), _new(Extreme, high)) for kind, low, high in ranges},
            Extreme(math.nan, *nan) if nan else None,
        )
        for name, shapes, ranges, nan in raw_features
    }
    return Summary(start, end, records, checksum, features, first_example=(0, start))
