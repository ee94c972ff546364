"""What went unchecked because reading it failed, and not because the guard has its limits."""

from __future__ import annotations

from .finding import Finding, unchecked

_TRY_AGAIN = "check that the storage responds, and run the check again"


class Failure(Finding):
    """A job goes on after one, with a warning. A command that was to check that has not run."""


def failed_to_check(what: str, why: str, path: str | None, help: str = _TRY_AGAIN) -> Finding:
    return Failure(**vars(unchecked(what, why, path, help)))
