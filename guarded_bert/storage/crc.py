"""The masked CRC-32C that TFRecord and checkpoint files store."""

from __future__ import annotations

from . import accelerator


def extend(crc: int, data: bytes) -> int:
    if accelerator.native:
        return accelerator.native.crc32c(crc, data)
    import google_crc32c  # Late, because its release for Python 3.7 is slow to import.

    return google_crc32c.extend(crc, data)


def mask(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc(data: bytes) -> int:
    return mask(extend(0, data))
