"""Covering a whole process: its flags, its uncaught errors, and its end."""

from __future__ import annotations

import argparse  # noqa: F401  It is patched, and so must be there.
import atexit
import contextlib
import gc
import io
import os
import subprocess  # noqa: F401
import sys
from types import TracebackType
from typing import Any, Sequence, Tuple

from ...findings import ERROR, GuardError, Policy, Report
from ...findings.console import complain
from ...findings.policy import guards_disabled
from ...findings.render import render
from ...findings.text import clip, printable
from ..compat import sessions
from ..guard import Guard, Integration, active_guard
from ..patching import Call, Patch

Command = Tuple[str, Sequence[str], bool]  # The script, the launcher's words, and its --tf1.


def cover_process(guard: Guard, policy: Policy | None, command: Command | None = None) -> None:
    guard.policy = policy or guard.policy
    if guard.is_used:
        guard.monitor.own_loop.policy, guard.monitor.script.is_watched = guard.policy, True
    if guard.covers_all or guards_disabled():
        return
    guard.covers_all = True
    guard.apply(
        [
            Patch("argparse", "ArgumentParser.parse_known_args", _parse),
            Patch("sys", "excepthook", lambda guard, call, *error: _uncaught(guard, call, command)),
            Patch("guarded_bert.findings.report", "Report.raise_for_errors", _raise),
        ]
    )
    guard.attach(Integration("written records", ("tensorflow",), "launcher.writers"))
    atexit.register(_at_exit, guard, os.getpid())


def finish(guard: Guard) -> None:
    """A script that ends well is still owed the verdict on its loads, saves and written records."""
    from .writers import Writers

    with guard.monitor.reporter.checking("the end of the job", guard.policy):
        guard.state(Writers).finish(guard)
        guard.monitor.finish()


def flush_files() -> None:
    """What Python would do as it shuts down."""
    for each in gc.get_objects():
        with contextlib.suppress(Exception):
            if issubclass(type(each), (io.TextIOWrapper, io.BufferedWriter)):
                each.flush()


def _parse(guard: Guard, call: Call, parser: Any, *_: Any, **__: Any) -> Any:
    namespace, rest = call()
    options = sessions.long_options(parser).items()
    guard.arguments.update({o: getattr(namespace, n) for o, n in options if hasattr(namespace, n)})
    return namespace, rest


def _raise(guard: Guard, call: Call, report: Report) -> None:
    """The errors of the checks that a script calls itself belong in its report too."""
    if not report.ok:
        guard.monitor.reporter.on_raised(report)
    call()


def _uncaught(guard: Guard, call: Call, command: Command | None) -> None:
    kind, error, frames = call.args
    guard.has_failed = True
    dry_run = guard.monitor.dry_run if guard.is_used else None
    if dry_run:
        dry_run.on_error(error)
    explained = _explained(guard, error, command) if isinstance(error, Exception) else None
    if explained:
        _show(explained.report, error.__cause__ if explained is error else error)
        return
    frames = _without_ours(frames)
    call(kind, error.with_traceback(frames), frames)
    if dry_run and isinstance(error, Exception):
        dry_run.stop_after_training("the script fails without the training that was skipped")


def _explained(guard: Guard, error: Exception, command: Command | None) -> GuardError | None:
    from .old_names import check_missing_name

    cause = error.__cause__ if isinstance(error, GuardError) else error
    try:
        old_name = check_missing_name(cause, *command) if cause and command else None
        guard.monitor.reporter.judge(filter(None, [old_name]), guard.policy, cause)
        guard.monitor.on_error(error)
    except GuardError as explained:
        return explained
    return error if isinstance(error, GuardError) else None


def _without_ours(frames: TracebackType | None) -> TracebackType | None:
    kept = []
    while frames:
        name = str(frames.tb_frame.f_globals.get("__name__"))
        kept += [] if name.startswith("guarded_bert.integrations") else [frames]
        frames = frames.tb_next
    for each in reversed(kept):
        frames = TracebackType(frames, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return frames


def _show(report: Report, cause: BaseException | None) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()  # What the script printed comes first, and the finding last.
    if cause:
        complain(printable(clip(f"{type(cause).__name__}: {' '.join(str(cause).split())}", 400)))
    findings = sorted(report.findings, key=lambda finding: finding.severity == ERROR)
    complain(f"\n{render(findings)}")


def _at_exit(guard: Guard, process: int) -> None:
    """This runs last: after the script's threads and its own exit handlers."""
    if guard is not active_guard() or os.getpid() != process or not guard.is_used:
        return
    try:
        if not guard.has_failed:
            finish(guard)
    except GuardError as error:
        _show(error.report, None)
        guard.close()
        flush_files()
        os._exit(1)  # The only way left to change the exit code.
    guard.monitor.reporter.on_change()
