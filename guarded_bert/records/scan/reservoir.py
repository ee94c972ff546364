"""Records kept while a remote file passes by, since each later read of it costs a whole fetch."""

from __future__ import annotations

from typing import Sequence, Tuple

Kept = Tuple[int, bytes]  # An offset and a payload.


class Reservoir:
    """Holds about `room` bytes of records, evenly spread over however many are offered."""

    def __init__(self, room: int, earlier: Sequence[Kept] = ()) -> None:
        self.kept = list(earlier)
        self.next_offset = 0  # It wants the first record from here on.
        self._room = room
        self._stride = self._spacing()
        self._held = sum(len(payload) for _, payload in self.kept)

    def take(self, offset: int, payload: bytes) -> None:
        self.kept.append((offset, payload))
        self._held += len(payload) + 1
        if self._held > self._room:
            del self.kept[1::2]
            self._held = sum(len(payload) + 1 for _, payload in self.kept)
            self._stride = self._spacing() or 2 * (offset - self.kept[0][0])
        self.next_offset = offset + max(self._stride, 1)

    def _spacing(self) -> int:
        gaps = len(self.kept) - 1
        return (self.kept[-1][0] - self.kept[0][0]) // gaps if gaps > 0 else 0
