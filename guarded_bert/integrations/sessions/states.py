"""What the patches of graph mode keep between calls."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .session import GuardedSession


class _OfThread(threading.local):
    creating: GuardedSession | None = None  # The monitored session whose __init__ is running.
    is_loading = False  # TensorFlow's init_from_checkpoint leads back to ours.


class Sessions:
    def __init__(self) -> None:
        # By session, plain or monitored. None for one that is not covered.
        self.guarded: weakref.WeakKeyDictionary[Any, GuardedSession | None]
        self.guarded = weakref.WeakKeyDictionary()
        self.thread = _OfThread()
