"""The training log: step, loss, speed and time left."""

from __future__ import annotations

import datetime
import time
from typing import Any

from ..findings.log import say
from ..integrations.compat import tf

_SECONDS_BETWEEN_LINES = 10.0


class ProgressHook(tf.train.SessionRunHook):
    """It counts by global_step, since one run on a TPU is a whole loop of steps."""

    def __init__(self, last_step: int, batch_size: int) -> None:
        self.first_loss: float | None = None
        self._last_step, self._batch_size = last_step, batch_size
        self._loss: float | None = None

    def begin(self) -> None:
        self._request = tf.train.SessionRunArgs(tf.get_collection(tf.GraphKeys.LOSSES)[-1])

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._logged_step, self._logged_at = self._step(session), time.monotonic()

    def before_run(self, run_context: Any) -> Any:
        return self._request

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._loss = float(run_values.results)
        if self.first_loss is None or time.monotonic() - self._logged_at >= _SECONDS_BETWEEN_LINES:
            self._log(run_context.session)

    def end(self, session: Any) -> None:
        self._log(session)

    def _step(self, session: Any) -> int:
        return int(session.run(tf.train.get_global_step(session.graph)))

    def _log(self, session: Any) -> None:
        step, now = self._step(session), time.monotonic()
        if step == self._logged_step or self._loss is None:
            return
        line = f"step {step}/{self._last_step}  loss {self._loss:.4f}"
        if self.first_loss is None:  # The first run compiles the graph, so it shows no speed.
            self.first_loss = self._loss
        else:
            speed = (step - self._logged_step) / (now - self._logged_at)
            left = datetime.timedelta(seconds=round(max(self._last_step - step, 0) / speed))
            examples = speed * self._batch_size
            line += f"  {speed:.3g} steps/s  {examples:.1f} examples/s  {left} left"
        say(line)
        self._logged_step, self._logged_at = step, now
