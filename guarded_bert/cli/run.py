"""Usage: guarded-bert run SCRIPT [ARGS]
       guarded-bert run -m MODULE [ARGS]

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

from ..adapters.explain import explain_errors
from ..adapters.job_state import as_one_job
from ..adapters.launcher.patches import Launcher
from ..findings import ERROR, GuardError
from ..findings.policy import guards_disabled
from ..findings.render import render
from ..findings.text import clip, printable, quote
from .terminal import ERRORS_FOUND, OK, UsageError, complain, emit, log_plainly


def main(words: Sequence[str]) -> int:
    as_module = list(words[:1]) == ["-m"]
    target, *arguments = (words[1:] if as_module else words) or [""]
    if target in ("--help", "-h"):
        emit(__doc__.strip())
        return OK
    sys.path[0] = os.getcwd() if as_module else os.path.dirname(os.path.realpath(target))
    if not target or not (_is_module(target) if as_module else os.path.exists(target)):
        kind = "module" if as_module else "script"
        raise UsageError(
            f"there is no {kind} {quote(target)}" if target else f"name the {kind} to run"
        )
    sys.argv = [target, *arguments]
    log_plainly()
    if not guards_disabled():
        Launcher().attach()
    try:
        with as_one_job(), explain_errors():
            if as_module:
                runpy.run_module(target, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(target, run_name="__main__")
    except GuardError as error:
        _show(error)
        return ERRORS_FOUND
    except Exception as error:
        frames = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return ERRORS_FOUND
    return OK


def _is_module(name: str) -> bool:
    """Only the top-level name is looked up, since a dotted one would import its package."""
    top = name.partition(".")[0]
    return bool(top) and importlib.util.find_spec(top) is not None


def _show(error: GuardError) -> None:
    sys.stdout.flush()  # What the script printed comes first, and the finding last.
    cause = error.__cause__
    if cause:
        complain(printable(clip(f"{type(cause).__name__}: {' '.join(str(cause).split())}", 400)))
    findings = sorted(error.report.findings, key=lambda finding: finding.severity == ERROR)
    complain(f"\n{render(findings)}")


def _from_the_script(frames: TracebackType | None) -> TracebackType | None:
    launcher = (__name__, "runpy", "contextlib", explain_errors.__module__)
    while frames and frames.tb_frame.f_globals.get("__name__") in launcher:
        frames = frames.tb_next
    return frames
