"""How long some reads may go on, and how much they may fetch from remote storage."""

from __future__ import annotations

import math
import threading
import time
from typing import Callable


class Halted(Exception):
    """The allowance does not cover a read. What was read before it stands."""


class Allowance:
    """Shared by the threads of one pass over some files. By default it has no bounds."""

    def __init__(
        self,
        deadline: float = math.inf,
        remote_bytes: float = math.inf,
        stopped: Callable[[], bool] = bool,
    ) -> None:
        self.deadline = deadline  # On time.monotonic's clock.
        self.paid: dict[str, int] = {}  # Bytes fetched, by path.
        self.out_of_bytes = False  # Whether a fetch was refused for its size.
        self._left, self._stopped = remote_bytes, stopped
        self._lock = threading.Lock()

    def is_over(self) -> bool:
        return time.monotonic() >= self.deadline or self._stopped()

    def end(self) -> None:
        self.deadline = -math.inf

    def pay(self, path: str, size: int) -> None:
        """Comes before a fetch, and raises Halted if there must be none."""
        with self._lock:
            self.out_of_bytes |= size > self._left
            if size > self._left or self.is_over():
                raise Halted
            self._left -= size
            self.paid[path] = self.paid.get(path, 0) + size
