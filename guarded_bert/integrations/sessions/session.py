"""One session, plain or monitored. The guard sees every run, and adds no op."""

from __future__ import annotations

import functools
import math
import os
import threading
import weakref
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy

from ...findings import Finding, Policy, Report, unchecked
from ...records.expectation import TRAIN
from ...runtime.events import Feed, GraphState, Input, Loop
from ...runtime.session_weights import SessionStart, SessionWeights, Write, with_load
from ..compat import tf
from ..graph.variables import describe, graph_variables, initializer_loads, static_text
from ..guard import Guard
from ..patching import Call
from .effects import Effects, effects_of, leaves, named
from .inputs import SessionInputs, StepInputs

_MOST_KINDS_OF_RUN = 256  # A loop may make a new op each time.
_NO_INPUTS = StepInputs((), None)


class _Run(NamedTuple):
    """One set of fetches and fed tensors."""

    effects: Effects
    parts: Sequence[Any]  # Held, so that their ids are not used again.


class GuardedSession:
    """For a plain session. It holds neither the session nor, once that is closed, its graph."""

    def __init__(self, guard: Guard, graph: Any, policy: Policy, threads: int) -> None:
        self._guard, self.monitor, self.graph = guard, guard.monitor, graph
        self.state = guard.graphs.get(graph) or GraphState()
        self.loop = Loop(policy, is_own=True)
        self.inputs = SessionInputs(graph, self._blank_input, threads)
        self._weights: SessionWeights | None = None
        self._runs: dict[object, _Run] = {}
        self._steps: dict[object, StepInputs] = {}
        self._is_watched = False
        self._owner = threading.get_ident()
        self._lock = threading.RLock()

    @property
    def weights(self) -> SessionWeights:
        if self._weights is None:
            with self.graph.as_default():
                for path, loaded in initializer_loads().items():
                    self.state.loads = with_load(
                        self.state.loads, path, loaded, self._warm_starts()
                    )
                self._weights = SessionWeights(self.monitor.script, self.state, self._start())
        return self._weights

    @property
    def weights_policy(self) -> Policy:
        return self.state.weights_policy or self.loop.policy

    def run(self, call: Call, session: Any, fetches: Any, feed_dict: Any, *rest: Any) -> Any:
        run, fed = self._run_of(fetches, feed_dict)
        effects, loop = run.effects, self.loop
        step = self._before_step(session, effects, fed) if effects.is_step else _NO_INPUTS
        if effects.trains and self.monitor.dry_run and self._skips_training():
            call.error = tf.errors.OutOfRangeError(None, None, "a dry run takes no step")
            raise call.error
        if step.fed:
            self.monitor.on_batch(step.fed, [numpy.asarray(fed[n]) for n in step.fed.input.names])
        watched = [(feed, batch) for feed, batch in step.pulled if batch and not feed.is_settled]
        is_owner = threading.get_ident() == self._owner
        loop.running = object() if is_owner else loop.running
        try:
            if watched:
                wanted = [fetches, [batch for _, batch in watched]]
                result, batches = call(session, wanted, feed_dict, *rest)
                call.result = result
            else:
                result, batches = call(), []
        except Exception as error:
            self._after_failure(session, error, effects, fed, is_owner)
            raise
        finally:
            loop.running = None if is_owner else loop.running
        for (feed, _), batch in zip(watched, batches):
            self.monitor.on_batch(
                feed, [None if isinstance(part, tuple) else part for part in batch]
            )
        if effects.is_step and is_owner:
            self.monitor.after_step(loop, self._loss_in(result) if effects.trains else None)
        elif effects.starts or effects.writes:
            self._after_preparing(effects, fed)
        return result

    def close(self, *, failed: bool = False) -> None:
        if not failed:
            self.monitor.look_at_loss(self.loop)
        self.monitor.end_loop(self.loop, failed=failed)

    def _start(self) -> SessionStart:
        return SessionStart()

    def _skips_training(self) -> bool:
        """In a dry run. A loop of the script's own needs results, so it is cut short instead."""
        return False

    def _warm_starts(self) -> bool:
        return False

    def _blank_input(self) -> Input:
        return Input(self.loop.policy, self.loop.mode, in_own_loop=self.loop.mode is None)

    def _run_of(self, fetches: Any, feed_dict: Any) -> tuple[_Run, Mapping[str, Any]]:
        parts, fed = leaves(fetches), named(feed_dict)
        key = (*(part if isinstance(part, str) else id(part) for part in parts), *fed)
        run = self._runs.get(key)
        if run is None:
            if len(self._runs) > _MOST_KINDS_OF_RUN:
                self._runs.clear()
            with self.graph.as_default():
                run = self._runs[key] = _Run(effects_of(self.graph, parts, fed), parts)
        return run, fed

    def _before_step(self, session: Any, effects: Effects, fed: Mapping[str, Any]) -> StepInputs:
        key = (effects.consumers, effects.trains, *fed, *map(fed.get, effects.handles.values()))
        step = self._steps.get(key)
        if step is None or not self.weights.is_settled:
            with self._lock, self.graph.as_default():
                step = self._steps[key] = self._check_step(session, effects, fed, step)
        dry_run = self.monitor.dry_run
        if dry_run and effects.trains:
            dry_run.before_training_step()
        elif dry_run and (effects.reads or not self.graph.get_collection("trainable_variables")):
            dry_run.before_evaluation()
        return step

    def _check_step(
        self, session: Any, effects: Effects, fed: Mapping[str, Any], step: StepInputs | None
    ) -> StepInputs:
        monitor, loop, weights, report = self.monitor, self.loop, self.weights, Report()
        if step is None:
            step = _NO_INPUTS
            with monitor.reporter.checking("the input pipeline", loop.policy):
                step = self._inputs_of(effects, fed)
                report = self._check_inputs(step, effects)
        if effects.reads and not weights.is_settled:
            findings = weights.before_step(graph_variables(), effects.reads, effects.trains)
            report += monitor.session_report(weights, findings, self.weights_policy)
            weights.is_settled &= report.ok  # A script that goes on is stopped again.
        monitor.reporter.announce(report)
        self._begin(session, [feed for feed, _ in step.pulled], trains=effects.trains)
        return step

    def _inputs_of(self, effects: Effects, fed: Mapping[str, Any]) -> StepInputs:
        return self.inputs.of_step(effects, fed, all_used=False)

    def _check_inputs(self, step: StepInputs, effects: Effects) -> Report:
        feeds = [feed for feed, _ in step.pulled]
        for feed in feeds:
            feed.input.mode = feed.input.mode or (TRAIN if effects.trains else None)
        self.loop.inputs = [feed.input for feed in (*feeds, step.fed) if feed]
        self.monitor.latest = self.loop
        report = sum((self.monitor.inputs.check_ahead(f, self.state) for f in feeds), Report())
        if report.ok and not self._steps:
            report += Report.of(self._unseen_inputs(feeds), self.loop.policy)
        return report

    def _unseen_inputs(self, feeds: Sequence[Feed]) -> Iterator[Finding]:
        """An evaluation that is hours away gets its warning now."""
        if self.inputs.has_queue_runners():
            help = "read the files with tf.data, or run guarded-bert check on them"
            yield unchecked("the input", "it is read by queue runners", help=help)
        used = {stream.files for feed in feeds for stream in feed.input.streams}
        for pipeline in self.inputs.pipelines():
            if all(stream.files and stream.files not in used for stream in pipeline.streams):
                report = self.monitor.inputs.records.check(self.inputs.input(pipeline), self.state)
                why = "the job has not asked for this input yet, and may never"
                yield from (finding.softened(why) for finding in report.findings)

    def _begin(self, session: Any, feeds: Sequence[Feed], *, trains: bool) -> None:
        """The checks have passed, and a step is about to run."""
        monitor, loop, weights = self.monitor, self.loop, self.weights
        loop.started_from = weights.started_from
        loop.weights_are_finite = functools.partial(_are_finite, weakref.ref(session))
        if weights.summary:
            monitor.on_weights(weights.summary)
        if trains and not loop.steps:
            monitor.before_training(loop, not loop.started_from, self._start().output_dir)
        for feed in feeds:
            monitor.inputs.scan_the_rest(loop, feed.input, [feed])
        monitor.start_probe(loop, weights.probed, self.state.config)
        if not self._is_watched:
            self._is_watched, self._owner = True, threading.get_ident()
            monitor.watch(loop, self._patience())

    def _patience(self) -> float:
        return 1.0

    def _loss_in(self, result: Any) -> float | None:
        """A NaN among the numbers that the script fetches, or else the first of them."""
        numbers = [float(part) for part in leaves(result) if isinstance(part, numpy.floating)]
        return next(filter(math.isnan, numbers), numbers[0]) if numbers else None

    def _after_preparing(self, effects: Effects, fed: Mapping[str, Any]) -> None:
        with self._lock:
            before = self.inputs.version
            self.inputs.on_start(effects, fed)
            if self.inputs.version != before:
                self._steps.clear()
            if effects.writes and not self.weights.is_settled:
                self.weights.on_write(self._writes(effects, fed))

    def _writes(self, effects: Effects, fed: Mapping[str, Any]) -> list[Write]:
        def path_in(tensor: Any) -> str | None:
            given = fed.get(tensor.op.name)
            if isinstance(given, (str, bytes)):
                return os.fsdecode(given)
            return next(iter(static_text(tensor) or ()), None)

        with self.graph.as_default():
            return [
                Write(
                    describe(variable), start, tensor, None if tensor is None else path_in(prefix)
                )
                for variable, start, tensor, prefix in effects.writes
            ]

    def _after_failure(
        self,
        session: Any,
        error: Exception,
        effects: Effects,
        fed: Mapping[str, Any],
        is_owner: bool,
    ) -> None:
        restores = [write for write in effects.writes if write.tensor]

        def causes() -> list[Finding]:
            with self.graph.as_default():
                return self.weights.why_it_failed(self._writes(effects, fed), graph_variables())

        if restores:
            self.monitor.defer(error, causes)
        # Saver.restore catches its own errors, and many a script tries one and goes on without.
        if not (any(write.prefix.op.name in fed for write in restores) or is_end(error)):
            self.monitor.on_error(error, self.loop)


def is_end(error: Exception) -> bool:
    """A short checkpoint or record file gives an OutOfRangeError too, with another text."""
    return isinstance(error, tf.errors.OutOfRangeError) and "End of sequence" in error.message


def _are_finite(reference: weakref.ref[Any]) -> bool:
    session = reference()
    if session is None:
        return False
    weights = session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    return all(numpy.isfinite(session.run(weight)).all() for weight in weights)
