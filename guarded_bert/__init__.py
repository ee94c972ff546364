"""Stops doomed TensorFlow BERT jobs in seconds, with the file, the cause and the fix."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checks.api import check_checkpoint, check_records
    from .findings import Finding, GuardError, Policy, Report
    from .harness.builders import file_based_input_fn_builder, input_fn_builder
    from .harness.estimator import guard
    from .harness.explain import explain_errors
    from .harness.hook import GuardHook
    from .harness.init_checkpoint import init_from_checkpoint
    from .harness.inputs import guard_dataset, guard_input_fn

__version__ = "0.1.0"

__all__ = [
    "Finding",
    "GuardError",
    "GuardHook",
    "Policy",
    "Report",
    "check_checkpoint",
    "check_records",
    "explain_errors",
    "file_based_input_fn_builder",
    "guard",
    "guard_dataset",
    "guard_input_fn",
    "init_from_checkpoint",
    "input_fn_builder",
]

# Loaded on first use, so that importing the package is instant and pulls in no TensorFlow.
_HOMES = {
    "Finding": "findings",
    "GuardError": "findings",
    "GuardHook": "harness.hook",
    "Policy": "findings",
    "Report": "findings",
    "check_checkpoint": "checks.api",
    "check_records": "checks.api",
    "explain_errors": "harness.explain",
    "file_based_input_fn_builder": "harness.builders",
    "guard": "harness.estimator",
    "guard_dataset": "harness.inputs",
    "guard_input_fn": "harness.inputs",
    "init_from_checkpoint": "harness.init_checkpoint",
    "input_fn_builder": "harness.builders",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
