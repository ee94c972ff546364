"""The one net for the guard's own faults. It is drawn around each check."""

from __future__ import annotations

import contextlib
from typing import Callable, Iterable, Iterator

from .failure import failed_to_check
from .finding import Finding
from .report import GuardError
from .signals import is_from_signal_handler
from .text import clip

_REPORT_IT = "the job is not affected; please report this to guarded_bert"


@contextlib.contextmanager
def catch_internal_errors(what: str, catch: Callable[[Finding], object]) -> Iterator[None]:
    """Turns an exception into an `unchecked` finding, so that it cannot end a job.

    A GuardError passes through, and so does whatever the script's signal handler raises.

    Args:
        what: What goes unchecked if the block fails, as a message names it.
        catch: Called with the finding.
    """
    try:
        yield
    except GuardError:
        raise
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        catch(finding_for(what, error))


def finding_for(what: str, error: Exception) -> Finding:
    """Returns the finding that `what` went unchecked, because of the storage or of the guard."""
    if isinstance(error, OSError):  # The storage's trouble, which the job may well not have.
        path = error.filename if isinstance(error.filename, str) else None
        return failed_to_check(what, clip(error.strerror or str(error), 200), path)
    return guard_fault(what, error)


def attempt(what: str, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """Returns a check's findings. If it fails, returns those so far and an `unchecked` one."""
    findings: list[Finding] = []
    with catch_internal_errors(what, findings.append):
        for finding in check():
            findings.append(finding)
    return findings


def guard_fault(what: str, error: Exception) -> Finding:
    """Returns the finding that `what` went unchecked because of a bug in the guard."""
    why = f"the guard failed with {type(error).__name__}: {clip(str(error), 200)}"
    return failed_to_check(what, why, None, _REPORT_IT)
