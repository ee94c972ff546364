"""When a loss became NaN, and what the losses before it say of the cause."""

from __future__ import annotations

import math
import time
from typing import Callable, NamedTuple, Sequence, SupportsFloat

from ..findings import Finding
from ..findings.text import listing

# Reading a loss waits for the device, so it is done at steps 1, 2, 4, 8 ... and then this seldom.
SECONDS_BETWEEN_LOOKS = 10.0
_KEPT = 4


class NanStep(NamedTuple):
    step: int  # Counted from 1.
    before: Sequence[float]  # The first loss, and the last few before the NaN.
    steps_since: int = 0
    has_loss: bool = True


class NoLoss(NamedTuple):
    """Stands for the loss of a step that returns none. It is NaN once the weights are."""

    weights_are_finite: Callable[[], bool | None]

    def __float__(self) -> float:
        return math.nan if self.weights_are_finite() is False else 0.0


class LossHistory:
    def __init__(self) -> None:
        self.nan: NanStep | None = None
        self.weights_were_finite: bool | None = None  # Before the first step, if that is known.
        self._unread: list[tuple[int, SupportsFloat]] = []
        self._first: list[float] = []
        self._recent: list[SupportsFloat] = []
        self._due_step, self._due_time = 1, math.inf

    def add(self, step: int, loss: SupportsFloat) -> None:
        self._unread.append((step, loss))

    def is_due(self, step: int) -> bool:
        return step >= self._due_step or time.monotonic() >= self._due_time

    def look(self, step: int) -> NanStep | None:
        """The step since which the loss has been NaN. Only the newest is read, if it is not."""
        self._due_step, self._due_time = 2 * step + 1, time.monotonic() + SECONDS_BETWEEN_LOOKS
        unread, self._unread = self._unread, []
        if unread and not math.isnan(unread[-1][1]):
            self.nan, self._first = None, self._first or [float(unread[0][1])]
            self._recent = [*self._recent, *(loss for _, loss in unread[-_KEPT:])][-_KEPT:]
        elif unread and self.nan is None and isinstance(unread[-1][1], NoLoss):
            self.nan = NanStep(unread[0][0], (), has_loss=False)
        elif unread and self.nan is None:
            count = next(at for at, (_, loss) in enumerate(unread) if math.isnan(loss))
            losses = [*self._recent, *(loss for _, loss in unread[:count])]
            first = self._first or losses[:1]
            self.nan = NanStep(unread[count][0], [*map(float, (*first, *losses[-_KEPT:]))])
        return self.nan and self.nan._replace(steps_since=step - self.nan.step)


def nan_finding(
    nan: NanStep | None, weights_were_finite: bool | None, ruled_out: Sequence[str]
) -> Finding:
    """For a NaN that no value of the input explains."""
    message = f"the loss became NaN at step {nan.step:,}" if nan else "the loss became NaN"
    if nan and not nan.has_loss:
        message = (
            f"the weights became NaN between steps {nan.step:,} and {nan.step + nan.steps_since:,}"
        )
    losses = nan.before if nan else ()
    evidence = (
        f"the first loss was {losses[0]:.4g}, and the last {losses[-1]:.4g}" if losses else ""
    )
    if weights_were_finite is False:
        message, evidence, ruled_out = "the weights were NaN already before this call", "", ()
        help = "build the model anew, or load weights from before the NaN and make a new optimizer"
    elif nan and nan.step == 1 and nan.has_loss and weights_were_finite:
        evidence = "the weights were finite, and no update had been made yet"
        help = _suspect_batch(1)
    # A loss that overflows passes through every magnitude, and one from a bad batch through none.
    elif losses and abs(losses[-1]) > 10 * max(abs(losses[0]), 1):
        help = "training diverged: lower the learning rate, clip the gradients, or warm up longer"
    elif nan and nan.step > 2 and losses and max(losses) <= 2 * max(abs(losses[0]), 1):
        evidence = f"the loss was steady until then: {evidence}"
        help = _suspect_batch(nan.step)
    else:
        help = (
            "the suspects are a learning rate that is too high, a log, root or division of a bad "
            "value in that batch, and an overflow in float16"
        )
    notes = (evidence, f"the checks rule out {listing(ruled_out)}" if ruled_out else "")
    return Finding("nan-loss", message, found=nan and nan.step, notes=notes, help=help)


def _suspect_batch(step: int) -> str:
    earlier = ", or the one before it," * (step > 1)
    return (
        f"batch {step:,}{earlier} is the suspect: look in it for a value that makes a log, a root "
        "or a division fail, or for a row that is masked entirely"
    )
