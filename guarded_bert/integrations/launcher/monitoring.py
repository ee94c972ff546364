"""All that the launcher asks of the runtime."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Callable

from ...findings import Coverage, Finding, Report
from ..guard import Guard

if TYPE_CHECKING:
    from ...runtime.dry_run import DryRun


def connect(guard: Guard, on_change: Callable[[], None], dry_run: DryRun | None) -> None:
    """Gives the runtime a callback for changes to its report, and the dry run, once it starts."""

    def set_up(monitor: Any) -> None:
        monitor.reporter.on_change = on_change
        monitor.dry_run = dry_run
        # The parent's share of the report holds what was read before the fork.
        os.register_at_fork(after_in_child=monitor.reporter.coverage.clear)

    guard.on_monitor = set_up


def cover_whole_script(guard: Guard) -> None:
    """Tells a runtime that has started already that the guard's policy now covers everything."""
    if guard.is_used:
        guard.monitor.own_loop.policy = guard.policy
        guard.monitor.script.is_watched = True


def report(guard: Guard) -> Report:
    """Returns all that this process has found and covered."""
    if not guard.is_used:
        return Report((), Coverage(complete=False))
    return guard.monitor.reporter.report()


def weights(guard: Guard) -> dict[str, Any] | None:
    """Returns the summary of the latest load of weights, as JSON, or None if there was none."""
    summary = guard.monitor.weights_summary if guard.is_used else None
    return summary.to_dict() if summary else None


def on_raised(guard: Guard, errors: Report) -> None:
    """Records the errors of a check that the script called itself."""
    guard.monitor.reporter.on_raised(errors)


def explain(guard: Guard, error: Exception, known_cause: Finding | None) -> None:
    """Raises a GuardError if the cause of an uncaught error is known, or can be found."""
    if known_cause:
        guard.monitor.reporter.judge([known_cause], guard.policy, error)
    guard.monitor.on_error(error)


def finish(guard: Guard) -> None:
    """Checks the script's last loads, saves and written records. Raises GuardError on an error."""
    from .writers import Writers

    with guard.monitor.reporter.checking("the end of the job", guard.policy):
        guard.state(Writers).finish(guard)
        guard.monitor.finish()
