"""What only a monitored session has: a folder, savers, a last step and a summary writer."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable, Iterator

from ...families.flags import INIT, INPUT, OUTPUT
from ...findings import Finding, GuardError, Report, attempt
from ...findings.text import clip, plural
from ...jobs import tpu
from ...jobs.output_dir import check_writable
from ...records.expectation import EVALUATE, TRAIN
from .. import background, compat
from ..compat import tf
from ..errors import guard_error
from ..graph.variables import graph_variables
from ..script_flags import flags_of
from .guard import SessionGuard
from .tensorboard import write_report


class SessionWatch:
    """From the hook's `begin`, when it raises what it finds, to the session's end."""

    def __init__(self, guard: SessionGuard) -> None:
        self.steps, self.guard = 0, guard
        self._facts, self._policy, self._around = guard.facts, guard.policy, guard.around
        self._variables = graph_variables()
        self._first_step = 0
        self._report = guard.before_session()
        places = attempt("the output folder", self._output) + attempt("the paths", self._tpu_paths)
        self._report += Report.of(places, self._policy)
        self._facts.job.announce(self._report)
        if guard.weights.origin and guard.weights.is_settled:
            self._facts.job.tell(guard.weights.origin)
        guard.on_error = self._raise_explained

    def attach(self, session: Any) -> None:
        """Also called for the new session after a preemption."""
        self.guard.close()
        self.guard.attach(session)
        vigil = self.guard.keep_vigil()
        undo = self.guard.undo
        for hook in self._around.hooks:
            if isinstance(hook, tf.train.NanTensorHook):
                undo.append(self._wrap_nan_hook(hook))
        self._first_step = self._global_step(session) - self.steps
        weights = {variable.name for variable in self._variables if variable.trainable}
        for prefix, listeners in compat.saver_hooks(self._around.hooks):
            verifier = background.SaveVerifier(
                prefix, weights, self._policy, vigil.deliver, self.raise_alarm
            )
            listeners.append(verifier)
            undo += [verifier.close, functools.partial(listeners.remove, verifier)]
            # Estimator's saver is ahead of this hook, and has just saved, except in a dry run.
            if self._around.call and not self._facts.job.before_first_step:
                verifier.after_save(session, self._first_step + self.steps)
        self._write_summary(self._report)

    def raise_alarm(self) -> None:
        vigil = self.guard.vigil
        if vigil and vigil.alarm:
            self._write_summary(vigil.alarm)
            vigil.raise_alarm()

    def finish(self, session: Any) -> None:
        """The session is ending without an error, or with an OutOfRangeError that it swallows."""
        swallowed = sys.exc_info()[1]
        if self.guard.vigil:
            self.guard.vigil.wait_for_probe()
        self.raise_alarm()
        if isinstance(swallowed, tf.errors.OutOfRangeError):
            self.guard.raise_explained(swallowed)
            self._judge_end_of_input(swallowed, self._global_step(session))
        if self.guard.vigil and self._around.mode == TRAIN:
            self.guard.vigil.say_what_is_unread()

    def _output(self) -> Iterator[Finding]:
        sizes = (v.size * tf.as_dtype(v.dtype).size for v in self._variables if v.dtype != "string")
        for prefix, _ in compat.saver_hooks(self._around.hooks)[:1]:
            folder = os.path.dirname(prefix) or "."
            yield from check_writable(folder, sum(sizes), flags_of(self._facts.job))

    def _tpu_paths(self) -> Iterator[Finding]:
        around, facts = self._around, self._facts
        if around.on_tpu and around.plan and tpu.is_remote(around.plan.master):
            paths = {
                INPUT: [path for check in facts.inputs.values() for path in check.paths],
                INIT: [] if facts.restored else [source.prefix for source in facts.sources],
                OUTPUT: [(around.output_dir if around.mode == TRAIN else facts.restored) or ""],
            }
            yield from tpu.check_paths(paths, flags_of(facts.job))

    def _wrap_nan_hook(self, hook: Any) -> Callable[[], object]:
        """Listening to the hook that has the loss already costs less than fetching it again."""
        after_run = hook.after_run

        def watched_after_run(context: Any, values: Any) -> None:
            try:
                after_run(context, values)
            except tf.train.NanLossDuringTrainingError as error:
                self._raise_explained(error)
                raise

        hook.after_run = watched_after_run
        return lambda: vars(hook).pop("after_run", None)

    def _raise_explained(self, error: Exception, feeding: bool = False) -> None:
        try:
            self.guard.raise_explained(error)
        except GuardError as explained:
            self._write_summary(explained.report)
            raise
        if feeding and self._around.on_tpu and isinstance(error, tf.errors.OutOfRangeError):
            self._stop_early("the TPU's input ended while it was waiting for more batches", error)

    def _judge_end_of_input(self, error: Exception, step: int) -> None:
        mode, call = self._around.mode, self._around.call
        last = compat.last_step(self._around.hooks)
        may_go_on = False
        if call and mode == TRAIN:
            steps, last = call.arguments["steps"], call.arguments["max_steps"] or last
            last = self._first_step + steps if steps else last
            may_go_on = not steps and compat.script_trains_in_a_loop()
        if self.steps == 0 and (mode is not None or self._facts.inputs):
            self._stop_early("the input ended before its first batch", error, 1, 0)
        elif mode == TRAIN and last is not None and step < last:
            self._stop_early(
                f"the input ended at step {step}, but training should reach {last}",
                error,
                last,
                step,
                may_go_on=may_go_on,
            )

    def _stop_early(
        self,
        message: str,
        error: Exception,
        expected: int | None = None,
        found: int | None = None,
        *,
        may_go_on: bool = False,
    ) -> None:
        causes = [
            finding
            for check in self._facts.inputs.values()
            for finding in check.look_again(self._policy.scan_seconds)
        ]
        known = [
            file for check in self._facts.inputs.values() for file in check.file_set.files.values()
        ]
        records = plural(sum(file.known.records for file in known), "record")
        said = str(getattr(error, "message", error)).strip().partition("\n")[0]
        finding = Finding(
            "input-ended-early",
            message,
            path=known[0].path if known else None,
            expected=expected,
            found=found,
            notes=(
                "the cause is an OutOfRangeError, which TensorFlow takes for a normal end: "
                f"{clip(said)}",
                *(f"now {cause.message}: {cause.path}" for cause in causes[:2]),
                f"the input holds {records} in {plural(len(known), 'file')}" if known else "",
            ),
            help=causes[0].help
            if causes
            else "repeat the dataset, or ask for no more steps than it has batches",
        )
        if may_go_on and not causes:
            if any(told.rule == finding.rule for told in self._facts.job.findings):
                return
            finding = finding.softened("the script trains in a loop, so this may be one epoch")
        report = Report.of([finding], self._policy)
        if not report.ok:
            self._write_summary(report)
            raise guard_error(report) from error
        self._facts.job.announce(report)

    def _global_step(self, session: Any) -> int:
        step = tf.train.get_global_step(session.graph)
        return self.steps if step is None else int(session.run(step))

    def _write_summary(self, report: Report) -> None:
        folder, call = self._around.output_dir, self._around.call
        if call and call.mode == EVALUATE:
            folder = call.estimator.eval_dir(call.arguments["name"])
        elif not compat.saver_hooks(self._around.hooks):
            return  # The job itself writes nothing to that folder.
        if folder:
            with self._facts.job.shield("the TensorBoard summary"):
                write_report(
                    folder, report, self.guard.weights.origin, self._first_step + self.steps
                )
