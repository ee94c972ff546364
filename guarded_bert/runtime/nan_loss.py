"""Finds the step at which the loss became NaN, and infers the cause from the losses before it."""

from __future__ import annotations

import math
import time
from typing import NamedTuple, Sequence, SupportsFloat

from ..findings import Finding
from ..findings.text import listing
from .events import NoLoss

# Reading a loss waits for the device. So it is read each time the step count has doubled, and
# otherwise only this often.
SECONDS_BETWEEN_LOOKS = 10.0
_RECENT_LOSSES = 4


class NanStep(NamedTuple):
    """The step at which the loss became NaN."""

    step: int  # Counted from 1.
    before: Sequence[float]  # The first loss, and the last few before the NaN.
    steps_since: int = 0  # How many steps the job has taken since.
    has_loss: bool = True  # False if the step returns no loss, and its weights were read instead.


class LossHistory:
    """The losses of one loop. They are collected on every step, but seldom read."""

    def __init__(self) -> None:
        self.nan: NanStep | None = None
        self.weights_were_finite: bool | None = None  # Before the first step, if that is known.
        self._unread: list[tuple[int, SupportsFloat]] = []
        self._first: list[float] = []
        self._recent: list[SupportsFloat] = []
        self._due_step, self._due_time = 1, math.inf

    def add(self, step: int, loss: SupportsFloat) -> None:
        """Keeps a step's loss without reading it, so that the device is not waited for."""
        self._unread.append((step, loss))

    def is_due(self, step: int) -> bool:
        """Returns whether it is time to call `look`."""
        return step >= self._due_step or time.monotonic() >= self._due_time

    def look(self, step: int) -> NanStep | None:
        """Returns the step since which the loss has been NaN, or None if it is not NaN now.

        Earlier losses are searched only if the newest is NaN. `step` is the current step.
        """
        self._due_step, self._due_time = 2 * step + 1, time.monotonic() + SECONDS_BETWEEN_LOOKS
        unread, self._unread = self._unread, []
        if unread:
            _, newest = unread[-1]
            if not math.isnan(newest):
                self.nan = None
                self._remember(unread)
            elif self.nan is None:
                self.nan = self._first_nan(unread)
        if self.nan is None:
            return None
        return self.nan._replace(steps_since=step - self.nan.step)

    def _remember(self, unread: Sequence[tuple[int, SupportsFloat]]) -> None:
        """Keeps the very first loss and the last few, as evidence for a later NaN."""
        if not self._first:
            self._first = [float(unread[0][1])]
        newest = [loss for _, loss in unread[-_RECENT_LOSSES:]]
        self._recent = (self._recent + newest)[-_RECENT_LOSSES:]

    def _first_nan(self, unread: Sequence[tuple[int, SupportsFloat]]) -> NanStep:
        """Returns the first of these steps whose loss is NaN, given that the last one's is."""
        if isinstance(unread[-1][1], NoLoss):
            # Only the current weights can be read, so any of these steps may be the one.
            return NanStep(unread[0][0], (), has_loss=False)
        index = next(at for at, (_, loss) in enumerate(unread) if math.isnan(loss))
        losses = self._recent + [loss for _, loss in unread[:index]]
        evidence = [*(self._first or losses[:1]), *losses[-_RECENT_LOSSES:]]
        return NanStep(unread[index][0], [float(loss) for loss in evidence])


def nan_finding(
    nan: NanStep | None, weights_were_finite: bool | None, ruled_out: Sequence[str]
) -> Finding:
    """Returns the `nan-loss` finding for a NaN that no value in the input explains.

    Args:
        nan: When the loss became NaN, if that is known.
        weights_were_finite: Whether they were before the first step, if that is known.
        ruled_out: The causes that other checks have excluded.
    """
    step = nan.step if nan else None
    if weights_were_finite is False:
        message = "the weights were NaN already before this call"
        help = "build the model anew, or load weights from before the NaN and make a new optimizer"
        return Finding("nan-loss", message, found=step, help=help)

    if nan is None:
        message = "the loss became NaN"
    elif nan.has_loss:
        message = f"the loss became NaN at step {nan.step:,}"
    else:
        last_step = nan.step + nan.steps_since
        message = f"the weights became NaN between steps {nan.step:,} and {last_step:,}"
    evidence, help = _likely_cause(nan, weights_were_finite)
    notes = (evidence, f"the checks rule out {listing(ruled_out)}" if ruled_out else "")
    return Finding("nan-loss", message, found=step, notes=notes, help=help)


def _likely_cause(nan: NanStep | None, weights_were_finite: bool | None) -> tuple[str, str]:
    """Returns the evidence on the cause of a NaN, which may be empty, and the help that follows."""
    if nan and nan.step == 1 and nan.has_loss and weights_were_finite:
        return "the weights were finite, and no update had been made yet", _suspect_batch(1)
    evidence = ""
    if nan and nan.before:
        first, last = nan.before[0], nan.before[-1]
        evidence = f"the first loss was {first:.4g}, and the last {last:.4g}"
        # A diverging loss grows before it overflows. A bad batch turns a steady loss NaN at once.
        scale = max(abs(first), 1)
        if abs(last) > 10 * scale:
            advice = "lower the learning rate, clip the gradients, or warm up longer"
            return evidence, f"training diverged: {advice}"
        if nan.step > 2 and max(nan.before) <= 2 * scale:
            return f"the loss was steady until then: {evidence}", _suspect_batch(nan.step)
    return evidence, (
        "the suspects are a learning rate that is too high, a log, root or division of a bad "
        "value in that batch, and an overflow in float16"
    )


def _suspect_batch(step: int) -> str:
    """Returns the help that points to the batch of one step."""
    earlier = ", or the one before it," if step > 1 else ""
    return (
        f"batch {step:,}{earlier} is the suspect: look in it for a value that makes a log, a root "
        "or a division fail, or for a row that is masked entirely"
    )
