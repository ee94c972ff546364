"""The monitor of one job. Integrations report what happens, and it decides."""

from __future__ import annotations

import functools
import os
import weakref
from typing import Callable, Iterable, NamedTuple, Sequence, SupportsFloat

from ..families.variables import Variable
from ..findings import WARNING, Finding, GuardError, Report, attempt
from ..learning.facts import Score
from ..records.expectation import TRAIN
from . import causes, folder_rules, load_rules, setup_rules
from .background import BackgroundChecks
from .batch_checks import BatchChecks
from .events import Batch, Feed, Input, InputEnd, Job, Save, SessionStart, Step, Write
from .input_checks import InputChecks
from .job_state import JobState
from .learning_checks import LearningChecks
from .loads import Loads
from .saves import SavedCheckpoints, check_keras_file
from .session_checks import SessionWeightChecks
from .shared import Shared
from .stalls import watch_for_stalls

_RESTORE_RULES = (
    "resume-mismatch",
    "checkpoint-path",
    "checkpoint-truncated",
    "checkpoint-corrupt",
)
_LEARNING = "whether the model learns"
_TPU_PATIENCE = 3  # One run there is a whole loop of steps, and the first also compiles.


class SessionVerdict(NamedTuple):
    """What was found before a session was made."""

    report: Report
    origin: str  # One line on where its weights come from.


