"""The Keras callback. One class serves Keras 2, Keras 3 and tf_keras."""

from __future__ import annotations

from typing import Any, Callable

from ...findings import Policy
from ...findings.policy import guards_disabled
from ..compat import keras
from ..job_state import Facts, current_facts, current_job
from .watch import Watch


class GuardCallback(keras.callback_class()):  # type: ignore[misc]
    """Checks the input and the restored weights before the first step, and watches the run.

    It has no method for a batch, so Keras waits for no tensor on its account.
    """

    def __init__(self, *, policy: Policy | None = None) -> None:
        super().__init__()
        keras.suit_every_keras(self)
        self.guard_policy = policy
        self._watches: dict[str, Watch] = {}  # A validation runs inside its fit.
        self._facts: Facts | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._begin("fit")

    def on_test_begin(self, logs: Any = None) -> None:
        self._begin("evaluate")

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin("predict")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._on("fit", lambda watch: watch.begin_epoch(epoch))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._on("fit", lambda watch: watch.end_epoch(logs or {}, self.params.get("steps")))

    def on_train_end(self, logs: Any = None) -> None:
        self._end("fit")

    def on_test_end(self, logs: Any = None) -> None:
        self._end("evaluate")

    def on_predict_end(self, logs: Any = None) -> None:
        self._end("predict")

    def close(self) -> None:
        """For after an error, of which Keras tells no callback."""
        while self._watches:
            self._watches.popitem()[1].close()

    def _begin(self, method: str) -> None:
        with current_job().shield(f"this call of {method}", self.guard_policy):
            self._open(method)

    def _open(self, method: str) -> None:
        call = keras.running_call(self.model, method)
        if not call.get("_use_cached_eval_dataset", call.get("use_cached_eval_dataset")):
            self.close()
        callbacks = getattr(call.get("callbacks"), "callbacks", ())
        first = next((other for other in callbacks if isinstance(other, GuardCallback)), self)
        if (
            guards_disabled()
            or not call
            or first is not self
            or not keras.runs_on_tensorflow(self.model)
        ):
            return
        facts = self._facts = self._facts if self._watches and self._facts else current_facts()
        self._watches[method] = Watch(
            self.model, method, call, facts, facts.policy_for(self.guard_policy)
        )
        self._on(method, Watch.begin)

    def _end(self, method: str) -> None:
        self._on(method, Watch.end)
        self._watches.pop(method, None)

    def _on(self, method: str, work: Callable[[Watch], None]) -> None:
        if self._facts and method in self._watches:
            try:
                with self._facts.job.shield("the run", self.guard_policy):
                    work(self._watches[method])
            except BaseException:
                self.close()
                raise
