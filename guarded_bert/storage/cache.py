"""The one cache: what this process has learned of each file, for as long as it is unchanged."""

from __future__ import annotations

import threading
from typing import Any

from .files import absolute

_by_path: dict[str, tuple[object, dict[Any, Any]]] = {}
_lock = threading.Lock()


def facts_about(path: str, version: object) -> dict[Any, Any]:
    """A dict to keep facts in. Those about the file's other versions are dropped."""
    key = absolute(path)
    with _lock:
        if key not in _by_path or _by_path[key][0] != version:
            _by_path[key] = (version, {})
        return _by_path[key][1]
