"""The masked CRC-32C that TFRecord and checkpoint files store."""

from __future__ import annotations

import google_crc32c


def extend(crc: int, data: bytes) -> int:
    return google_crc32c.extend(crc, data)


def mask(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc(data: bytes) -> int:
    return mask(google_crc32c.value(data))
