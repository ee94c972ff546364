"""The session hook. This is the one module that imports TensorFlow to load."""

from __future__ import annotations

from ...findings import Policy, unchecked
from ...findings.policy import guards_disabled
from ..compat import tf
from ..guard import turn_on
from .states import Sessions


class GuardHook(tf.train.SessionRunHook):
    """Guards the monitored session, or the call of an Estimator, that it is given to.

    It learns the files and checkpoints from the graph, so it needs no arguments.
    """

    def __init__(self, *, policy: Policy | None = None) -> None:
        self.guard_policy = policy
        turn_on()

    def begin(self) -> None:
        guard = turn_on()
        if not (guard.state(Sessions).thread.creating or guards_disabled()):
            why = "the hook is not in a monitored session that the guard has seen being made"
            guard.monitor.reporter.judge([unchecked("the session", why)], self.guard_policy)
