"""What all jobs of a process share. Nothing else passes from one job to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..findings import Policy
from ..learning.facts import TrainingRecord
from .job_state import JobState
from .record_checks import RecordChecks
from .reporter import Reporter
from .script import Script
from .weight_tracker import WeightTracker

if TYPE_CHECKING:
    from .dry_run import DryRun


class Shared:
    def __init__(self, reporter: Reporter, script: Script) -> None:
        self.reporter = reporter
        self.script = script
        self.records = RecordChecks(reporter, script)
        self.tracker = WeightTracker()
        self.trainings: dict[object, TrainingRecord] = {}  # The latest few, by `Job.model`.
        self.dry_run: DryRun | None = None
        # Where to look for the cause of an error that is raised outside any job.
        self.latest = JobState(Policy())
