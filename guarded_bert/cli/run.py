"""Usage: guarded-bert run [FLAGS] SCRIPT [ARGS]
       guarded-bert run [FLAGS] -m MODULE [ARGS]

Runs an unmodified script as Python would, with every guard attached, and passes on its exit code.
GUARDED_BERT_IGNORE takes rule ids, separated by commas; GUARDED_BERT_DISABLE=1 attaches nothing.

  guarded-bert run run_classifier.py --task_name=cola --do_train ...
"""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
from types import TracebackType
from typing import Sequence

from ..adapters.compat import tf1
from ..adapters.explain import explain_errors
from ..adapters.job_state import RunningJob, running
from ..adapters.launcher.attach import attach
from ..adapters.launcher.old_names import check_missing_name
from ..adapters.launcher.patches import core_patches
from ..findings import ERROR, GuardError, Report
from ..findings.policy import guards_disabled
from ..findings.render import render
from ..findings.text import clip, printable, quote
from .arguments import Arguments
from .terminal import ERRORS_FOUND, OK, UsageError, complain, log_plainly


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.switch("tf1", "Make `import tensorflow` give compat.v1, with BERT's part of tf.contrib.")
    command = args.parse_leading(words)
    as_module = command[:1] == ["-m"]
    target, *arguments = (command[1:] if as_module else command) or [""]
    sys.path[0] = os.getcwd() if as_module else os.path.dirname(os.path.realpath(target))
    if not target or not (_is_module(target) if as_module else os.path.exists(target)):
        kind = "module" if as_module else "script"
        raise UsageError(
            f"there is no {kind} {quote(target)}" if target else f"name the {kind} to run"
        )
    sys.argv = [target, *arguments]
    log_plainly()
    if args.tf1:
        tf1.install()
    job = RunningJob(launched=not guards_disabled())
    if job.launched:
        attach(job, core_patches(job))
    try:
        with running(job), explain_errors():
            if as_module:
                runpy.run_module(target, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(target, run_name="__main__")
    except Exception as error:
        cause = error.__cause__ if isinstance(error, GuardError) else error
        old_name = cause and check_missing_name(cause, target, words, args.tf1)
        report = Report.of([old_name] if old_name and not guards_disabled() else [])
        if isinstance(error, GuardError) or not report.ok:
            _show(report if report.errors else error.report, cause)
        else:
            frames = _from_the_script(error.__traceback__)
            sys.excepthook(type(error), error.with_traceback(frames), frames)
        return ERRORS_FOUND
    return OK


def _is_module(name: str) -> bool:
    """Only the top-level name is looked up, since a dotted one would import its package."""
    top = name.partition(".")[0]
    return bool(top) and importlib.util.find_spec(top) is not None


def _show(report: Report, cause: BaseException | None) -> None:
    sys.stdout.flush()  # What the script printed comes first, and the finding last.
    if cause:
        complain(printable(clip(f"{type(cause).__name__}: {' '.join(str(cause).split())}", 400)))
    findings = sorted(report.findings, key=lambda finding: finding.severity == ERROR)
    complain(f"\n{render(findings)}")


def _from_the_script(frames: TracebackType | None) -> TracebackType | None:
    launcher = (__name__, "runpy", "contextlib", explain_errors.__module__)
    while frames and frames.tb_frame.f_globals.get("__name__") in launcher:
        frames = frames.tb_next
    return frames
