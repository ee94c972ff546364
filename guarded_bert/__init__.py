"""Stops doomed TensorFlow BERT jobs in seconds, with the file, the cause and the fix."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adapters.data.builders import file_based_input_fn_builder, input_fn_builder
    from .adapters.data.inputs import guard_dataset, guard_input_fn
    from .adapters.explain import explain_errors
    from .adapters.guarding import guard
    from .adapters.keras.callback import GuardCallback
    from .adapters.keras.model import restore
    from .adapters.restore.init_checkpoint import init_from_checkpoint
    from .adapters.session.hook import GuardHook
    from .findings import Finding, GuardError, Policy, Report
    from .jobs.api import check_checkpoint, check_records

__version__ = "0.1.0"

__all__ = [
    "Finding",
    "GuardCallback",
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
    "restore",
]

# Loaded on first use, so that importing the package is instant and pulls in no TensorFlow.
_HOMES = {
    "Finding": "findings",
    "GuardCallback": "adapters.keras.callback",
    "GuardError": "findings",
    "GuardHook": "adapters.session.hook",
    "Policy": "findings",
    "Report": "findings",
    "check_checkpoint": "jobs.api",
    "check_records": "jobs.api",
    "explain_errors": "adapters.explain",
    "file_based_input_fn_builder": "adapters.data.builders",
    "guard": "adapters.guarding",
    "guard_dataset": "adapters.data.inputs",
    "guard_input_fn": "adapters.data.inputs",
    "init_from_checkpoint": "adapters.restore.init_checkpoint",
    "input_fn_builder": "adapters.data.builders",
    "restore": "adapters.keras.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
