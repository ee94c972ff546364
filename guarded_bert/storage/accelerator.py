"""The C extension, where it was built."""

from __future__ import annotations

from typing import Any

native: Any
try:
    from . import _native as native
except ImportError:
    native = None


def scanner_name() -> str:
    return "Python" if native is None else "C"
