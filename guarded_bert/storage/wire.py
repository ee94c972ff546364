"""The protobuf wire format."""

from __future__ import annotations

from typing import Any, Iterator

UINT64 = (1 << 64) - 1
BYTES, FLOAT, INT64 = "bytes", "float", "int64"  # The types that a list of values can have.


class Malformed(ValueError):
    """Bytes that do not follow their format."""


def read_varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    """The unsigned value at `at`, and the position after it."""
    value = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & UINT64, at
        shift += 7
    raise Malformed("a varint is cut short or too long")


def signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Field numbers with their values: bytes if length-delimited, else an int."""
    at, end = 0, len(message)
    while at < end:
        tag, at = read_varint(message, at, end)
        wire_type = tag & 7
        if wire_type == 0:
            value, at = read_varint(message, at, end)
            yield tag >> 3, signed(value)
            continue
        if wire_type == 2:
            size, at = read_varint(message, at, end)
        elif wire_type in (1, 5):
            size = 8 if wire_type == 1 else 4
        else:
            raise Malformed(f"unknown wire type {wire_type}")
        if size > end - at:
            raise Malformed("a field runs past the end of its message")
        body = message[at : at + size]
        at += size
        yield tag >> 3, body if wire_type == 2 else int.from_bytes(body, "little")


def varint(value: int) -> bytes:
    value &= UINT64
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def delimited(field: int, body: bytes) -> bytes:
    return varint(field << 3 | 2) + varint(len(body)) + body
