"""tf.train.Example, read as TensorFlow's own parser reads it.

That parser differs from protobuf's, and its verdict is the one that counts: it looks inside only
the features that it is asked for, it reads only the first list of a feature, and it clamps a
declared length to the bytes that are there.
"""

from __future__ import annotations

import struct
from typing import Any, Mapping, NamedTuple, Sequence

from ...storage import accelerator, wire
from ...storage.wire import UINT64, Malformed, delimited, read_varint, signed, varint

# By field number.
ABSENT, BYTES, FLOAT, INT64 = KINDS = ("absent", wire.BYTES, wire.FLOAT, wire.INT64)
GARBLED = "garbled"

_FIELD_1, _FIELD_2 = 0x0A, 0x12  # Length-delimited.
_KIND_BY_TAG = {0x0A: BYTES, 0x12: FLOAT, 0x1A: INT64}
_UNPACKED_INT, _UNPACKED_FLOAT = 0x08, 0x0D


class Example(NamedTuple):
    features: dict[str, bytes]  # Each still encoded; see `decode`.
    value_first: bool  # An entry is not a key and then a value, which only TensorFlow 2 accepts.


def parse(payload: bytes) -> Example:
    """Splits a payload into features. Raises Malformed where TensorFlow would reject it."""
    features: dict[str, bytes] = {}
    value_first = False
    at, end = 0, len(payload)
    while at < end:
        if payload[at] != _FIELD_1:
            at = _skip_field(payload, at, end)
            if at > end and not features:
                # TensorFlow takes this for an empty Example, but no writer would mean it as one.
                raise Malformed("a field runs past the end of the record")
            continue
        at, entries_end = _enter(payload, at, end)
        while at < entries_end:
            if payload[at] != _FIELD_1:
                raise Malformed("Features has an unknown field")
            at, entry_end = _enter(payload, at, entries_end)
            first_tag, first, at = _take(payload, at, entry_end)
            second_tag, second, at = _take(payload, at, entry_end)
            if at != entry_end or not {first_tag, second_tag} <= {_FIELD_1, _FIELD_2}:
                raise Malformed("a feature is not one key and one value")
            if (first_tag, second_tag) != (_FIELD_1, _FIELD_2):
                by_tag = {first_tag: first, second_tag: second}
                first, second = by_tag.get(_FIELD_1, b""), by_tag.get(_FIELD_2, b"")
                value_first = True
            name = first.decode("utf-8", "surrogateescape")
            # The last value wins, but an unknown kind fails the feature wherever it stands.
            if second and features.get(name, b"\n")[0] in _KIND_BY_TAG:
                features[name] = second
    return Example(features, value_first)


def decode(feature: bytes) -> tuple[str, Sequence[Any]]:
    """A feature's kind and values. The kind is GARBLED where TensorFlow would fail on it."""
    kind = _KIND_BY_TAG.get(feature[0])
    if kind is None:
        return GARBLED, ()
    try:
        at, end = _enter(feature, 0, len(feature))
        return kind, _LIST_READERS[kind](feature, at, end) if at < end else ()
    except Malformed:
        return GARBLED, ()


def encode_feature(kind: str, values: Sequence[Any]) -> bytes:
    if kind == BYTES:
        body = b"".join(delimited(1, value) for value in values)
    elif kind == FLOAT:
        body = delimited(1, struct.pack(f"<{len(values)}f", *values))
    else:
        body = delimited(1, b"".join(map(varint, values)))
    return delimited(KINDS.index(kind), body)


def encode(features: Mapping[str, bytes]) -> bytes:
    """The payload for features that are encoded already."""
    entries = (
        delimited(1, delimited(1, name.encode("utf-8", "surrogateescape")) + delimited(2, feature))
        for name, feature in features.items()
    )
    return delimited(1, b"".join(entries))


def _length(data: bytes, at: int, end: int) -> tuple[int, int]:
    if at < end and data[at] < 0x80:
        return data[at], at + 1
    length, at = read_varint(data, at, end)
    return length & 0xFFFFFFFF, at


def _enter(data: bytes, at: int, end: int) -> tuple[int, int]:
    """The bounds of the body of the field whose one-byte tag is at `at`, clamped to `end`."""
    length, at = _length(data, at + 1, end)
    return at, min(at + length, end)


def _take(data: bytes, at: int, end: int) -> tuple[int, bytes, int]:
    """The tag and body of the field at `at`, which must be all there, and the position after it."""
    length, start = _length(data, at + 1, end)
    if start + length > end:
        raise Malformed("a field runs past the end of its message")
    return data[at], data[start : start + length], start + length


def _skip_field(data: bytes, at: int, end: int) -> int:
    tag, at = read_varint(data, at, end)
    wire_type = tag & 7
    if wire_type == 0:
        return read_varint(data, at, end)[1]
    if wire_type == 2:
        length, at = _length(data, at, end)
        return at + length if length < 1 << 31 else at
    size = {1: 8, 5: 4}.get(wire_type)
    if size is None or at + size > end:
        raise Malformed("an unknown field cannot be skipped")
    return at + size


def _read_ints(data: bytes, at: int, end: int) -> Sequence[int]:
    if data[at] == _FIELD_1:
        at, end = _enter(data, at, end)
        return _unpack_varints(data[at:end])
    values = []
    while at < end:
        if data[at] != _UNPACKED_INT:
            raise Malformed("an int64 list has an unknown field")
        value, at = read_varint(data, at + 1, end)
        values.append(signed(value))
    return values


def _unpack_varints(packed: bytes) -> Sequence[int]:
    if packed.isascii():  # Masks and segment ids: each byte is a value.
        return packed
    values = accelerator.native and accelerator.native.unpack_varints(packed)
    if values:
        return values
    values = []
    value = shift = 0
    for byte in packed:
        if byte >= 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
            if shift > 63:
                raise Malformed("a varint is too long")
        else:
            value |= byte << shift
            values.append(signed(value & UINT64) if shift == 63 else value)
            value = shift = 0
    if shift:
        raise Malformed("a varint is cut short")
    return values


def _read_floats(data: bytes, at: int, end: int) -> Sequence[float]:
    if data[at] == _FIELD_1:
        length, at = _length(data, at + 1, end)
        if at + length // 4 * 4 > end:
            raise Malformed("a float list is cut short")
        return struct.unpack_from(f"<{length // 4}f", data, at)
    if (end - at) % 5 or set(data[at:end:5]) != {_UNPACKED_FLOAT}:
        raise Malformed("a float list has an unknown field")
    return [value for (value,) in struct.iter_unpack("<xf", data[at:end])]


def _read_strings(data: bytes, at: int, end: int) -> Sequence[bytes]:
    values = []
    while at < end:
        tag, value, at = _take(data, at, end)
        if tag != _FIELD_1:
            raise Malformed("a bytes list has an unknown field")
        values.append(value)
    return values


_LIST_READERS = {BYTES: _read_strings, FLOAT: _read_floats, INT64: _read_ints}
