"""The code with which Python is about to exit, for use in an exit handler.

Python does not tell its exit handlers, and has no hook for an uncaught SystemExit. A parent process
would see the code, but it would get the script's signals too. So this watches for the one thing
that the interpreter does with that exception: it reads its `code`.
"""

from __future__ import annotations

import ctypes
import dis
import gc
import inspect
import sys
import threading
from types import FrameType
from typing import Any

from ..guard import Guard
from ..patching import Call, Patch

_CODE_SLOT = vars(SystemExit)["code"]

_uncaught_codes: list[object] = []
_outermost_frame: FrameType | None = None


def watch(guard: Guard, *, script_has_started: bool) -> None:
    """Starts to watch for the end of the script. SystemExit behaves as it did."""
    global _outermost_frame
    if script_has_started and threading.current_thread() is threading.main_thread():
        _outermost_frame = inspect.currentframe()
        while _outermost_frame and _outermost_frame.f_back:
            _outermost_frame = _outermost_frame.f_back
    guard.apply([Patch("sys", "exit", _exit, even_if_disabled=True)])
    _set_code_attribute(_WATCHED_CODE)
    guard.at_close.append(lambda: _set_code_attribute(_CODE_SLOT))


def _set_code_attribute(descriptor: object) -> None:
    # A built-in class refuses `setattr`, so this goes to the dict behind its read-only view.
    (attributes,) = gc.get_referents(vars(SystemExit))
    attributes["code"] = descriptor
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))


def uncaught_error() -> BaseException | None:
    """Returns the exception that has ended the script, even under its own `sys.excepthook`."""
    return None if _uncaught_codes else getattr(sys, "last_value", None)


def exit_code() -> int | None:
    """Returns the exit code, or None if it is unknown or Python will end itself by a signal."""
    if _uncaught_codes:
        code = _uncaught_codes[0]
        if isinstance(code, int):
            return code % 256
        return 0 if code is None else 1
    error = uncaught_error()
    if isinstance(error, KeyboardInterrupt) and sys.version_info >= (3, 8):
        return None
    if error is not None:
        return 1
    # In `sys.exit(main())`, Python takes the unpatched function before `main` calls `install`.
    if _outermost_frame and not _has_returned(_outermost_frame):
        return None
    return 0


def _has_returned(frame: FrameType) -> bool:
    last_instruction = frame.f_code.co_code[frame.f_lasti]
    return dis.opname[last_instruction].startswith("RETURN")


def _exit(guard: Guard, call: Call, *_: Any, **__: Any) -> None:
    try:
        call()
    except SystemExit:
        raise  # Before Python 3.12, `sys.exit` makes no exception object unless it is caught.


def _read_code(ending: SystemExit) -> object:
    code, frame = _CODE_SLOT.__get__(ending), inspect.currentframe()
    if frame and frame.f_back is None:  # No Python code is asking: the interpreter itself is.
        _uncaught_codes.append(code)
    return code


_WATCHED_CODE = property(_read_code, _CODE_SLOT.__set__, _CODE_SLOT.__delete__, _CODE_SLOT.__doc__)
