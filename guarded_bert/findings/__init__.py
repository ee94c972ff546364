"""What the checks say, and how it is worded, given a severity and raised."""

from .advice import Flags
from .finding import ERROR, NOTE, WARNING, Finding, unchecked
from .internal_errors import attempt, guard_fault
from .policy import Policy
from .report import Coverage, GuardError, Report

__all__ = [
    "ERROR",
    "NOTE",
    "WARNING",
    "Coverage",
    "Finding",
    "Flags",
    "GuardError",
    "Policy",
    "Report",
    "attempt",
    "guard_fault",
    "unchecked",
]
