"""GuardErrors that existing `except` clauses for TensorFlow's errors still catch."""

from __future__ import annotations

import builtins
import functools
import logging
import sys
from typing import Any

from ..findings import GuardError, Report
from ..findings.rules import RULES
from .compat import tf


def guard_error(report: Report, cause: BaseException | None = None) -> GuardError:
    """Returns the error for a report. It also has the class that the unguarded job raises."""
    original = "" if cause is None else str(cause)
    if "tensorflow" not in sys.modules:
        return GuardError(report, original)
    names = (name for finding in report.errors for name in RULES[finding.rule].stands_for)
    classes = [getattr(builtins, name, None) or getattr(tf.errors, name) for name in names]
    # Never an error that training loops take for the end of the input.
    if cause and not isinstance(cause, (tf.errors.OutOfRangeError, StopIteration, UnicodeError)):
        classes = [*filter(_can_stand_for, type(cause).__mro__[:-3]), *classes]
    classes.sort(key=lambda cls: -len(cls.__mro__))  # A class must come before its bases.
    logging.getLogger("tensorflow").addFilter(_is_not_ours)
    error = _rebuild(report, original, tuple(dict.fromkeys(classes)))
    if isinstance(cause, OSError) and isinstance(error, OSError):
        error.errno, error.strerror, error.filename = cause.errno, cause.strerror, cause.filename
    return error


def _can_stand_for(cls: type) -> bool:
    """Whether we can make an instance of a class. Another library's may need any arguments."""
    is_own = issubclass(cls, (tf.errors.OpError, tf.train.NanLossDuringTrainingError))
    is_plain = cls.__module__ in ("builtins", "zipfile")
    return is_plain or (
        is_own and cls is not tf.errors.OpError and "autograph" not in cls.__module__
    )


def _is_not_ours(record: logging.LogRecord) -> bool:
    """Filters out the log line with which TPUEstimator would repeat our error in full."""
    arguments = record.args if isinstance(record.args, tuple) else ()
    return not any(isinstance(argument, GuardError) for argument in arguments)


def _rebuild(report: Report, original: str, classes: tuple[type, ...]) -> GuardError:
    error = _error_class(classes)(report, original)
    op_error = next((cls for cls in classes if issubclass(cls, tf.errors.OpError)), None)
    if op_error:
        vars(error).update(vars(op_error(None, None, str(error))))
    return error


@functools.lru_cache(maxsize=None)
def _error_class(classes: tuple[type, ...]) -> type[GuardError]:
    def reduce(error: GuardError) -> tuple[Any, ...]:
        return _rebuild, (error.report, error.original, classes)

    members: dict[str, object] = {"__reduce__": reduce, "__module__": "guarded_bert"}
    members["ag_pass_through"] = True  # Or else AutoGraph raises an error of its own in its place.
    return type("GuardError", (GuardError, *classes), members)
