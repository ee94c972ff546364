"""Watching one call of fit, evaluate or predict. It adds no op and waits for no tensor."""

from __future__ import annotations

import math
import threading
import weakref
from typing import Any, Callable, Mapping, Sequence

from ...findings import ERROR, WARNING, Finding, Policy, Report
from ...findings.text import plural
from ...records.expectation import EVALUATE, PREDICT, TRAIN
from ...records.rules.values import ROWS, Bound
from ..compat import keras, tf
from ..explain import diverged, explain
from ..job_state import Facts
from . import inputs, restores, steps
from .inputs import Input
from .saves import Saves

MODES = {"fit": TRAIN, "evaluate": EVALUATE, "predict": PREDICT}

_SECONDS_BETWEEN_LOOKS = 10.0  # At the loss.
_HANDLERS_OF_NAN = ("TerminateOnNaN", "EarlyStopping")

Limits = Sequence["tuple[int, Bound]"]

# Keras traces a step once, so a later call finds its limits here, by method and element spec.
_traced: weakref.WeakKeyDictionary[Any, dict[str, tuple[Any, Limits]]] = weakref.WeakKeyDictionary()


class Watch:
    """`call` holds the arguments of Keras's method."""

    def __init__(
        self, model: Any, method: str, call: Mapping[str, Any], facts: Facts, policy: Policy
    ) -> None:
        self.is_starting = False  # Within the first step, which is when Keras traces.
        self.saves = Saves(facts, policy)
        self.model, self._method, self._facts, self._policy = model, method, facts, policy
        self._function = keras.STEP_FUNCTIONS[method]
        self._step_function: Any = None
        self.thread = threading.get_ident()
        self._call = call
        self._input: Input | None = None
        self._validation: Input | None = None
        self._calls = self._calls_before_epoch = self._epoch = 0
        self._epoch_judged = self._warned_of_nan = self._loss_is_nan = False
        self._outputs: Any = None
        self._stop = threading.Event()
        self._vigil = self.saves.vigil
        self._clock = self._vigil.clock

    def begin(self) -> None:
        facts, policy, call = self._facts, self._policy, self._call
        steps.attach()
        steps.running_watches()
        steps.watches.append(self)
        self._step_function = getattr(self.model, self._function)
        facts.watched = facts.watched or self._method == "fit"
        self._input = inputs.check_input(facts, call.get("x"), policy, MODES[self._method])
        self._validation = inputs.check_input(facts, call.get("validation_data"), policy, EVALUATE)
        spec, limits = _traced.get(self.model, {}).get(self._function, (None, ()))
        if self._input and limits and spec == self._input.spec:
            self._input.check(limits)
        if self.model.built:
            restores.judge_pending()
        keras.set_step(self.model, self._method, call, self._step)
        if self._method == "fit":
            self._vigil.read_on()
            threading.Thread(
                target=self._look_at_loss, name="guarded_bert-loss", daemon=True
            ).start()

    def is_running(self) -> bool:
        call = keras.running_call(self.model, self._method)
        return bool(call) and call.get("callbacks") is self._call.get("callbacks")

    @property
    def _counts_steps(self) -> bool:
        """Not if a callback has made the step anew, as one does that unfreezes layers."""
        return vars(self.model).get(self._function) == self._step

    def end(self) -> None:
        self.saves.finish()
        self._vigil.say_what_is_unread()
        self.close()

    def close(self) -> None:
        if self._counts_steps:
            keras.set_step(self.model, self._method, self._call, self._step_function)
        if self in steps.watches:
            steps.watches.remove(self)
            self._facts.watched = self._facts.watched and self._method != "fit"
        self._stop.set()
        self._outputs = None
        self.saves.close()

    def note_arguments(self, arguments: Sequence[Any]) -> None:
        """Of the step's tf.function: an iterator, or in Keras 3 mostly a batch."""
        if self._input and len(arguments) == 1:
            is_iterator = hasattr(arguments[0], "get_next")
            (inputs.note_source if is_iterator else inputs.note_batch)(arguments[0], self._input)

    def note_limits(self, source: Input, limits: Limits) -> None:
        if source is not self._input:
            return
        _traced.setdefault(self.model, {})[self._function] = (source.spec, limits)
        if self._validation and self._validation.spec == source.spec:
            # Its own step is traced only after an epoch, but it has the same tables.
            self._validation.check([limit for limit in limits if limit[1].unit == ROWS])

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, self._calls_before_epoch, self._epoch_judged = epoch, self._calls, False

    def end_epoch(self, logs: Mapping[str, Any], asked: int | None) -> None:
        self._vigil.raise_alarm()
        if _is_nan(logs):
            self._judge_loss()
        # Where Keras 3 knows the input's length, it ends the epoch with no step failing.
        is_explained = self.model.stop_training or self._epoch_judged
        if keras.is_keras_3(self.model) and self._counts_steps and not is_explained:
            self._judge_end_of_input(asked if self._call.get("steps_per_epoch") else None)

    def _step(self, *data: Any) -> Any:
        self._clock.running = object()
        try:
            outputs = self._step_function(*data) if self._calls else self._first_step(*data)
        except Exception as error:
            self._clock.running = None
            self._explain(error)
            raise
        self._clock.running, self._outputs = None, outputs
        self._calls += 1
        if self._vigil.alarm or self._loss_is_nan:
            self._closing_on_error(self._raise_alarms)
        return outputs

    def _first_step(self, *data: Any) -> Any:
        if self.model.run_eagerly and self._method != "fit":  # No trace and no gradient follow.
            steps.reach_first_step()
        self.is_starting = True
        try:
            return self._step_function(*data)
        finally:
            self.is_starting = False

    def _raise_alarms(self) -> None:
        self._vigil.raise_alarm()
        if self._loss_is_nan:
            self._judge_loss()

    def _explain(self, error: Exception) -> None:
        def explaining() -> None:
            explained = explain(error, [self._facts], self._policy)
            if explained:
                raise explained from error
            if is_end:
                self._judge_end_of_input(self._call.get("steps_per_epoch"))

        is_end = isinstance(error, (StopIteration, tf.errors.OutOfRangeError))
        self._closing_on_error(explaining)
        if not is_end:
            self.close()

    def _closing_on_error(self, work: Callable[[], None]) -> None:
        """Keras calls no callback once an error is on its way out."""
        try:
            with self._facts.job.shield("the run", self._policy):
                work()
        except BaseException:
            self.close()
            raise

    def _judge_end_of_input(self, asked: int | None) -> None:
        self._epoch_judged, each = True, keras.steps_per_call(self.model)
        taken = (self._calls - self._calls_before_epoch) * each
        if not self._calls and each == 1:
            self._announce(_ended("the input ended before its first batch", ERROR, 1, 0))
        elif asked and taken < asked:
            # Keras 2 gives up the later epochs too, and Keras 3 starts the input again.
            later = 0 if keras.is_keras_3(self.model) else self._call["epochs"] - self._epoch - 1
            lost = asked - taken + later * asked
            message = (
                f"the input ended after {taken:,} of epoch {self._epoch + 1}'s "
                f"{plural(asked, 'step')}, which loses {plural(lost, 'step')}"
            )
            self._announce(_ended(message, ERROR if lost > each else WARNING, asked, taken))

    def _judge_loss(self) -> None:
        """A step that a loss scale skips leaves Keras's mean loss NaN, and the weights sound."""
        self._loss_is_nan = False
        weights = (weight for weight in self.model.trainable_weights)
        if all(bool(tf.reduce_all(tf.is_finite(weight))) for weight in weights):
            if not self._warned_of_nan:
                message = "the loss of some batch was NaN, but the weights are still finite"
                self._announce(Finding("nan-loss", message, WARNING))
            self._warned_of_nan = True
            return
        message = f"the loss and the weights became NaN in epoch {self._epoch + 1}"
        findings = diverged(Finding("nan-loss", message), [self._facts])
        callbacks = getattr(self._call.get("callbacks"), "callbacks", ())
        handlers = [type(c).__name__ for c in callbacks if type(c).__name__ in _HANDLERS_OF_NAN]
        if handlers and self._warned_of_nan:
            return
        self._warned_of_nan = True
        self._announce(
            *(f.softened(f"{handlers[0]} deals with it") if handlers else f for f in findings)
        )

    def _announce(self, *findings: Finding) -> None:
        self._facts.job.announce(Report.of(findings, self._policy))

    def _look_at_loss(self) -> None:
        """On a thread of its own, so that the training thread never waits for the device."""
        while not self._stop.wait(_SECONDS_BETWEEN_LOOKS):
            with self._facts.job.shield("the loss"):
                self._loss_is_nan = _is_nan(self._outputs)


def _is_nan(logs: object) -> bool:
    loss: Any = logs.get("loss") if isinstance(logs, Mapping) else None
    is_number = isinstance(loss, float) or getattr(loss, "shape", None) == ()
    return is_number and math.isnan(loss)


def _ended(message: str, severity: str, expected: int, found: int) -> Finding:
    return Finding(
        "input-ended-early",
        message,
        severity,
        expected=expected,
        found=found,
        notes=("Keras only warns that the input ran out of data, and the job exits 0",)
        * (expected > 1),
        help="call repeat() on the dataset, or leave out steps_per_epoch"
        if found or expected > 1
        else "check that the input is not empty, and that it fills one batch",
    )
