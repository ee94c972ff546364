"""Configs and vocabularies."""

from __future__ import annotations

import json
from typing import Any

from . import cache, files, limits


def read_json(path: str, limit: int = limits.TEXT_BYTES, **options: Any) -> Any:
    """Raises OSError, BeyondLimit or ValueError. The options are those of `json.loads`."""
    try:
        return json.loads(_read(path, limit), **options)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_vocabulary(path: str) -> list[str]:
    """One token to a line, whose number is its id. Raises ValueError where BERT's reader fails."""
    data = _read(path, limits.TEXT_BYTES)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line:,} is not UTF-8, which BERT's tokenizer needs") from None
    if "\0\n" in text or "\n\0" in text:
        raise ValueError("it has zero bytes, as UTF-16 does, and BERT's tokenizer needs UTF-8")
    if "\r" in text and "\n" not in text.strip():
        raise ValueError("its lines end in a bare CR, so BERT's tokenizer reads them as one token")
    # Not splitlines(): real vocabularies have tokens such as U+2028.
    tokens = [line.strip(" \t\r") for line in text.split("\n")]
    while tokens and not tokens[-1]:
        tokens.pop()
    return tokens


def _read(path: str, limit: int) -> bytes:
    """A pipe, as in --vocab_file=<(...), gives its bytes once, so they are kept."""
    if not files.is_stream(path):
        return files.read_whole(path, limit)
    data = cache.facts_about(path, files.status(path).version).get("bytes")
    if data is None:
        data = files.read_whole(path, limit)
        cache.facts_about(path, files.status(path).version)["bytes"] = data
    return data
