"""gzip and zlib streams, in bounded memory."""

from __future__ import annotations

import zlib
from typing import Any, Iterable, Iterator

from .limits import INFLATE_BYTES

NONE, GZIP, ZLIB = COMPRESSIONS = ("NONE", "GZIP", "ZLIB")
TRUNCATED, CORRUPT = "truncated", "corrupt"

_WINDOW_BITS = {GZIP: 31, ZLIB: 15}
_INPUT_BYTES = 64 << 10  # zlib copies the input that it leaves over, so it gets little at a time.


def announced(head: bytes) -> str:
    """The compression that a file's first bytes announce."""
    if head.startswith(b"\x1f\x8b"):
        return GZIP
    if head[:2] in (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"):
        return ZLIB
    try:  # The headers of smaller windows collide with text, so they must also inflate.
        return ZLIB if len(zlib.decompressobj().decompress(head, 16)) == 16 else NONE
    except zlib.error:
        return NONE


class Inflater:
    """Reads a compressed file. At damage it gives all that came before, ends, and sets `fault`."""

    def __init__(self, file: Any, compression: str, block_size: int = INFLATE_BYTES) -> None:
        self.fault: str | None = None
        self.members = 1
        self._compression = compression
        self._chunks = self._inflate(self._pieces(file, block_size))
        self._ready = memoryview(b"")

    def readinto(self, buffer: memoryview) -> int:
        if not self._ready:
            self._ready = memoryview(next(filter(None, self._chunks), b""))
        size = min(len(buffer), len(self._ready))
        buffer[:size] = self._ready[:size]
        self._ready = self._ready[size:]
        return size

    def _pieces(self, file: Any, block_size: int) -> Iterator[bytes]:
        for block in iter(lambda: file.read(block_size), b""):
            for start in range(0, len(block), _INPUT_BYTES):
                yield block[start : start + _INPUT_BYTES]

    def _inflate(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        stream = zlib.decompressobj(_WINDOW_BITS[self._compression])
        for piece in pieces:
            while piece:
                if stream.eof:
                    if self._compression == ZLIB:
                        return
                    stream = zlib.decompressobj(_WINDOW_BITS[GZIP])
                    self.members += 1
                before = stream.copy()
                try:
                    yield stream.decompress(piece, INFLATE_BYTES)
                except zlib.error:
                    yield from _until_error(before, piece)
                    self.fault = CORRUPT
                    return
                piece = stream.unused_data if stream.eof else stream.unconsumed_tail
        if not stream.eof:
            yield stream.flush()
            self.fault = TRUNCATED


def _until_error(stream: Any, piece: bytes) -> Iterator[bytes]:
    """zlib drops the output of a call that fails, so the piece is replayed a byte at a time."""
    try:
        for index in range(len(piece)):
            yield stream.decompress(piece[index : index + 1])
    except zlib.error:
        return


def compressed(chunks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    if compression == NONE:
        yield from chunks
        return
    stream = zlib.compressobj(wbits=_WINDOW_BITS[compression])
    yield from map(stream.compress, chunks)
    yield stream.flush()
