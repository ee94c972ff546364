"""Carrying a signal handler's exception out of the guard's code.

A handler runs inside whatever code the signal interrupts. If it raises TimeoutError there, any
`except OSError` takes that for trouble with a file: even `os.path.exists` has one.
"""

from __future__ import annotations

import inspect
import os
import signal
from types import FrameType
from typing import Any, Callable

from ..guard import Guard
from ..patching import Call, Interruption, Patch

_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")


class _Handler:
    """Stands in for one of the script's handlers. `signal.getsignal` gives the script's own."""

    def __init__(self, own: Callable[[int, FrameType | None], object]) -> None:
        self.own = own

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.own(number, frame)
        except Exception as error:
            if _is_inside_wrapper(frame):
                raise Interruption(error) from None
            raise


def patches() -> list[Patch]:
    """Returns the patches that wrap each handler that the script sets."""
    return [
        Patch(signal.__name__, "signal", _set_handler, even_if_disabled=True),
        Patch(signal.__name__, "getsignal", _get_handler, even_if_disabled=True),
    ]


def _set_handler(guard: Guard, call: Call, signalnum: int, handler: Any) -> Any:
    if callable(handler) and not inspect.isbuiltin(handler):
        handler = _Handler(handler)
    return _unwrapped(call(signalnum, handler))


def _get_handler(guard: Guard, call: Call, signalnum: int) -> Any:
    return _unwrapped(call())


def _unwrapped(handler: Any) -> Any:
    return handler.own if isinstance(handler, _Handler) else handler


def _is_inside_wrapper(frame: FrameType | None) -> bool:
    """Returns whether only the guard's code lies between this frame and a patched function."""
    while frame and _is_guard_or_library(frame):
        caller = frame.f_back
        if frame.f_code is Call.__call__.__code__:  # The original function is running.
            return False
        if caller and _is_patched_function(caller):
            return True
        frame = caller
    return False


def _is_patched_function(frame: FrameType) -> bool:
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) == (Call.__module__, "patched")


def _is_guard_or_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    path = frame.f_code.co_filename
    is_standard = path.startswith(_STANDARD_LIBRARY) and "site-packages" not in path
    return is_standard or package in ("guarded_bert", "numpy")
