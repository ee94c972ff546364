"""One call of fit, evaluate or predict."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any, Mapping, Sequence

from ...findings import Policy
from ...records.expectation import EVALUATE, PREDICT, TRAIN
from ...runtime.events import Feed, Input, Loop
from ...runtime.input_rules import InputEnd
from ..compat import datasets, keras, stack, tf
from ..guard import Guard
from ..patching import Call
from ..tf_data.inputs import describe_arrays, names_in
from ..tf_data.tap import Tap, can_tap, needs_tap
from .iterators import described, fresh
from .states import Eager
from .steps import can_skip, skipped
from .traces import Trace
from .variables import finiteness, weights_by_key

_MODES = {"fit": TRAIN, "evaluate": EVALUATE, "predict": PREDICT}
_NAN_HANDLERS = ("TerminateOnNaN", "EarlyStopping")


def running_call(guard: Guard) -> KerasCall | None:
    """The innermost, if the guard covers it. It is opened when this first finds it."""
    calls, frames = guard.state(Eager).thread.calls, stack.keras_frames()
    # Keras tells no callback of an error, so a call that only a callback guards may be over.
    while calls and calls[-1].frame not in frames:
        calls[-1].close(failed=True)
    if not frames or not tf.executing_eagerly():
        return None
    if calls and calls[-1].frame is frames[0]:
        return calls[-1]
    arguments = dict(frames[0].f_locals)
    given = [c.guard_policy for c in _callbacks(arguments) if hasattr(c, "guard_policy")]
    covered = [
        guard.covered[x] for x in [arguments["x"]] if datasets.is_dataset(x) and x in guard.covered
    ]
    policy = next(filter(None, [*given, *covered]), guard.policy_of(arguments["self"]))
    parent = calls[-1] if calls and keras.is_validation(arguments) else None
    if parent or policy or given or covered:
        policy = parent.loop.policy if parent else policy or guard.policy
        calls.append(KerasCall(guard, frames[0], arguments, policy, parent))
        return calls[-1]
    return None


def _held(input: Input) -> list[Any]:
    return [array for array in input.arrays if array is not None]


def _callbacks(arguments: Mapping[str, Any]) -> list[Any]:
    given = arguments.get("callbacks")
    return tf.nest.flatten(getattr(given, "callbacks", given) or [])


class KerasCall:
    def __init__(
        self,
        guard: Guard,
        frame: FrameType,
        arguments: Mapping[str, Any],
        policy: Policy,
        parent: KerasCall | None,
    ) -> None:
        self._guard, self._monitor, self.frame, self._arguments = (
            guard,
            guard.monitor,
            frame,
            arguments,
        )
        self.model, self.loop = arguments["self"], Loop(policy, _MODES[frame.f_code.co_name])
        self.callbacks: object = None  # Keras's list of them, once the call has begun.
        self.is_in_step = False
        self._parent = parent
        self.taps: dict[Input, Tap] = parent.taps if parent else {}
        self._input: Input | None = parent.validation if parent else None
        self.validation: Input | None = None
        self.epoch, self._taken, self._has_ended = 0, 0, False
        self._feed: Feed | None = None
        self._has_begun = False

    def weights(self) -> list[Any]:
        return keras.weights_of(self.model)

    def on_data(self, handler: Any) -> None:
        """Keras is about to make a dataset of the data, and Keras 3 to take a batch from it."""
        arguments, monitor = self._arguments, self._monitor
        if self._input is None:
            steps = arguments.get("steps_per_epoch") or arguments.get("steps")
            passes = arguments.get("epochs", 1) - arguments.get("initial_epoch", 0)
            self._input = input = self._describe("", self.loop.mode, steps and steps * passes)
            monitor.on_input(self.loop, input)
            if arguments.get("val_x") is not None:
                self.validation = self._describe("val_", EVALUATE, arguments["validation_steps"])
                self.validation.is_validation = True
                if arguments["validation_split"]:
                    self.validation.first_row = max(map(len, _held(input)), default=0)
                monitor.on_input(self.loop, self.validation)
        else:
            input = self.validation or self._input
        keras.change_dataset(handler, lambda dataset: self._observed(input, dataset))

    def begin(self, callbacks: Any) -> None:
        monitor, loop, self.callbacks = self._monitor, self.loop, callbacks
        for tap in self.taps.values() if keras.is_keras_3(self.model) and not self._parent else ():
            tap.forget()
        if self._parent and self._input:
            loop.inputs = [self._input]
        for callback in callbacks.callbacks if loop.mode == TRAIN else ():
            kinds = [cls.__name__ for cls in type(callback).__mro__ if "keras" in cls.__module__]
            loop.nan_handler = loop.nan_handler or next(
                (k for k in kinds if k in _NAN_HANDLERS), None
            )
            if isinstance(getattr(callback, "filepath", None), (str, os.PathLike)):
                monitor.folders.on_output(os.path.dirname(callback.filepath))
        if loop.mode == TRAIN:
            monitor.watch(loop)

    def before_step(self) -> None:
        self.is_in_step, self.loop.running = True, object()
        if self.model.run_eagerly and not self._has_begun and self.weights():
            self._before_first_step()
            self._monitor.inputs.note_unchecked(
                "the ids and labels of eager steps", "they have no graph"
            )
            if self._monitor.dry_run:
                self._dry_step()

    def run(self, call: Call, function: Any, trace: Trace, tensors: Sequence[Any]) -> Any:
        """Keras's traced step."""
        monitor, input = self._monitor, self._input
        if self.model.run_eagerly or input is None:
            return call()
        try:
            feed = (
                self._feed
                if self._feed and self._feed.indices is trace.indices
                else self._new_feed(trace, input)
            )
            if trace.arguments and not (feed.is_settled or input in self.taps):
                monitor.on_batch(feed, trace.element(feed.components, tensors, input.is_suspect))
            if monitor.dry_run and self._dry_step() and can_skip(function):
                return skipped(function)
            return call()
        except tf.errors.OutOfRangeError as error:
            if "End of sequence" not in error.message:
                monitor.on_error(error, self.loop)
            self._judge_end(error)
            raise
        except Exception as error:
            monitor.on_error(error, self.loop)
            raise

    def after_step(self, step: int, logs: Any) -> None:
        self.is_in_step, loop = False, self.loop
        # Counted first, so that a fault of the guard's below does not look like an early end.
        steps, self._taken = max(step + 1 - self._taken, 1), step + 1
        if not self._has_begun:  # A model that runs eagerly has only now been built.
            self._before_first_step()
        loss = logs.get("loss") if loop.mode == TRAIN and isinstance(logs, Mapping) else None
        is_number = isinstance(loss, float) or (
            isinstance(loss, tf.Tensor) and loss.shape.rank == 0
        )
        self._monitor.after_step(loop, loss if is_number else None, steps)

    def begin_epoch(self, epoch: int) -> None:
        self.epoch, self._taken, self._has_ended = epoch, 0, False

    def end_pass(self) -> None:
        """An epoch, an evaluation or a prediction is over."""
        asked = self._arguments.get("steps_per_epoch")
        if self.is_in_step or (asked and not self.model.stop_training):
            self._judge_end(None)
        self.is_in_step, self.loop.running = False, None
        self._monitor.look_at_loss(self.loop)

    def close(self, *, failed: bool = False) -> None:
        calls, loop = self._guard.state(Eager).thread.calls, self.loop
        if self in calls:
            calls.remove(self)
            self._monitor.end_loop(loop, failed=failed)
            last = self._arguments.get("epochs")
            if last and not (failed or loop.steps) and self._arguments["initial_epoch"] >= last:
                self._monitor.on_no_epoch(loop, self._arguments["initial_epoch"], last)

    def _describe(self, prefix: str, mode: str | None, steps: int | None) -> Input:
        x, y, weights = (self._arguments.get(prefix + name) for name in ("x", "y", "sample_weight"))
        blank = Input(self.loop.policy, mode, is_observed=True)
        if not datasets.datasets_behind(x):
            return describe_arrays(blank, (x, y, weights))
        steps = steps if datasets.is_global(x) else None
        return fresh(
            described(self._guard, x), policy=blank.policy, mode=mode, steps=steps, is_observed=True
        )

    def _observed(self, input: Input, dataset: Any) -> Any:
        """The dataset, with a tap if that is the only way to see what the step gets."""
        with self._monitor.reporter.checking("the batches", self.loop.policy):
            spec = getattr(dataset, "element_spec", None)
            input.names = input.names or names_in(spec)
            is_single = type(self.model.distribute_strategy).__name__.startswith("_Default")
            input.is_observed = is_single and keras.passes_batches(self.model)
            if not input.is_observed and can_tap(dataset) and needs_tap(input, spec):
                tap = Tap(self._monitor)
                tapped, self.taps[input], input.is_observed = tap.on(dataset), tap, True
                return tapped
        return dataset

    def _new_feed(self, trace: Trace, input: Input) -> Feed:
        if not self._has_begun:
            self._before_first_step()
        feed = input.feeds.get(trace.indices)
        if feed is None:
            # Without a tap, only a step that takes its batch as arguments shows it to the guard.
            input.is_observed &= input in self.taps or bool(trace.arguments)
            feed = Feed(input, trace.indices, trace.of_one_input())
            is_alike = self.validation and self.validation.names[:2] == input.names[:2]
            self._monitor.on_feed(self.loop, feed, self.validation if is_alike else None)
        if input in self.taps:
            self.taps[input].connect(feed)
        self._feed = feed
        return feed

    def _before_first_step(self) -> None:
        self._has_begun = True
        weights, trains = self.weights(), self.loop.mode == TRAIN
        if not self._parent:
            self.loop.weights_are_finite = finiteness(weights if trains else ())
            self._monitor.before_first_step(self.loop, weights_by_key(weights), trains=trains)

    def _dry_step(self) -> bool:
        dry_run = self._monitor.dry_run
        if dry_run and self.loop.mode != TRAIN:
            dry_run.before_evaluation()
        if dry_run:
            dry_run.before_training_step()
            self.model.stop_training = True
        return True

    def _judge_end(self, error: Exception | None) -> None:
        if self._has_ended:
            return
        self._has_ended, each = True, keras.steps_per_call(self.model)
        asked, epoch = self._arguments.get("steps_per_epoch"), (self._parent or self).epoch
        taken = self._taken or int(each > 1 and error is not None)  # The call may have had some.
        # Keras 2 gives up the later epochs too, and Keras 3 starts the input again.
        later = 0 if keras.is_keras_3(self.model) else self._arguments.get("epochs", 1) - epoch - 1
        lost = asked - taken + later * asked if asked and taken < asked else 0
        end = InputEnd(taken, asked, lost, tolerance=each, epoch=epoch)
        self._monitor.on_input_end(self.loop, end, error)
