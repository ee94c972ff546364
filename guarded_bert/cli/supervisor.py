"""`run --report` and `run --dry_run` wait for the script, as they need to know how it ends."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from typing import Sequence

from ..findings import Report
from ..findings.render import render
from ..findings.text import quote
from ..integrations.launcher.launch import Launch
from ..runtime.dry_run import NO_STEP
from ..storage import files
from .terminal import ERRORS_FOUND, OK, UsageError, complain

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_PR_SET_PDEATHSIG = 1


def supervise(launch: Launch, command: Sequence[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="guarded-bert-") as folder:
        launch = launch._replace(folder=folder)
        try:
            launch.write_report(None, *launch.outcome()) if launch.report else None
        except OSError as error:
            raise UsageError(
                f"cannot write {quote(launch.report or '')}: {files.reason(error)}"
            ) from error
        code = _wait(launch, command)
        report, weights = launch.outcome()
        if code == OK and launch.dry_run and launch.verdict() is None:
            report += Report.of([] if report.errors else [NO_STEP])
            code = OK if report.ok else ERRORS_FOUND
            complain(f"\n{render(report.errors)}")
        elif code == OK:
            findings = (f.softened("the script caught this, and went on") for f in report.findings)
            report = Report(tuple(findings), report.coverage)
        launch.try_to_write_report(None if code < 0 else code, report, weights)
    if code < 0:  # End as the script did.
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    return code


def _wait(launch: Launch, command: Sequence[str]) -> int:
    script = subprocess.Popen(
        command,
        env=launch.environment(os.environ),
        close_fds=False,
        start_new_session=launch.dry_run,
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    )

    def pass_on(number: int, _: object) -> None:
        is_from_terminal = number in (signal.SIGINT, signal.SIGQUIT) and _is_in_foreground()
        if launch.dry_run or not is_from_terminal:  # A terminal signals the script itself.
            script.send_signal(number)

    for name in filter(lambda name: hasattr(signal, name), _PASSED_ON):
        if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), pass_on)
    while launch.dry_run and script.poll() is None and launch.verdict() is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            script.wait(0.02)
    if launch.dry_run:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(script.pid, signal.SIGKILL)
    code, verdict = script.wait(), launch.verdict()
    return code if verdict is None else verdict


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _is_in_foreground() -> bool:
    try:
        with open(os.ctermid()) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
