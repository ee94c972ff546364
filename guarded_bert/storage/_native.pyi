from typing import Any

CRC: str  # The CRC-32C implementation in use: "sse4.2", "armv8" or "portable".

def new_scanner() -> object:
    """A scanner's state, for one thread at a time."""

def feed(scanner: object, buffer: bytearray, start: int, end: int, offset: int, stop: int) -> int:
    """Takes in plain records from buffer[start:end], and returns how many bytes they fill."""

def drain(scanner: object) -> tuple[int, int, list[Any]]:
    """The record count, checksum and features taken in so far. Resets the scanner."""

def digest(buffer: bytearray, size: int, crc: int, exponents: int) -> tuple[int, bool]:
    """The CRC extended over buffer[:size], and whether no float there is NaN or infinite."""

def crc32c(crc: int, data: bytes) -> int:
    """The CRC extended over the data."""

def unpack_varints(packed: bytes) -> list[int] | None:
    """The signed values, or None if one is cut short or too long."""
