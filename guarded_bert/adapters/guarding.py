"""`guard`, which takes whatever runs the job."""

from __future__ import annotations

from typing import Any, TypeVar

from ..findings import Policy
from ..findings.policy import guards_disabled
from .compat import tf
from .compat.keras import is_model
from .job_state import facts_of
from .keras.model import guard_model
from .session.estimator import guard_estimator, is_estimator
from .session.guard import SessionGuard

Target = TypeVar("Target")


def guard(estimator: Target, *, policy: Policy | None = None) -> Target:
    """Attaches every guard to an Estimator, a Keras model or a Session, and returns it."""
    target: Any = estimator
    if is_estimator(target):
        guard_estimator(target, policy)
    elif is_model(target):
        guard_model(target, policy)
    elif isinstance(target, (tf.Session, tf.InteractiveSession)):
        if not guards_disabled():
            facts = facts_of(target.graph)
            facts.watched = True
            SessionGuard(facts, target.graph, policy).attach(target)
    else:
        kind = type(target).__name__
        raise TypeError(f"guard takes an Estimator, a Keras model or a Session, not {kind}")
    return estimator
