"""The session hook. This is the one adapter that imports TensorFlow to load."""

from __future__ import annotations

from typing import Any

from ...findings import Policy, Report, unchecked
from ...findings.policy import guards_disabled
from .. import compat
from ..compat import tf
from ..job_state import current_facts
from .guard import SessionGuard
from .watch import SessionWatch


class GuardHook(tf.train.SessionRunHook):
    """Checks a graph's inputs and weights before its session exists, and watches the run.

    It learns the files and checkpoints from the graph, so it needs no arguments.
    """

    def __init__(self, *, policy: Policy | None = None) -> None:
        self.guard_policy = policy
        self._begun: SessionWatch | None = None
        # One hook may serve a training session and an evaluation nested inside it.
        self._watches: dict[Any, SessionWatch] = {}

    def begin(self) -> None:
        self._begun = None
        if guards_disabled():
            return
        facts = current_facts()
        with facts.job.shield("the session"):
            plan = compat.session_plan()
            if plan is None:
                why = "the hook is not in a monitored session"
                facts.job.announce(Report.of([unchecked("the checkpoint to restore", why)]))
            elif (
                next((hook for hook in plan.hooks if isinstance(hook, GuardHook)), self) is not self
            ):
                return
            facts.watched = True
            guard = SessionGuard(facts, tf.get_default_graph(), self.guard_policy, plan)
            self._begun = SessionWatch(guard)

    def after_create_session(self, session: Any, coord: Any) -> None:
        # After a preemption there is a new session on the same graph, and no `begin`.
        same_graph = (w for earlier, w in self._watches.items() if earlier.graph is session.graph)
        watch, self._begun = self._begun or next(same_graph, None), None
        self._watches = {s: w for s, w in self._watches.items() if w.guard.vigil and w is not watch}
        if watch:
            self._watches[session] = watch
            with watch.guard.facts.job.shield("the run"):
                watch.attach(session)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        watch = self._watches.get(run_context.session)
        if watch:
            watch.steps += 1
            watch.raise_alarm()

    def end(self, session: Any) -> None:
        watch = self._watches.pop(session, None)
        if watch:
            with watch.guard.facts.job.shield("the end of the run"):
                watch.finish(session)
