"""Usage: guarded-bert run [FLAGS] SCRIPT [ARGS]
       guarded-bert run [FLAGS] -m MODULE [ARGS]

Starts Python on an unmodified script, with the guard installed, and passes on its exit code.
GUARDED_BERT_IGNORE takes rule ids, separated by commas; GUARDED_BERT_DISABLE=1 installs nothing.

  guarded-bert run run_classifier.py --task_name=cola --do_train ...
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Sequence

from ..findings.policy import guards_disabled
from ..findings.text import quote
from ..integrations.launcher.launch import Launch
from ..storage import files
from .arguments import Arguments
from .supervisor import supervise
from .terminal import UsageError

_REPORTS_START = b'{\n  "version": '


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.switch("tf1", "Make `import tensorflow` give compat.v1, with BERT's part of tf.contrib.")
    args.switch("dry_run", "Read every record, skip training and saves, and stop at evaluation.")
    args.text("report", "Keep the JSON report in this file, however the job ends.")
    command = args.parse_leading(words)
    as_module = command[:1] == ["-m"]
    target = "".join(command[as_module:][:1])
    if not target or not (_is_module(target) if as_module else os.path.exists(target)):
        kind = "module" if as_module else "script"
        raise UsageError(
            f"there is no {kind} {quote(target)}" if target else f"name the {kind} to run"
        )
    if args.dry_run and guards_disabled():
        raise UsageError("--dry_run cannot stop a script while GUARDED_BERT_DISABLE is set")
    report = None if args.report is None else _report_path(args.report)
    launch, python = (
        Launch(target, words, args.tf1, args.dry_run, report),
        [sys.executable, *command],
    )
    if report or args.dry_run or os.name != "posix":
        return supervise(launch, python)
    os.execve(sys.executable, python, launch.environment(os.environ))


def _report_path(path: str) -> str:
    if not path:
        raise UsageError("--report is empty")
    try:
        head = files.read_range(path, 0, len(_REPORTS_START)) if _is_file(path) else b""
    except OSError as error:
        raise UsageError(f"cannot write {quote(path)}: {files.reason(error)}") from error
    if files.is_stream(path) or not _REPORTS_START.startswith(head):
        raise UsageError(f"--report would replace {quote(path)}, which is not a report")
    return files.absolute(path)  # The script may change folder.


def _is_file(path: str) -> bool:
    return files.exists(path) and not files.is_stream(path)


def _is_module(name: str) -> bool:
    """Only the top-level name is looked up, since a dotted one would import its package."""
    top = name.partition(".")[0]
    is_here = importlib.machinery.PathFinder.find_spec(top, [os.getcwd()])
    return bool(top) and bool(is_here or importlib.util.find_spec(top))