class RunMonitor:
    """Follows one job. `Process.start_job` makes it, and any of its events may raise GuardError.

    Every kind of job has the same life cycle for a step: `before_step`, and then `after_step`,
    `on_input_end` or `on_error`. A session starts with `before_session`.
    """

    def __init__(
        self,
        job: Job,
        shared: Shared,
        background: BackgroundChecks,
        on_close: Callable[[RunMonitor], object],
    ) -> None:
        self._job, self._shared, self._background, self._on_close = (
            job,
            shared,
            background,
            on_close,
        )
        self._reporter, self._tracker = shared.reporter, shared.tracker
        self._state = shared.latest = JobState(job.policy, job.mode, job.model)
        self._inputs = InputChecks(shared, self._state, background)
        self._batches = BatchChecks(shared)
        self._learning = LearningChecks(shared, self._state)
        self._loads = Loads(shared)
        self._saves = SavedCheckpoints(background, job.policy)
        self._start: SessionStart | None = None
        self._session: SessionWeightChecks | None = None
        # The steps that have passed, each with how many loads the process had made by then.
        self._passed: weakref.WeakKeyDictionary[Step, int] = weakref.WeakKeyDictionary()
        self._step: Step | None = None  # The latest.
        self._training: Step | None = None  # The latest that trains.
        self._nan_handler = job.nan_handler
        self._has_handled_nan = False
        self._is_watched = False
        self._is_closed = False

    def on_input(self, input: Input, validation: Input | None = None) -> None:
        """An input is about to be read. `validation` is one that will be read later."""
        self._state.inputs, self._state.mode = [input], input.mode
        self._shared.latest = self._state
        for each in filter(None, [input, validation]):
            if not each.is_checked:
                self._announce(self._inputs.check_files(each))
                each.is_checked = True

    def before_session(self, start: SessionStart) -> SessionVerdict:
        """A session is about to be made, or a plain one to run for the first time.

        A monitored session is checked as far as it can be before it restores or writes anything.
        """
        job, state = self._job, self._state
        self._start, self._inputs.graph = start, start.setup.graph
        self._nan_handler = start.nan_handler
        session = self._session = SessionWeightChecks(self._shared, start, job.mode, job.policy)
        if not start.is_monitored:
            return SessionVerdict(Report(), "")
        self._check_settings()
        report = Report()
        if start.step:
            state.inputs = [feed.input for feed in start.step.feeds]
            report += self._inputs.check_step(start.step)
        elif start.input:
            state.inputs = [start.input]
            report += self._inputs.check_files(start.input)
        if start.restore and self._shared.dry_run:
            self._shared.dry_run.on_read(start.restore)
        report += session.before_session()
        if start.save_folder:
            self._tracker.on_output_folder(start.save_folder)
        facts = (start, state, session.restored, session.started_from, self._shared.script.flags())
        findings = attempt("the paths", lambda: setup_rules.check_paths(*facts))
        report += Report.of(findings, job.policy)
        if not report.ok and (start.setup.graph.workers_wait or _restore_fails(start, report)):
            start.setup.graph.postponed += report
        else:
            self._announce(report)
            session.tell_summary()
        return SessionVerdict(report, session.verdict.origin if session.verdict else "")

    def on_session_ready(self) -> None:
        """A monitored session has initialised its variables, and no hook has saved them yet."""
        start, session = self._start, self._session
        if start is None or session is None:  # The guard failed to describe the session.
            return
        self._announce(start.setup.graph.postponed)
        if not (session.is_settled or start.loads_late):
            self._announce(session.before_step(None, trains=True))
            session.tell_summary()
        # A TPU's infeed starts with the session, and would then wait for a step.
        is_last_chance = start.tpu_master is not None
        if start.step and start.runs_only_that_step and (session.is_settled or is_last_chance):
            if session.is_settled:
                self._check_step(start.step)
            self._end_dry_run(start.step)

    def on_write(self, writes: Sequence[Write], error: Exception | None = None) -> None:
        """A run of the session has set variables or, given an error, has failed to."""
        session = self._session
        if session is None:
            return
        if error:  # Many a script tries a restore, and goes on without it.
            causes.defer(error, functools.partial(session.why_it_failed, writes))
        elif not session.is_settled:
            session.on_write(writes)

    def before_step(self, step: Step | None, batches: Iterable[Batch] = ()) -> Sequence[Feed]:
        """A step is about to run with these batches. A dry run ends here, if the step trains.

        `step` is None if the framework has begun a step, but has not called its function yet.
        Returns the feeds whose batches still have to be checked, as they come.
        """
        state = self._state
        if step is None:
            state.running = object()
            self._watch_for_stalls(self._job.mode == TRAIN)
            return ()
        if step is not self._step and not step.is_background:
            self._step, state.mode = step, step.mode or self._job.mode
            state.inputs = [feed.input for feed in step.feeds] or state.inputs
        self._shared.latest = state
        is_unsettled = self._session and step.reads and not self._session.is_settled
        if is_unsettled or self._passed.get(step) != self._tracker.load_count:
            self._check_step(step)
        for batch in batches:
            self._announce(self._batches.check(batch))
            self._learning.on_batch(batch, step)
        self._end_dry_run(step)
        if not step.is_background:
            state.running = object()
        return [feed for feed in step.feeds if not feed.is_settled]

    def on_batch(self, batch: Batch) -> str | None:
        """A batch has come out of the input inside the step's own graph.

        An error in a prefetched batch is returned as text and not raised, since the job may never
        take that batch. The pipeline is to fail there with the text, and `on_error` explains it.
        """
        report, input = self._batches.check(batch), batch.feed.input
        self._learning.on_batch(batch, self._step)
        if batch.prefetched and not report.ok:
            input.on_failure = input.on_failure or report
            return str(report)
        self._announce(report)
        return None

    def after_step(
        self, loss: SupportsFloat | None = None, steps: int = 1, *, is_certain: bool = True
    ) -> None:
        """A run of `steps` steps has ended. Its loss is read only later.

        Without `is_certain`, `loss` may be any number that the step returns, and only shows a NaN.
        """
        state = self._state
        state.running = None
        if self._background.has_errors:
            self._announce(self._background.take_errors())
        step = self._step
        if step and step.trains:
            state.steps += steps
            if loss is not None:
                state.losses.add(state.steps, loss)
                if is_certain:
                    self._learning.after_training_step(loss)
            if state.losses.is_due(state.steps):
                self._look_at_loss()
        elif step:
            endless = self._learning.after_other_step(step, loss if is_certain else None)
            if endless:
                self._judge([endless])

    def after_pass(self, score: Score | None = None) -> None:
        """An epoch, a prediction or an evaluation is over. An evaluation may have a score."""
        self._state.running = None
        self._look_at_loss()
        self._judge(attempt(_LEARNING, lambda: self._learning.after_pass(score)))

    def on_input_end(self, end: InputEnd, error: Exception | None = None) -> None:
        """The current input has ended, and the framework takes that for normal."""
        self._state.running = None
        self._announce(self._inputs.check_end(end), error)

    def on_save(self, save: Save) -> None:
        """A checkpoint or a Keras file has been written."""
        tracker = self._tracker
        self._announce(self._background.take_errors())
        tracker.on_use(save.keys)
        tracker.on_save(os.path.dirname(save.path))
        self._judge(folder_rules.check_doubted_folders(tracker, self._shared.script.flags()))
        if self._job.is_own_loop:
            self._look_at_loss()
        handler = self._nan_handler if self._has_handled_nan else tracker.nan_handler(save.keys)
        if save.find_not_finite is None:
            self._saves.add(save.path, save.tensors, handler)
        elif tracker.has_trained(save.keys):  # Otherwise the file is checked when it is loaded.
            self._judge(check_keras_file(save.path, save.find_not_finite(), handler))

    def on_error(self, error: Exception) -> None:
        """The job has raised. Raises a GuardError in its place, if the cause is found."""
        self._state.running = None  # Explaining may take a while, and is no stall.
        if self._start and not isinstance(error, GuardError):
            self._announce(self._start.setup.graph.postponed, error)
        with self._reporter.checking("the cause of this error", self._job.policy):
            report = causes.explain(error, self._state, self._shared.script, self._variables)
            if not report.ok:
                self._announce(_with_other_causes(report, self._background.take_errors()), error)

    def close(self, *, failed: bool = False) -> None:
        """Ends the job: waits for its threads, and raises all the errors that they found.

        If the job has failed, they are logged instead, so that its own error is what it ends on.
        """
        if self._is_closed:
            return
        self._is_closed, self._state.running = True, None
        self._background.join()
        errors = self._background.take_errors()
        try:
            if not failed:
                self._check_end()
        except GuardError as error:
            errors += error.report
        finally:
            self._step = self._training = None  # They may hold a model.
            self._learning.close()
            if self._session:
                self._session.close()
            self._on_close(self)
        if failed:
            self._reporter.log(errors, self._job.model)
        else:
            self._announce(errors)

    def _variables(self) -> Iterable[Variable]:
        if self._start:
            return self._start.setup.variables()
        return self._step.weights.values() if self._step else ()

    def _announce(self, report: Report, cause: BaseException | None = None) -> None:
        if report.findings:
            self._reporter.announce(report, cause, self._job.model)

    def _judge(self, findings: Iterable[Finding]) -> None:
        self._announce(Report.of(findings, self._job.policy))

    def _check_settings(self) -> None:
        """Checks the script's flags. They are the process's, so each warning is given once."""
        findings = attempt("the flags", self._shared.script.check_settings)
        self._reporter.judge(findings, self._job.policy)

    def _check_step(self, step: Step) -> None:
        """Runs the checks that come before a step's first run, and again after each load."""
        session, is_first_training = self._session, step.trains and self._training is None
        if session:
            report = self._inputs.check_step(step)
            if step.reads and not session.is_settled:
                report += session.before_step(step.reads, trains=step.trains)
            self._announce(report)
            session.tell_summary()
            self._state.started_from = session.started_from
            is_random = not session.started_from
        else:
            is_random = self._check_eager_weights(step)
        if is_first_training:
            self._check_settings()
        # A script's own step that does not train may be a look at the model before it loads.
        if is_first_training or not (step.trains or session or self._job.is_own_loop):
            own = self._start.output_dir if self._start else None
            flags = self._shared.script.flags()
            self._judge(folder_rules.check_empty_folders(self._tracker, is_random, flags, own))
        if not session:
            self._announce(self._inputs.check_step(step))
        for gap in step.unchecked:
            self._reporter.on_unchecked(gap, self._job.policy)
        started_from = self._state.started_from
        self._judge(attempt(_LEARNING, lambda: self._learning.before_step(step, started_from)))
        self._begin(step, is_random)

    def _check_eager_weights(self, step: Step) -> bool:
        """Judges the loads into a step's weights. Returns whether all of them are random."""
        self._loads.before_use(step.weights, step.trainable)
        is_random = bool(step.weights) and self._tracker.is_random(step.weights)
        if is_random:
            self._judge(load_rules.loads_into_a_copy(self._tracker, step))
        return is_random

    def _begin(self, step: Step, is_random: bool) -> None:
        """Starts the work that goes on beside a step that has passed its checks."""
        session, start = self._session, self._start
        if step.trains:
            if self._training is None and not session:
                self._state.losses.weights_were_finite = is_random or step.weights_are_finite()
            self._training = step
            self._tracker.on_training(step.weights)
        self._tracker.idle_resume = None
        self._reporter.on_new_step()
        self._passed[step] = self._tracker.load_count
        for feed in step.feeds:
            self._inputs.scan_the_rest(feed)
        if session and start:
            self._announce(self._inputs.probe(session.word_table_source, start.setup.graph.config))
        self._watch_for_stalls(step.trains or session is not None)

    def _watch_for_stalls(self, is_long: bool) -> None:
        """Starts the watch, once. A short call of `predict` is not worth a thread."""
        if self._is_watched or not is_long:
            return
        self._is_watched, policy, background = True, self._job.policy, self._background
        is_on_tpu = self._start is not None and self._start.tpu_master is not None
        patience = policy.stall_seconds * (_TPU_PATIENCE if is_on_tpu else 1)

        def warn(finding: Finding) -> None:
            background.deliver(Report.of([finding], policy))

        watch = functools.partial(watch_for_stalls, self._state, patience, warn=warn)
        background.start("the time of a step", watch)

    def _end_dry_run(self, step: Step) -> None:
        dry_run = self._shared.dry_run
        if dry_run is None:
            return
        if step.trains:
            dry_run.before_training_step()
        runs_a_model = bool(step.weights or step.reads) or self._job.estimator is not None
        dry_run.before_other_step(
            may_train_later=not runs_a_model or self._shared.script.may_train()
        )

    def _look_at_loss(self, *, is_last: bool = False) -> None:
        """Reads the losses that have come since the last look, which waits for the device."""
        self._announce(self._batches.check_held())
        job, state, step = self._job, self._state, self._training
        nan = state.losses.look(state.steps)
        if step is None:
            return
        if nan is None:
            self._judge(attempt(_LEARNING, lambda: self._learning.look(is_last=is_last)))
            return
        self._learning.forget_losses()
        if job.estimator and not self._nan_handler:
            return  # Estimator's own hook raises at once, and `on_error` explains that.
        if step.weights_are_finite():  # As when a loss scale has skipped the step.
            message = "the loss of some batch was NaN, but the weights are still finite"
            self._judge([Finding("nan-loss", message, WARNING)])
            return
        findings = causes.nan_causes(state)
        if self._nan_handler:
            self._has_handled_nan = True
            self._tracker.on_training(step.weights, self._nan_handler)
            findings = [each.softened(f"{self._nan_handler} deals with it") for each in findings]
        elif job.is_own_loop and not nan.steps_since:
            findings = [each.softened("the script may see it") for each in findings]
        self._judge(findings)

    def _check_end(self) -> None:
        """Gives the verdicts that a job is owed when it ends without an error."""
        self._look_at_loss(is_last=True)
        if self._job.mode == TRAIN:
            self._judge(self._inputs.check_all_was_read())
        if self._job.epochs and not self._state.steps:
            self._judge(setup_rules.check_epochs(self._job.epochs))


def _restore_fails(start: SessionStart, report: Report) -> bool:
    """Whether TensorFlow's own restore will meet these errors, before any hook can save.

    They then wait for its error, whose text a script may look for. A TPU is too slow to start.
    """
    is_restoring = bool(start.restore or start.resumes) and start.tpu_master is None
    return is_restoring and all(finding.rule in _RESTORE_RULES for finding in report.errors)


def _with_other_causes(report: Report, others: Report) -> Report:
    """Returns a report with those of the other findings that are not about the same fault."""
    known = {(finding.rule, finding.path) for finding in report.findings}
    return report + Report(tuple(f for f in others.findings if (f.rule, f.path) not in known))
