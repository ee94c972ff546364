"""Usage: guarded-bert run [FLAGS] SCRIPT [ARGS]
       guarded-bert run [FLAGS] -m MODULE [ARGS]

Runs an unmodified script as Python would, with every guard attached, and passes on its exit code.
GUARDED_BERT_IGNORE takes rule ids, separated by commas; GUARDED_BERT_DISABLE=1 attaches nothing.

  guarded-bert run run_classifier.py --task_name=cola --do_train ...
"""

from __future__ import annotations

import contextlib
import importlib.util
import multiprocessing
import os
import runpy
import sys
from types import TracebackType
from typing import Sequence

from ..adapters.compat import tf1
from ..adapters.explain import explain_errors
from ..adapters.job_state import RunningJob, running
from ..adapters.keras.launched import eager_guards
from ..adapters.launcher.attach import attach
from ..adapters.launcher.dry_run import without_saves
from ..adapters.launcher.old_names import check_missing_name
from ..adapters.launcher.patches import core_patches
from ..adapters.launcher.writers import Writers
from ..findings import ERROR, Finding, GuardError, Report
from ..findings.policy import guards_disabled
from ..findings.render import render
from ..findings.text import clip, printable, quote
from .arguments import Arguments
from .report_file import ReportFile
from .terminal import CANNOT_RUN, ERRORS_FOUND, INTERRUPTED, OK, UsageError, complain, log_plainly

_NO_STEP = Finding(
    "no-step-reached",
    "the script ended before any step of training, evaluation or prediction",
    help="give it the flags of the real job, and an output folder in which it has not finished",
)


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.switch("tf1", "Make `import tensorflow` give compat.v1, with BERT's part of tf.contrib.")
    args.switch("dry_run", "Read every record, save no checkpoint, and stop at the first step.")
    args.text("report", "Keep the JSON report in this file, however the job ends.")
    command = args.parse_leading(words)
    as_module = command[:1] == ["-m"]
    target, *arguments = (command[1:] if as_module else command) or [""]
    sys.path[0] = os.getcwd() if as_module else os.path.dirname(os.path.realpath(target))
    if not target or not (_is_module(target) if as_module else os.path.exists(target)):
        kind = "module" if as_module else "script"
        raise UsageError(
            f"there is no {kind} {quote(target)}" if target else f"name the {kind} to run"
        )
    if args.dry_run and guards_disabled():
        raise UsageError("--dry_run cannot stop a script while GUARDED_BERT_DISABLE is set")
    sys.argv = [target, *arguments]
    log_plainly()
    return _Launch(args, words, target).run(as_module)


class _Launch:
    def __init__(self, args: Arguments, words: Sequence[str], target: str) -> None:
        self._args, self._words, self._target = args, words, target
        self._job = RunningJob(launched=not guards_disabled(), thorough=args.dry_run)
        self._file = None if args.report is None else ReportFile(args.report, self._job.report)

    def run(self, as_module: bool) -> int:
        try:
            self._run_script(as_module)
        except SystemExit as ending:
            self._end(ending.code if isinstance(ending.code, int) else ERRORS_FOUND, ending)
            raise
        except KeyboardInterrupt:
            self._end(INTERRUPTED)
            raise
        except Exception as error:
            return self._end(ERRORS_FOUND, self._shown(error))
        return self._end(OK)

    def _run_script(self, as_module: bool) -> None:
        job, writers = self._job, Writers(self._job)
        if self._args.tf1:
            tf1.install()
        if self._args.dry_run:
            job.before_first_step = self._stop_at_first_step
        if job.launched:
            attach(job, [*core_patches(job), *writers.patches()])
            attach(job, without_saves(job) if self._args.dry_run else [])
        with running(job), explain_errors(), eager_guards(job):
            try:
                if as_module:
                    runpy.run_module(self._target, run_name="__main__", alter_sys=True)
                else:
                    runpy.run_path(self._target, run_name="__main__")
            except SystemExit as ending:
                if ending.code not in (None, OK):
                    raise
            writers.finish()
            job.announce(Report.of([_NO_STEP] if self._args.dry_run else []))

    def _stop_at_first_step(self) -> None:
        """No exception will do: the script may catch it and train on, or save as it unwinds."""
        code, verdict = OK, f"the first step is reached; {self._job.report().coverage}"
        if not self._job.launched:
            code, verdict = CANNOT_RUN, "stopped, as the guard cannot see this TensorFlow's steps"
        complain(f"dry run: {verdict}")
        self._end(code)
        for child in multiprocessing.active_children():
            child.terminate()
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        os._exit(code)

    def _shown(self, error: Exception) -> Exception:
        cause = error.__cause__ if isinstance(error, GuardError) else error
        old_name = cause and check_missing_name(cause, self._target, self._words, self._args.tf1)
        report = Report.of([old_name] if old_name and not guards_disabled() else [])
        error = error if report.ok else GuardError(report)
        if isinstance(error, GuardError):
            _show(error.report, cause)
        else:
            frames = _from_the_script(error.__traceback__)
            sys.excepthook(type(error), error.with_traceback(frames), frames)
        return error

    def _end(self, code: int, error: BaseException | None = None) -> int:
        while error and not isinstance(error, GuardError):  # The script may have caught ours.
            error = error.__context__
        if self._file:
            findings = error.report.findings if isinstance(error, GuardError) else ()
            self._file.finish(self._job.report() + Report(findings), code)
        return code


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
