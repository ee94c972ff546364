"""The monitor of a job. Integrations report what happens, and it decides."""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
from typing import Callable, Collection, Iterable, Sequence, SupportsFloat

from ..checkpoints.keras_files import not_finite
from ..checkpoints.load_report import WeightsSummary
from ..families.config import BertConfig
from ..families.flags import CONFIG
from ..findings import (
    ERROR,
    WARNING,
    Coverage,
    Finding,
    GuardError,
    Policy,
    Report,
    attempt,
    unchecked,
)
from ..findings.policy import guards_disabled
from ..findings.text import plural
from ..jobs.mlm_probe import is_worth_probing
from ..jobs.model_config import load_config
from ..records.expectation import TRAIN
from . import causes, data_quality
from .background import BackgroundChecks, watch_for_stalls
from .checkpoint_folders import CheckpointFolders, resume_mismatch
from .dry_run import DryRun
from .events import Element, Feed, GraphState, Input, Loop
from .input_monitor import InputMonitor
from .input_rules import InputEnd, check_input_end
from .reporter import MakeError, Reporter
from .saves import SavedCheckpoints, just_saved
from .script import Script
from .session_weights import SessionWeights
from .weight_origins import Load, WeightOrigins, Weights

_RECENT_INPUTS = 4  # Of a script's own steps, for an error that does not say which it came from.


