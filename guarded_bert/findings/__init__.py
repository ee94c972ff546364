"""What the checks say, and how it is worded, weighed and raised."""

from .finding import ERROR, NOTE, WARNING, Finding, attempt, guard_fault, unchecked
from .policy import Policy
from .report import Coverage, GuardError, Report

__all__ = [
    "ERROR",
    "NOTE",
    "WARNING",
    "Coverage",
    "Finding",
    "GuardError",
    "Policy",
    "Report",
    "attempt",
    "guard_fault",
    "unchecked",
]
