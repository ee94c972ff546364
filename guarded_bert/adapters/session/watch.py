"""Watching one session from its creation to its end. It adds no op and fetches nothing."""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any, Callable

from ...findings import NOTE, Finding, Report, unchecked
from ...findings.text import clip, plural
from ...records.expectation import EVALUATE, TRAIN
from .. import background, compat
from ..compat import tf
from ..errors import guard_error
from ..explain import explain
from ..job_state import shielded
from .preflight import Preflight
from .tensorboard import write_report

_TPU_PATIENCE = 3  # One run there is a whole loop, and the first also compiles.


class SessionWatch:
    def __init__(self, preflight: Preflight, report: Report) -> None:
        self.steps = 0
        self.alarm: Report | None = None  # Errors from another thread, for this one to raise.
        self._preflight, self._ledger, self._policy = preflight, preflight.ledger, preflight.policy
        self._hooks = list(preflight.plan.hooks) if preflight.plan else []
        self._report = report
        self._inputs = list(self._ledger.inputs.values())
        self._first_step = 0
        self._undo: list[Callable[[], Any]] = []
        patience = self._policy.stall_seconds * (_TPU_PATIENCE if preflight.on_tpu else 1)
        self._clock = background.StallClock(self._inputs, patience)

    @property
    def is_attached(self) -> bool:
        return bool(self._undo)

    def attach(self, session: Any) -> None:
        """Also called for the new session after a preemption."""
        self.detach()
        stop = threading.Event()
        self._undo.append(stop.set)
        self._wrap_session(session)
        for hook in self._hooks:
            if isinstance(hook, tf.train.NanTensorHook):
                self._wrap_nan_hook(hook)
        self._first_step = self._global_step(session) - self.steps
        self._clock.watch(self._policy, stop, self._deliver)
        if any(check.unread() for check in self._inputs):
            background.scan_the_rest(self._inputs, self._policy, stop, self._deliver_scan)
        weights = {variable.name for variable in self._preflight.variables if variable.trainable}
        for prefix, listeners in compat.saver_hooks(self._hooks):
            verifier = background.SaveVerifier(
                prefix, weights, self._policy, self._deliver, self.raise_alarm
            )
            listeners.append(verifier)
            self._undo += [verifier.close, functools.partial(listeners.remove, verifier)]
            if self._preflight.call:  # Estimator's saver is ahead of this hook, and has just saved.
                verifier.after_save(session, self._first_step + self.steps)
        self._write_summary(self._report)

    def detach(self) -> None:
        while self._undo:
            self._undo.pop()()

    def raise_alarm(self) -> None:
        alarm, self.alarm = self.alarm, None
        if alarm:
            self._write_summary(alarm)
            raise guard_error(alarm)

    def finish(self, session: Any) -> None:
        """The session is ending without an error, or with an OutOfRangeError that it swallows."""
        swallowed = sys.exc_info()[1]
        self.raise_alarm()
        if isinstance(swallowed, tf.errors.OutOfRangeError):
            explained = explain(swallowed, [self._ledger], self._policy)
            if explained:
                raise explained from swallowed
            self._judge_end_of_input(swallowed, self._global_step(session))
        unread = sum(len(check.unread()) for check in self._inputs)
        if unread and self._preflight.mode == TRAIN:
            finding = unchecked(f"part of {plural(unread, 'input file')}", "the job ended first")
            self._ledger.announce(Report.of([finding], self._policy))

    def _wrap_session(self, session: Any) -> None:
        """Hooks get no word of errors, but every step and every TPU infeed goes through `run`."""
        run, close, clock = session.run, session.close, self._clock
        owner = threading.get_ident()

        def watched_run(
            fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
        ) -> Any:
            is_step = threading.get_ident() == owner
            if is_step:
                clock.running = object()
            try:
                return run(fetches, feed_dict, options, run_metadata)
            except Exception as error:
                clock.running = None  # Explaining may take a while, and is no stall.
                self._raise_explained(error, feeding=not is_step)
                raise
            finally:
                if is_step:
                    clock.running = None

        def closing() -> None:
            self.detach()
            close()

        session.run, session.close = watched_run, closing
        self._undo += [
            lambda: vars(session).pop("run", None),
            lambda: vars(session).pop("close", None),
        ]

    def _wrap_nan_hook(self, hook: Any) -> None:
        """Listening to the hook that has the loss already costs less than fetching it again."""
        after_run = hook.after_run

        def watched_after_run(context: Any, values: Any) -> None:
            try:
                after_run(context, values)
            except tf.train.NanLossDuringTrainingError as error:
                self._raise_explained(error)
                raise

        hook.after_run = watched_after_run
        self._undo.append(lambda: vars(hook).pop("after_run", None))

    def _raise_explained(self, error: Exception, feeding: bool = False) -> None:
        explained = explain(error, [self._ledger], self._policy)
        if explained:
            self._write_summary(explained.report)
            raise explained from error
        if feeding and self._preflight.on_tpu and isinstance(error, tf.errors.OutOfRangeError):
            self._stop_early("the TPU's input ended while it was waiting for more batches", error)

    def _judge_end_of_input(self, error: Exception, step: int) -> None:
        mode, call = self._preflight.mode, self._preflight.call
        last = compat.last_step(self._hooks)
        if call and mode == TRAIN:
            steps, last = call.arguments["steps"], call.arguments["max_steps"] or last
            last = self._first_step + steps if steps else last
        if self.steps == 0 and (mode is not None or self._inputs):
            self._stop_early("the input ended before its first batch", error, 1, 0)
        elif mode == TRAIN and last is not None and step < last:
            self._stop_early(
                f"the input ended at step {step}, but training should reach {last}",
                error,
                last,
                step,
            )

    def _stop_early(
        self, message: str, error: Exception, expected: int | None = None, found: int | None = None
    ) -> None:
        causes = [
            finding
            for check in self._inputs
            for finding in check.look_again(self._policy.scan_seconds)
        ]
        known = [file for check in self._inputs for file in check.file_set.files.values()]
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
        report = Report.of([finding], self._policy)
        if not report.ok:
            self._write_summary(report)
            raise guard_error(report) from error
        self._ledger.announce(report)

    def _deliver(self, report: Report) -> None:
        if report.ok:
            self._ledger.announce(report)
        else:
            self.alarm = self.alarm or report

    def _deliver_scan(self, report: Report) -> None:
        news = tuple(finding for finding in report.findings if finding.severity != NOTE)
        self._deliver(Report(news, report.coverage))
        if report.ok and report.coverage.files and report.coverage.complete:
            self._ledger.tell(str(report.coverage))

    def _global_step(self, session: Any) -> int:
        step = tf.train.get_global_step(session.graph)
        return self.steps if step is None else int(session.run(step))

    def _write_summary(self, report: Report) -> None:
        folder, call = self._preflight.output_dir, self._preflight.call
        if call and call.mode == EVALUATE:
            folder = call.estimator.eval_dir(call.arguments["name"])
        elif not compat.saver_hooks(self._hooks):
            return  # The job itself writes nothing to that folder.
        if folder:
            with shielded("the TensorBoard summary"):
                write_report(folder, report, self._preflight.origin, self._first_step + self.steps)
