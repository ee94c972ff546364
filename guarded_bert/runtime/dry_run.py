"""A dry run: it skips saves, cuts training short, and ends at the first evaluation."""

from __future__ import annotations

import os
import re
import time
from typing import Callable, NoReturn

from ..findings import Finding
from ..findings.text import quote
from ..storage import files
from .reporter import Reporter

PASSED, CANNOT_GO_ON = 0, 2

# How long a loop of the script's own may go on to its evaluation: first with its input, and then
# with that ended.
_SECONDS_WITH_INPUT, _SECONDS_IN_ALL = 3.0, 6.0

NO_STEP = Finding(
    "no-step-reached",
    "the script ended before any step of training, evaluation or prediction",
    help="give it the flags of the real job, and an output folder in which it has not finished",
)


class DryRun:
    def __init__(self, reporter: Reporter, stop: Callable[[int, str], NoReturn]) -> None:
        self._reporter, self._stop = reporter, stop
        self._training_since: float | None = None
        self._skipped: list[str] = []
        self.has_run_a_model = False

    @property
    def has_trained(self) -> bool:
        return self._training_since is not None

    @property
    def ends_input(self) -> bool:
        return self._seconds_of_training() > _SECONDS_WITH_INPUT

    def before_training_step(self) -> None:
        self._training_since = self._training_since or time.monotonic()
        if self._seconds_of_training() > _SECONDS_IN_ALL:
            self.stop_after_training("the script trains on")

    def before_evaluation(self) -> NoReturn:
        self._pass("step and the first evaluation are" if self.has_trained else "step is")

    def on_save(self, path: str | None, *, is_periodic: bool) -> None:
        """After training, what follows a script's own save expects a trained model."""
        if not is_periodic:
            self.stop_after_training("the script goes on to save its model")
        self._skipped += [files.absolute(path)] if path else []
        self._reporter.tell(f"dry run: skipped a save{f' to {quote(path)}' if path else ''}")

    def stop_after_training(self, why: str) -> None:
        """Does nothing before the first step."""
        if self.has_trained:
            self._pass("step is", f"; no evaluation is, as {why}")

    def on_read(self, path: str) -> None:
        """Before a checkpoint, or a folder of them, is read."""
        read = files.absolute(path)
        if any(read.startswith(saved) or read == os.path.dirname(saved) for saved in self._skipped):
            why = f"the script reads back {quote(path)}, whose save was skipped"
            self.stop_after_training(why)
            self.give_up(why)

    def on_error(self, error: BaseException) -> None:
        """The script may have read a file in a way of its own."""
        for word in re.findall(r"[^\s'\"]*[/.][^\s'\":,]+", str(error)):
            self.on_read(word)

    def give_up(self, why: str) -> NoReturn:
        self._stop(CANNOT_GO_ON, f"could not go on, as {why}")

    def at_end(self) -> None:
        self.stop_after_training("the script has ended")
        if self.has_run_a_model:
            self._pass("step is")

    def _pass(self, what: str, rest: str = "") -> NoReturn:
        self._stop(PASSED, f"the first {what} reached{rest}; {self._reporter.report().coverage}")

    def _seconds_of_training(self) -> float:
        return time.monotonic() - self._training_since if self._training_since else 0.0
