"""One `guarded-bert run`: its settings, and how each of the job's Pythons takes them up."""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Any, Mapping, NamedTuple, Sequence

from ...findings.log import log_plainly
from ...findings.policy import guards_disabled
from ..guard import turn_on
from . import environment, exit_code
from .job import Job
from .process import cover_process


class Launch(NamedTuple):
    """What the command tells the script's process, and every Python that this starts."""

    target: str  # The script or module.
    words: Sequence[str]  # Those after `guarded-bert run`.
    tf1: bool = False
    dry_run: bool = False
    report: str | None = None
    main_pid: int = 0  # The process whose exit code is the job's.
    job_id: str = ""  # Random, and known only to the job's processes.
    prefix: str = sys.prefix

    def environment(self, given: Mapping[Any, Any]) -> dict[str, str]:
        """Returns a copy of an environment, in which Python starts with the guard on."""
        return environment.with_guard(given, json.dumps(self), self.prefix)


def start() -> None:
    """Turns the guard on, before the script, in a Python that has `Launch.environment`."""
    settings = environment.hide_variables()
    if settings is None:
        return
    launch = Launch(*json.loads(settings))
    if launch.tf1:
        from ..compat import tf1

        tf1.install()
    guard = turn_on()
    job = Job(launch, guard)
    if not guards_disabled():
        guard.apply(environment.patches(launch))
        log_plainly()
        job.start()
        cover_process(guard, None, job)
    elif launch.report and os.getpid() == launch.main_pid:  # It still gets the exit code.
        job.start()
        exit_code.watch(guard, script_has_started=False)
        atexit.register(lambda: job.on_exit(exit_code.exit_code()))
