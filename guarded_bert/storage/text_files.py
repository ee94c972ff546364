"""Configs and vocabularies, as editors on any system save them."""

from __future__ import annotations

import codecs
import json
from typing import Any

from . import files, limits


def encoding_of(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: str, limit: int = limits.TEXT_BYTES) -> str:
    """Raises OSError or BeyondLimit. Bytes that are not text become U+FFFD."""
    data = files.read_whole(path, limit)
    return data.decode(encoding_of(data), "replace")


def read_json(path: str, limit: int = limits.TEXT_BYTES) -> Any:
    """Raises what `read_text` does, or ValueError."""
    try:
        return json.loads(read_text(path, limit))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_vocabulary(path: str) -> list[str]:
    """One token to a line, whose number is its id."""
    text = read_text(path)
    # Not splitlines(): real vocabularies have tokens such as U+2028.
    lines = text.split("\n" if "\n" in text else "\r")
    tokens = [line.strip(" \t\r") for line in lines]
    while tokens and not tokens[-1]:
        tokens.pop()
    return tokens
