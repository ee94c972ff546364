"""Recognising an exception from the script's signal handler, which can surface in any code."""

from __future__ import annotations

import contextlib
import functools
import inspect
import signal
from types import CodeType, FrameType
from typing import Any, Iterator


def is_from_signal_handler(error: BaseException) -> bool:
    """Returns whether a signal handler raised this, which makes it the script's own."""
    handlers = {_code_of(signal.getsignal(number)) for number in range(1, signal.NSIG)}
    entry = error.__traceback__
    while entry:
        # Either sign may be missing: a handler can uninstall itself, or delete its arguments.
        if entry.tb_frame.f_code in handlers or _has_handler_arguments(entry.tb_frame):
            return True
        entry = entry.tb_next
    return False


@contextlib.contextmanager
def suppress(*classes: type[Exception]) -> Iterator[None]:
    """Ignores exceptions of these classes, unless a signal handler raised them."""
    try:
        yield
    except classes as error:
        if is_from_signal_handler(error):
            raise


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if callable(handler) and not inspect.isroutine(handler):
        handler = handler.__call__
    return getattr(handler, "__code__", None)


def _has_handler_arguments(frame: FrameType) -> bool:
    """Returns whether the frame's function was given a signal's number and then a frame."""
    names, rest, _, variables = inspect.getargvalues(frame)
    values = [variables.get(name) for name in names]
    if rest and type(variables.get(rest)) is tuple:
        values += variables[rest]
    kinds = [type(value) for value in values]
    return (int, FrameType) in zip(kinds, kinds[1:])
