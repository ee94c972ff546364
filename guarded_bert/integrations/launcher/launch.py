"""One `guarded-bert run`: what the command tells the script's processes, and they tell it."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import pickle
import sys
import time
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, NoReturn, Sequence

from ...findings import Coverage, Report
from ...findings.console import complain
from ...findings.log import log_plainly
from ...findings.policy import guards_disabled
from ...findings.text import printable
from ...storage import files
from ..guard import Guard, Integration, turn_on
from ..patching import Call, Patch
from .process import cover_process, flush_files

if TYPE_CHECKING:
    from ...runtime.monitor import RunMonitor

_VARIABLE, _PYTHON = "GUARDED_BERT_LAUNCH", "GUARDED_BERT_PYTHON"
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_DRY_RUN = (
    "tensorflow",
    "keras",
    "tf_keras",
    "orbit",
    "tensorflow_estimator.python.estimator.training",
)


class Launch(NamedTuple):
    target: str
    words: Sequence[str]  # Those after `guarded-bert run`.
    tf1: bool = False
    dry_run: bool = False
    report: str | None = None
    folder: str | None = None  # Where each process leaves what it has found.
    prefix: str = sys.prefix

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [_STARTUP, given.get("PYTHONPATH")]))
        return {**given, "PYTHONPATH": path, _VARIABLE: json.dumps(self), _PYTHON: self.prefix}

    def outcome(self) -> tuple[Report, Any]:
        """What all processes have found, and where the latest model's weights came from."""
        report, weights = None, None
        for path in sorted(glob.glob(os.path.join(glob.escape(self.folder or ""), "*.pickle"))):
            with open(path, "rb") as file:
                found, summary = pickle.load(file)
            report, weights = found if report is None else report + found, summary or weights
        return report or Report((), Coverage(complete=False)), weights

    def write_report(self, exit_code: int | None, report: Report, weights: Any) -> None:
        """Raises OSError."""
        fields = {**report.to_dict(), "weights": weights, "exit_code": exit_code}
        with files.write_atomically(self.report or "", replace=True) as file:
            file.write(json.dumps(fields, indent=2).encode())

    def try_to_write_report(self, exit_code: int | None, report: Report, weights: Any) -> None:
        try:
            self.write_report(exit_code, report, weights) if self.report else None
        except OSError as error:  # No reason to end a job, or to change its exit code.
            complain(printable(f"warning: cannot write {self.report}: {files.reason(error)}"))

    def verdict(self) -> int | None:
        """The exit code of a dry run that some process has ended."""
        names = glob.glob(os.path.join(glob.escape(self.folder or ""), "exit-*"))
        return max((int(name.rpartition("-")[2]) for name in names), default=None)

    def share(self, monitor: RunMonitor) -> None:
        summary = monitor.weights_summary and monitor.weights_summary.to_dict()
        path = os.path.join(self.folder or "", f"{os.getpid()}.pickle")
        with contextlib.suppress(OSError):  # A process may outlive the launcher, and its folder.
            with files.write_atomically(path, replace=True) as file:
                pickle.dump((monitor.reporter.report(), summary), file, protocol=4)
            self.try_to_write_report(None, *self.outcome())

    def stop(self, monitor: RunMonitor, code: int, verdict: str) -> NoReturn:
        """No exception will do: the script may catch it and train on, or save as it unwinds."""
        flush_files()
        complain(f"dry run: {verdict}")
        self.share(monitor)
        os.makedirs(os.path.join(self.folder or "", f"exit-{code}"), exist_ok=True)
        time.sleep(60)  # The launcher ends all processes at once, so that no parent goes on.
        os._exit(code)


def start() -> None:
    """Runs in each Python that is started with `Launch.environment`, before its script."""
    if _VARIABLE not in os.environ:
        return
    launch = Launch(*json.loads(os.environ[_VARIABLE]))
    _hide_variables()
    if launch.tf1:
        from ..compat import tf1

        tf1.install()
    if guards_disabled():
        return
    guard = turn_on()
    guard.on_monitor = lambda monitor: _set_up(launch, monitor)
    guard.apply(
        [
            Patch(
                "subprocess",
                "Popen.__init__",
                lambda *call, **named: _start_child(launch, *call[:2]),
            )
        ]
    )
    cover_process(guard, None, (launch.target, launch.words, launch.tf1))
    log_plainly()
    if launch.dry_run:
        from . import dry_run

        guard.apply(dry_run.python_patches())
        guard.attach(Integration("the dry run", _DRY_RUN, "launcher.dry_run"))


def _set_up(launch: Launch, monitor: RunMonitor) -> None:
    from ...runtime.dry_run import DryRun

    if launch.folder:
        monitor.reporter.on_change = lambda: launch.share(monitor)
        os.register_at_fork(after_in_child=monitor.reporter.coverage.clear)
    if launch.dry_run:
        monitor.dry_run = DryRun(monitor.reporter, lambda *ending: launch.stop(monitor, *ending))
        monitor.inputs.records.reads_everything = True


def _hide_variables() -> None:
    """From `os.environ`, which is the script's. Its children still inherit them."""
    held = {name: os.environ.pop(name) for name in (_VARIABLE, _PYTHON, "PYTHONPATH")}
    own = [entry for entry in held["PYTHONPATH"].split(os.pathsep) if entry != _STARTUP]
    os.environ.update({"PYTHONPATH": os.pathsep.join(own)} if own else {})
    for name, value in held.items():
        os.putenv(name, value)


def _start_child(launch: Launch, guard: Guard, call: Call) -> None:
    bound = call.bound()
    given = bound.arguments.get("env")
    given = (
        os.environ if given is None else {os.fsdecode(k): os.fsdecode(v) for k, v in given.items()}
    )
    bound.arguments["env"] = given if _VARIABLE in given else launch.environment(given)
    call(*bound.args, **bound.kwargs)