class RunMonitor:
    def __init__(self, make_error: MakeError = lambda report, cause: GuardError(report)) -> None:
        self.reporter, self.script = Reporter(make_error), Script()
        self._background = BackgroundChecks(self.reporter)
        self.inputs = InputMonitor(self.reporter, self.script, self._background)
        self.origins, self.folders = WeightOrigins(), CheckpointFolders()
        self._saves = SavedCheckpoints(self._background)
        self.dry_run: DryRun | None = None
        self.weights_summary: WeightsSummary | None = None  # The latest.
        self.own_loop = Loop(Policy(), is_own=True)  # Steps that no framework runs.
        self.latest = self.own_loop  # Where to look for the cause of an error outside any call.
        self._nan_handler: str | None = None  # What has dealt with a NaN in the latest training.
        self._probed: object = None
        self._process = os.getpid()

    # Inputs.

    def on_input(self, loop: Loop, input: Input, graph: GraphState | None = None) -> None:
        """An input is about to be read, and its step is not known yet."""
        self._add_input(loop, input)
        self.reporter.announce(self.inputs.check_files(input, (), graph))

    def on_feed(self, loop: Loop, feed: Feed, validation: Input | None = None) -> None:
        """A step has been traced, and is about to get its first batch from this input."""
        self._add_input(loop, feed.input)
        report = self.inputs.check_ahead(feed)
        if validation and report.ok:
            report += self.inputs.check_validation(feed, validation)
        self.reporter.announce(report)
        feed.input.feeds[feed.indices] = feed
        self.inputs.scan_the_rest(loop, feed.input, [feed])

    def on_batch(self, feed: Feed, element: Element) -> None:
        report = self.inputs.check_batch(feed, element)
        if report.findings:
            self.reporter.announce(report)

    def on_prefetched_batch(self, feed: Feed, element: Element) -> str:
        """The job may never take it. The pipeline fails there with any text that this gives."""
        report = self.inputs.check_batch(feed, element)
        if report.ok:
            self.reporter.announce(report)
            return ""
        feed.input.on_failure = feed.input.on_failure or report
        return str(report)

    def on_input_end(self, loop: Loop, end: InputEnd, error: Exception | None = None) -> None:
        is_validation = any(input.is_validation for input in loop.inputs[:1])
        name = "the validation input" if is_validation else "the input"
        if check_input_end(end, name, loop.mode, ()):
            finding = check_input_end(end, name, loop.mode, causes.look_again(loop))
            if finding and (finding.severity == ERROR or not self.reporter.has_said(finding.rule)):
                path = next((path for check in loop.checks for path in check.paths), None)
                self.reporter.judge([dataclasses.replace(finding, path=path)], loop.policy, error)

    def _add_input(self, loop: Loop, input: Input) -> None:
        self.latest = loop
        if input not in loop.inputs and not (input.is_validation and loop.mode == TRAIN):
            loop.inputs = [*loop.inputs[-_RECENT_INPUTS * loop.is_own :], input]

    # Weights of eager code. A session has its own, in `SessionWeights`.

    def before_load(self, path: str) -> None:
        if self.dry_run:
            self.dry_run.on_read(path)

    def on_load(self, load: Load, *, resumes: bool | None = None, at_once: bool = False) -> None:
        """`at_once` asks for what is certain already, without waiting for the first step.

        `resumes` is False for a restore from a manager's folder that may only be a warm start.
        """
        self.origins.on_load(load)
        self.reporter.coverage[load.path] = Coverage(tensors=len(load.state.report.loaded))
        if resumes is not None:
            report, weights = load.state.report, list(load.state.weights.values())
            other = resume_mismatch(
                report, weights, self.script.flags(), ERROR if resumes else WARNING
            )
            self.folders.on_resume(load.path, other, is_certain=resumes)
            self._judge_load(load, Report.of(filter(None, [other]), load.policy))
        if at_once and load.state.weights and not load.state.loaded_keys:
            self._judge_load(load, self.origins.judge(load, self.script.flags()))
        elif at_once and load.state.weights and load.state.loaded_keys == load.state.weights.keys():
            self.judge_loads(load.state.weights)

    def on_failed_assertion(self, load: Load, error: AssertionError) -> None:
        self.origins.due(None)
        report = self.origins.judge(load, self.script.flags())
        load.is_known_to_script = True
        if not report.ok:
            load.on_finding()
            self.reporter.announce(report, error)

    def judge_loads(self, weights: Weights | None) -> None:
        """Before the first step with these weights or, without any, at the end of the job."""
        due, flags = self.origins.due(weights), self.script.flags()
        for load in due:
            self._judge_load(load, self.origins.judge(load, flags))
        self.origins.pending = [load for load in self.origins.pending if load not in due]
        if due:
            asked = {key: w for load in due for key, w in load.state.weights.items()}
            self.on_weights(self.origins.summary({**asked, **(weights or {})}))

    def _judge_load(self, load: Load, report: Report) -> None:
        if report.findings:
            load.on_finding()
        load.has_stopped_a_call |= not report.ok
        self.reporter.announce(report)

    def on_weights(self, summary: WeightsSummary) -> None:
        if summary.loaded:
            self.weights_summary = summary
            self.reporter.tell(str(summary))

    def judge_session(
        self, weights: SessionWeights, findings: Iterable[Finding], policy: Policy
    ) -> None:
        """`findings` are those of one of the methods of `weights`."""
        self.reporter.announce(self.session_report(weights, findings, policy))
        if weights.summary:
            self.on_weights(weights.summary)

    def session_report(
        self, weights: SessionWeights, findings: Iterable[Finding], policy: Policy
    ) -> Report:
        found = attempt("the weights", lambda: findings)
        if weights.verdict and weights.verdict.coverage.tensors:
            self.reporter.coverage[weights.verdict.origin] = weights.verdict.coverage
        if self.dry_run and self.dry_run.has_trained:  # What it would have restored is not there.
            found = [finding for finding in found if finding.rule != "untrained-model"]
        return Report.of(found, policy)

    # Steps.

    def before_first_step(self, loop: Loop, weights: Weights, *, trains: bool) -> None:
        """For each new step of eager code."""
        self.latest = loop
        self.judge_loads(weights)
        is_random = bool(weights) and self.origins.is_random(weights)
        findings = list(self.origins.left_behind(weights)) if is_random else []
        self.reporter.judge(findings, loop.policy)
        if trains:
            self.before_training(loop, is_random)
            self.origins.on_training(weights)
            if not loop.steps:
                loop.losses.weights_were_finite = is_random or loop.weights_are_finite()
        elif not loop.is_own:
            self.judge_folders(loop, is_random)
        self.folders.on_step()
        self.origins.has_news = False

    def on_model_call(self, keys: Collection[str]) -> None:
        """A model has been called, traced or exported outside any step."""
        self.origins.on_call(keys)
        self.folders.on_step()
        if self.dry_run:
            self.dry_run.has_run_a_model = True

    def on_no_epoch(self, loop: Loop, first: int, last: int) -> None:
        finding = Finding(
            "nothing-to-train",
            f"fit starts at epoch {first} and ends at epoch {last}, so it takes no step",
            expected=last,
            found=first,
            help=f"`epochs` is where to stop, not how many more to train: raise it above {first}",
        )
        self.reporter.judge([finding], loop.policy)

    def before_training(self, loop: Loop, is_random: bool, folder: str | None = None) -> None:
        self._nan_handler = None
        self.reporter.judge(self.script.check_settings(), loop.policy)
        self.judge_folders(loop, is_random, folder)

    def judge_folders(self, loop: Loop, is_random: bool, own: str | None = None) -> None:
        findings = self.folders.before_first_step(is_random, self.script.flags(), own)
        self.reporter.judge(findings, loop.policy)

    def watch(self, loop: Loop, patience: float = 1.0) -> None:
        """Warns if a step takes far too long."""

        def warn(finding: Finding) -> None:
            self._background.deliver(loop, Report.of([finding], loop.policy))

        seconds = loop.policy.stall_seconds * patience
        work = functools.partial(watch_for_stalls, loop, seconds, warn=warn)
        self._background.start("the time of a step", loop, loop.policy, work)

    def start_probe(self, loop: Loop, checkpoint: str | None, config: BertConfig | None) -> None:
        """Tries the job's rows on its checkpoint. Only a dry run waits for the answer."""
        checks = [check for check in loop.checks if check.texts.items]
        if self._probed == (id(loop), checkpoint) or not (checks and checkpoint):
            return
        if not is_worth_probing(self.reporter.findings, loop.policy):
            return
        self._probed = (id(loop), checkpoint)
        records = max(checks, key=lambda check: check.reader.mode == TRAIN)
        config = config or load_config(self.script.path(CONFIG))[0]

        def probe(_: threading.Event) -> None:
            self._background.deliver(loop, data_quality.probe(checkpoint, config, records))

        if self.dry_run:
            self.reporter.announce(data_quality.probe(checkpoint, config, records))
        else:
            self._background.start("the probe", loop, loop.policy, probe)

    def after_step(self, loop: Loop, loss: SupportsFloat | None = None, steps: int = 1) -> None:
        """`loss` is given for a step that trains. It is not read at once."""
        loop.running, loop.steps = None, loop.steps + steps
        if self._background.alarms:
            self.reporter.announce(self._background.take_alarm(loop))
        if loss is not None:
            loop.losses.add(loop.steps, loss)
            if loop.losses.is_due(loop.steps):
                self.look_at_loss(loop)

    def look_at_loss(self, loop: Loop) -> None:
        nan = loop.losses.look(loop.steps)
        if nan is None:
            return
        if loop.weights_are_finite():  # As when a loss scale has skipped the step.
            message = "the loss of some batch was NaN, but the weights are still finite"
            findings = [Finding("nan-loss", message, WARNING)]
        elif loop.nan_handler or (loop.is_own and not nan.steps_since):
            self._nan_handler = loop.nan_handler
            why = (
                f"{loop.nan_handler} deals with it" if loop.nan_handler else "the script may see it"
            )
            findings = [finding.softened(why) for finding in causes.nan_causes(loop)]
        else:
            findings = causes.nan_causes(loop)
        self.reporter.judge(findings, loop.policy)

    def end_loop(self, loop: Loop, *, failed: bool = False) -> None:
        """Unless it `failed`, this raises what the threads beside it have found."""
        loop.running = None
        self._background.finish(loop)
        if not failed:
            self._saves.wait()
        alarm = self._background.take_alarm(loop)
        loop.weights_are_finite = bool  # It may hold a model.
        unread = sum(len(check.unread()) for check in loop.checks)
        if not failed:
            self.reporter.announce(alarm)
        if unread and not failed and loop.mode == TRAIN:
            finding = unchecked(f"part of {plural(unread, 'input file')}", "the job ended first")
            self.reporter.judge([finding], loop.policy)

    def abandon(self, loop: Loop) -> None:
        """For a loop that is dropped, which may happen on any thread and under any lock."""
        self._background.stop(loop)

    # Saves.

    def on_no_checkpoint(self, folder: str) -> None:
        """TensorFlow has looked for the latest checkpoint of a folder, and found none."""
        self.before_load(folder)
        self.folders.on_nothing_found(folder)

    def on_save(self, path: str, weights: Collection[str], policy: Policy) -> None:
        """A checkpoint has been written. `weights` are the tensors that must be finite."""
        self._after_save(path, policy)
        self._saves.add(path, weights, policy, self._doubt_about_nan())

    def on_keras_save(
        self,
        path: str,
        verify: Callable[[], tuple[Sequence[str], Sequence[Finding]]],
        policy: Policy,
    ) -> None:
        """`verify` gives the weights that are not finite, and what is wrong with the file."""
        self._after_save(path, policy)
        if self.origins.has_trained:  # Otherwise they are checked when they are loaded.
            names, damage = verify()
            findings = [*damage, *([not_finite(path, list(names), [])] if names else [])]
            self.reporter.judge((just_saved(f, self._doubt_about_nan()) for f in findings), policy)

    def _after_save(self, path: str, policy: Policy) -> None:
        self.reporter.announce(self._background.take_alarm(None))
        self.folders.on_save(os.path.dirname(path))
        self.reporter.judge(self.folders.unexplained(self.script.flags()), policy)
        if self.own_loop.steps:
            self.look_at_loss(self.own_loop)

    def _doubt_about_nan(self) -> str | None:
        return self._nan_handler and f"{self._nan_handler} has dealt with the NaN loss"

    # Errors, and the end.

    def on_error(self, error: Exception, loop: Loop | None = None) -> None:
        """Raises a GuardError in place of an error whose cause is found."""
        notes, loop = vars(error), loop or self.latest
        loop.running = None  # Explaining may take a while, and is no stall.
        if isinstance(error, GuardError) or guards_disabled() or notes.get("guard_has_looked"):
            return
        if isinstance(error.__context__, GuardError) and isinstance(error.__context__, type(error)):
            self.reporter.announce(error.__context__.report, error)  # TensorFlow has wrapped it.
        notes["guard_has_looked"] = bool(loop.inputs)
        with self.reporter.checking("the cause of this error", loop.policy):
            found = _deferred_causes(error) or causes.foreseen(error, loop)
            report = Report.of(found or causes.causes_of(error, loop, self.script), loop.policy)
            if not report.ok:
                self.reporter.announce(report, error)

    def defer(self, error: Exception, find_causes: Callable[[], list[Finding]]) -> None:
        """For an error that the script may yet catch. The causes are sought only if it does not."""
        vars(error)["guard_causes"] = find_causes

    def finish(self) -> None:
        """For a script that has come to its end without an error."""
        if self.dry_run:
            self.dry_run.at_end()
        self.judge_loads(None)
        self.look_at_loss(self.own_loop)
        self.end_loop(self.own_loop)
        self.reporter.judge(self.folders.at_end(self.script.flags()), self.own_loop.policy)

    def close(self) -> None:
        """Joins every thread: Python aborts if one returns from TensorFlow while it shuts down."""
        if os.getpid() == self._process:  # A forked child has none of them.
            self._background.finish()


def _deferred_causes(error: Exception) -> list[Finding]:
    """Saver raises an error of the same class in place of the session's."""
    earlier: BaseException | None = error
    while earlier and "guard_causes" not in vars(earlier):
        earlier = earlier.__context__
    return vars(earlier)["guard_causes"]() if type(earlier) is type(error) else []
