"""What only a monitored session has: a folder, a last step, hooks, and often an Estimator."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterator, Mapping

from ...checkpoints.latest import latest_checkpoint
from ...families.flags import INIT, INPUT, OUTPUT
from ...findings import Finding, GuardError, Policy, Report, attempt
from ...jobs import tpu
from ...jobs.output_dir import check_writable
from ...records.expectation import EVALUATE, TRAIN
from ...runtime.events import Input
from ...runtime.frameworks import is_framework
from ...runtime.input_rules import InputEnd
from ...runtime.session_weights import SessionStart
from ..compat import sessions, stack, tf, variables
from ..graph.variables import describe, graph_variables
from ..guard import Guard
from ..patching import Call
from .effects import Effects, effects_of
from .graph_states import announce, global_batch
from .inputs import StepInputs
from .session import GuardedSession, is_end
from .tensorboard import write_report

_TPU_PATIENCE = 3  # One run there is a whole loop, and the first also compiles.


class GuardedMonitoredSession(GuardedSession):
    def __init__(
        self,
        guard: Guard,
        policy: Policy,
        plan: sessions.SessionPlan,
        call: stack.EstimatorCall | None,
    ) -> None:
        super().__init__(guard, tf.get_default_graph(), policy, plan.threads)
        self._plan, self._call = plan, call
        stops = any(isinstance(hook, tf.train.StopAtStepHook) for hook in plan.hooks)
        self.loop.mode = call.mode if call else TRAIN if stops else None
        self.loop.is_own = call is None
        if any(map(sessions.goes_on_after_nan, plan.hooks)):
            self.loop.nan_handler = "NanTensorHook"
        self._on_tpu = bool(call and sessions.tpu_setup(call.estimator, call.mode))
        self._folder = os.fsdecode(call.estimator.model_dir) if call else plan.checkpoint_dir
        self._may_load_late = self._script_may_load_late()
        self._step: StepInputs | None = None  # An Estimator runs one, which is known beforehand.
        self._report = Report()
        self._first_step = 0
        self._end: tuple[Exception, int] | None = None  # With the step that the input ended at.

    def before_session(self) -> None:
        """All that can be told before the session restores or writes anything."""
        monitor, policy, weights = self.monitor, self.loop.policy, self.weights
        report = Report.of(attempt("the flags", monitor.script.check_settings), policy)
        with monitor.reporter.checking("the input pipeline", policy):
            report += self._first_inputs()
        if self._plan.checkpoint_path:
            monitor.before_load(self._plan.checkpoint_path)
        model = graph_variables()
        report += monitor.session_report(
            weights, weights.before_session(model), self.weights_policy
        )
        places = attempt("the output folder", self._output) + attempt("the paths", self._tpu_paths)
        self._report = report + Report.of(places, policy)
        announce(self._guard, self.state, self._report)
        if weights.summary:
            monitor.on_weights(weights.summary)
        elif weights.verdict and weights.is_settled:
            monitor.reporter.tell(weights.verdict.origin)
        if self._plan.scaffold and not weights.is_settled:
            sessions.around_init_fn(self._plan.scaffold, self._init)

    def after_create_session(self, session: Any) -> None:
        """Before the other hooks', of which Estimator's saves step 0."""
        self.monitor.reporter.announce(self.state.postponed)
        self._first_step = self._global_step(session) - self.loop.steps
        if self._step and self.weights.is_settled:
            self._begin(
                session, [feed for feed, _ in self._step.pulled], trains=self.loop.mode == TRAIN
            )
        self._write_summary(self._report)
        dry_run = self.monitor.dry_run
        if dry_run and self._on_tpu:  # Its infeed would start, and wait for a step.
            dry_run.before_evaluation()

    def run(self, call: Call, session: Any, fetches: Any, feed_dict: Any, *rest: Any) -> Any:
        try:
            return super().run(call, session, fetches, feed_dict, *rest)
        except GuardError as error:
            self._write_summary(error.report)
            raise

    def close(self, *, failed: bool = False) -> None:
        try:
            if self._end and not failed:
                self._judge_end(*self._end)
        except GuardError as error:
            self._write_summary(error.report)
            failed = True
            raise
        finally:
            self.monitor.end_loop(self.loop, failed=failed)

    def _first_inputs(self) -> Report:
        fetches = self._call.fetches if self._call else None
        pipelines = self.inputs.pipelines()
        if self._call and fetches is not None:
            effects = effects_of(self.graph, fetches)
            self._step = self.inputs.of_step(effects, {}, all_used=True)
            return self._check_inputs(self._step, effects)
        # Which of several iterators a loop of the script's own takes from shows at its first step.
        is_clear = len(pipelines) == 1 and all(s.files is not None for s in pipelines[0].streams)
        if not is_clear:
            return Report()
        updates = self.graph.get_collection(tf.GraphKeys.TRAIN_OP)
        if len(updates) == 1 and sessions.save_paths(self._plan.hooks):
            # A checkpoint of step 0 with too small a table would break the corrected job.
            effects = effects_of(self.graph, updates)
            step = self.inputs.of_step(effects, {}, all_used=False)
            if step.pulled:
                return self._check_inputs(step, effects)
        self.loop.inputs = [self.inputs.input(pipelines[0])]
        return self.monitor.inputs.check_files(self.loop.inputs[0], (), self.state)

    def _inputs_of(self, effects: Effects, fed: Mapping[str, Any]) -> StepInputs:
        if self._step and not fed:
            is_ours = any(batch and _taker(batch) in effects.ops for _, batch in self._step.pulled)
            return self._step if is_ours else StepInputs((), None)
        return super()._inputs_of(effects, fed)

    def _check_inputs(self, step: StepInputs, effects: Effects) -> Report:
        is_checked = self._step and self.loop.inputs and not step.fed
        return Report() if is_checked else super()._check_inputs(step, effects)

    def _skips_training(self) -> bool:
        return self._call is not None

    def _init(self, session: Any, init_fn: Callable[[], Any]) -> None:
        """The verdict comes before Estimator saves step 0, unless its hooks may load too."""
        init_fn()
        if not self._may_load_late:
            with self.graph.as_default():
                findings = self.weights.before_step(graph_variables(), None, True)
                self.monitor.judge_session(self.weights, findings, self.weights_policy)

    def _start(self) -> SessionStart:
        plan, call = self._plan, self._call
        saved = variables.restored_variables(plan.scaffold)
        return SessionStart(
            self.loop.mode,
            self._folder,
            is_monitored=True,
            is_chief=plan.is_chief,
            restore=plan.checkpoint_path,
            resumes=bool(plan.checkpoint_dir),
            deliberate=bool(plan.checkpoint_path and call and _chose(call, plan.checkpoint_path)),
            saved=saved and [describe(variable, name) for name, variable in saved.items()],  # type: ignore[arg-type]
            may_load_more=self._may_load_late or bool(getattr(plan.scaffold, "init_fn", None)),
        )

    def _script_may_load_late(self) -> bool:
        """Whether its own code gets the session after the initializers, and before a step."""
        if not (self._call or getattr(self._plan.scaffold, "init_fn", None)):
            # The session builds its own Saver only as it makes the graph final.
            names = (op.name for op in self.graph.get_operations())
            savers = {name.partition("/")[0] for name in names if name.endswith("/restore_all")}
            if len(savers) > len(self.graph.get_collection(tf.GraphKeys.SAVERS)):
                return True
        callbacks = (type(hook).after_create_session for hook in self._plan.hooks)
        return not all(is_framework(callback.__module__) for callback in callbacks)

    def _warm_starts(self) -> bool:
        return bool(self._call and sessions.warm_starts(self._call.estimator))

    def _blank_input(self) -> Input:
        input, call = super()._blank_input(), self._call
        input.global_batch = global_batch()
        if call and not (self._on_tpu or call.estimator.config.train_distribute):
            input.steps = call.arguments["steps"] or call.arguments["max_steps"]
        input.is_validation = bool(call and call.mode == EVALUATE)
        return input

    def _patience(self) -> float:
        return _TPU_PATIENCE if self._on_tpu else 1.0

    def _loss_in(self, result: Any) -> float | None:
        return None if self._call else super()._loss_in(result)  # Estimator's hook reports it.

    def _after_failure(
        self,
        session: Any,
        error: Exception,
        effects: Effects,
        fed: Mapping[str, Any],
        is_owner: bool,
    ) -> None:
        super()._after_failure(session, error, effects, fed, is_owner)
        if isinstance(error, tf.errors.OutOfRangeError) and is_owner:
            self._end = (error, self._global_step(session))
        elif is_end(error) and self._on_tpu:  # The TPU waits for ever for its next batch.
            self.monitor.on_input_end(self.loop, InputEnd(None), error)

    def _judge_end(self, error: Exception, step: int) -> None:
        """The session has swallowed an OutOfRangeError, as it does for the end of its input."""
        call, taken = self._call, self.loop.steps
        last = sessions.last_step(self._plan.hooks)
        if call and call.mode == TRAIN:
            steps, last = call.arguments["steps"], call.arguments["max_steps"] or last
            last = self._first_step + steps if steps else last
        if self.loop.mode == TRAIN and last is not None and taken:
            end = InputEnd(step, last, last - step, is_upper_limit=True)
            self.monitor.on_input_end(self.loop, end, error)
        elif self.loop.mode is not None:
            self.monitor.on_input_end(self.loop, InputEnd(taken), error)

    def _output(self) -> Iterator[Finding]:
        held = (v for v in graph_variables() if v.dtype != "string")
        size = sum(variable.size * tf.as_dtype(variable.dtype).size for variable in held)
        for prefix in sessions.save_paths(self._plan.hooks)[:1]:
            folder = os.path.dirname(prefix) or "."
            self.monitor.folders.on_output(folder)
            yield from check_writable(folder, size, self.monitor.script.flags())

    def _tpu_paths(self) -> Iterator[Finding]:
        if self._on_tpu and tpu.is_remote(self._plan.master):
            restored = self.weights.verdict and self.weights.verdict.restored
            paths = {
                INPUT: [path for check in self.loop.checks for path in check.paths],
                INIT: [] if restored else self.weights.started_from,
                OUTPUT: [(self._folder if self.loop.mode == TRAIN else restored) or ""],
            }
            yield from tpu.check_paths(paths, self.monitor.script.flags())

    def _global_step(self, session: Any) -> int:
        step = tf.train.get_global_step(session.graph)
        return self.loop.steps if step is None else int(session.run(step))

    def _write_summary(self, report: Report) -> None:
        folder, call, verdict = self._folder, self._call, self.weights.verdict
        if call and call.mode == EVALUATE:
            folder = call.estimator.eval_dir(call.arguments["name"])
        elif not sessions.save_paths(self._plan.hooks):
            return  # The job itself writes nothing to that folder.
        if folder:
            with self.monitor.reporter.checking("the TensorBoard summary"):
                step = self._first_step + self.loop.steps
                write_report(folder, report, verdict and verdict.origin, step)


def _taker(batch: Any) -> str:
    return next(tensor.op.name for tensor in batch if not isinstance(tensor, tuple))


def _chose(call: stack.EstimatorCall, checkpoint: str) -> bool:
    """Whether the script named the checkpoint, or a training run is looking at its own."""
    if call.mode == EVALUATE:
        return call.in_training or not call.found_the_latest
    return call.in_training or checkpoint != latest_checkpoint(call.estimator.model_dir).prefix
