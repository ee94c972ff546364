"""The compressions that TensorFlow reads, in bounded memory."""

from __future__ import annotations

import functools
import zlib
from typing import Any, Iterable, Iterator

from .limits import INFLATE_BYTES
from .wire import Malformed, read_varint

NONE, GZIP, ZLIB, SNAPPY = COMPRESSIONS = ("NONE", "GZIP", "ZLIB", "SNAPPY")
TRUNCATED, CORRUPT = "truncated", "corrupt"

SNAPPY_BLOCK_BYTES = 256 << 10  # TensorFlow reads no larger block, packed or unpacked.

_WINDOW_BITS = {GZIP: 31, ZLIB: 15}
_INPUT_BYTES = 32 << 10  # zlib copies the input that it leaves over, so it gets little at a time.
_OUTPUT_BYTES = 120 << 10  # From 128 KiB on, malloc takes fresh pages from the kernel each time.


def announced(head: bytes) -> str:
    """The compression that a file's first bytes announce."""
    if head.startswith(b"\x1f\x8b"):
        return GZIP
    if head[:2] in (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"):
        return ZLIB
    if _starts_snappy_block(head):
        return SNAPPY
    try:  # The headers of smaller windows collide with text, so they must also inflate.
        return ZLIB if len(zlib.decompressobj().decompress(head, 16)) == 16 else NONE
    except zlib.error:
        return NONE


def _starts_snappy_block(head: bytes) -> bool:
    """Its packed size in four bytes, its unpacked size as a varint, and then a literal."""
    try:
        unpacked, at = read_varint(head, 4, len(head) - 1)
    except Malformed:
        return False
    packed = int.from_bytes(head[:4], "big")
    return 16 <= unpacked <= SNAPPY_BLOCK_BYTES and 4 < packed < 2 * unpacked and not head[at] & 3


def unsnappy(packed: bytes, limit: int) -> bytes | None:
    """None if the block would unpack to more than `limit`. Raises Malformed."""
    import cramjam

    if read_varint(packed, 0, len(packed))[0] > limit:
        return None
    try:
        return bytes(cramjam.snappy.decompress_raw(packed))
    except cramjam.DecompressionError as error:
        raise Malformed("a Snappy block cannot be unpacked") from error


@functools.lru_cache(maxsize=None)
def _zlib() -> Any:
    """zlib-ng inflates twice as fast. It is installed wherever it has a wheel."""
    try:
        from zlib_ng import zlib_ng
    except ImportError:
        return zlib
    return zlib_ng


class Inflater:
    """Reads a compressed file. At damage it gives all that came before, ends, and sets `fault`."""

    def __init__(self, file: Any, compression: str) -> None:
        self.fault: str | None = None
        self.fault_at = 0  # In the compressed file.
        self.members = 1
        self._file, self._compression = file, compression
        self._chunks = filter(None, self._unsnappy() if compression == SNAPPY else self._inflate())
        self._ready = memoryview(b"")

    def readinto(self, buffer: memoryview) -> int:
        if not self._ready:
            self._ready = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._ready))
        buffer[:size] = self._ready[:size]
        self._ready = self._ready[size:]
        return size

    def _unsnappy(self) -> Iterator[bytes]:
        for header in iter(lambda: self._file.read(4), b""):
            size = int.from_bytes(header, "big")
            packed = self._file.read(min(size, 2 * INFLATE_BYTES))
            if len(header) < 4 or len(packed) < size <= 2 * INFLATE_BYTES:
                self.fault = TRUNCATED
                return
            try:
                block = unsnappy(packed, INFLATE_BYTES)
            except Malformed:
                block = None
            if block is None:
                self.fault, self.fault_at = CORRUPT, self._file.tell() - len(packed)
                return
            yield block

    def _inflate(self) -> Iterator[bytes]:
        library = _zlib()
        stream = library.decompressobj(_WINDOW_BITS[self._compression])
        for piece in iter(lambda: self._file.read(_INPUT_BYTES), b""):
            while piece:
                if stream.eof:
                    if self._compression == ZLIB:
                        return
                    stream = library.decompressobj(_WINDOW_BITS[GZIP])
                    self.members += 1
                before = stream.copy()
                try:
                    yield stream.decompress(piece, _OUTPUT_BYTES)
                except library.error:
                    self.fault_at = self._file.tell() - len(piece)
                    for chunk in _until_error(before, piece):
                        self.fault_at += 1
                        yield chunk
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
    except _zlib().error:
        return


def compressed(chunks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    if compression == NONE:
        yield from chunks
    elif compression == SNAPPY:
        import cramjam

        step = SNAPPY_BLOCK_BYTES // 2
        for block in (
            chunk[at : at + step] for chunk in chunks for at in range(0, len(chunk), step)
        ):
            packed = bytes(cramjam.snappy.compress_raw(block))
            yield len(packed).to_bytes(4, "big") + packed
    else:
        stream = _zlib().compressobj(wbits=_WINDOW_BITS[compression])
        yield from map(stream.compress, chunks)
        yield stream.flush()
