"""Notices weights that training does not change."""

from __future__ import annotations

from typing import Callable, Mapping

from ..findings import Finding
from ..findings.text import plural
from .facts import Facts

_FIRST_STEP = 15  # A shorter job is only a trial, and is spared the reading.
# A script may accumulate gradients without saying so. Few do it for this many steps.
_STILL_STEPS = 128
_ZERO_RATE_STEPS = 50  # A schedule may touch 0, but does not rest there.


class UpdateWatch:
    """Compares a few values of the weights early in a run, and again if the rate falls to 0."""

    def __init__(self, read_weights: Callable[[], Mapping[str, object]]) -> None:
        self._read = read_weights
        self._before: tuple[int, Mapping[str, object]] | None = None  # With its step.
        self._has_changed = False

    def check(self, step: int, facts: Facts, *, rate_may_rise: bool) -> Finding | None:
        """Returns a finding if no weight has changed for long.

        Args:
            step: How many steps the run has taken.
            facts: The run's, with its latest learning rate.
            rate_may_rise: Whether a schedule may still start a rate that has always been 0.
        """
        is_zero = facts.zero_since is not None
        if step < _FIRST_STEP or (self._has_changed and not is_zero):
            self._before = None
            return None
        if facts.trainable == 0 and facts.variables:
            return _nothing_is_trainable(facts)
        if self._before is None:
            self._before = step, self._read()
        if is_zero and rate_may_rise and not facts.peak_rate:
            return None
        since, before = self._before
        if facts.zero_since is None:
            is_due = step - since >= _STILL_STEPS * facts.steps_per_update
        else:
            is_due = step - since >= _ZERO_RATE_STEPS and is_zero_for_most(facts.zero_since, step)
        if not is_due:
            return None
        now = self._read()
        if not now or now != before:
            self._has_changed, self._before = True, (step, now)
            return None
        return zero_rate(step, facts) if is_zero else _unchanged(since, step, len(now), facts)


def _nothing_is_trainable(facts: Facts) -> Finding:
    return Finding(
        "weights-not-updated",
        f"none of the model's {plural(facts.variables or 0, 'variable')} is trainable",
        found=0,
        help="set trainable=True on the layers that are to learn, and compile the model again",
    )


def is_zero_for_most(since: int, step: int) -> bool:
    """Returns whether a rate that has been 0 since a step has been so for most of the run."""
    return step - since >= _ZERO_RATE_STEPS and step >= 2 * since


def zero_rate(step: int, facts: Facts) -> Finding:
    """Returns the finding that the learning rate has been 0 for most of the steps."""
    return Finding(
        "weights-not-updated",
        f"the learning rate has been 0 for most of the {step:,} steps so far",
        found=0,
        notes=(f"it was 0 by step {facts.zero_since:,}, so the later steps have changed nothing",),
        help="if the rate has a schedule, give that the number of steps in the whole run, not of "
        "epochs; otherwise set a rate above 0",
    )


def _unchanged(since: int, step: int, count: int, facts: Facts) -> Finding:
    rate = "" if facts.rate is None else f"the learning rate is {facts.rate:.2g}"
    return Finding(
        "weights-not-updated",
        f"the trainable weights did not change between steps {since:,} and {step:,}",
        count=count,
        notes=(f"values of {plural(count, 'variable')} were compared", rate),
        help="pass the gradients to the optimizer's apply_gradients, with the model's own "
        "variables; if the step does that, look for an op that makes the gradients 0",
    )
