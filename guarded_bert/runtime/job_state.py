"""What a monitor has seen of its job, for the checks that it calls."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from ..findings import Policy
from ..records.input_check import InputCheck
from .events import Input
from .nan_loss import LossHistory


@dataclasses.dataclass(eq=False)
class JobState:
    policy: Policy
    mode: str | None = None
    model: object = None  # As in `Job.model`.
    inputs: Sequence[Input] = ()  # Those that it is reading now.
    started_from: Sequence[str] = ()  # The checkpoints that its weights came from.
    steps: int = 0  # Without those of validation.
    losses: LossHistory = dataclasses.field(default_factory=LossHistory)
    # A new object while each step runs, which is cheaper than reading a clock.
    running: object | None = None

    @property
    def checks(self) -> list[InputCheck]:
        """The checks of the record files behind `inputs`."""
        checks = (check for input in self.inputs for check in input.checks.values())
        return list({id(check): check for check in checks}.values())
