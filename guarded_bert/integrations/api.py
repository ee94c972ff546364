"""`guard`, `explain_errors` and `install`: three sizes of what the guard covers."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Iterator, TypeVar

from ..findings import Policy
from .compat import keras, tf
from .guard import turn_on
from .launcher.process import cover_process

Target = TypeVar("Target")


def guard(estimator: Target, *, policy: Policy | None = None) -> Target:
    """Guards an Estimator, a Keras model or a Session, and returns it as it is."""
    from .sessions.estimator import is_estimator

    target: Any = estimator
    is_known = is_estimator(target) or keras.is_model(target)
    if not (is_known or isinstance(target, (tf.Session, tf.InteractiveSession))):
        kind = type(target).__name__
        raise TypeError(f"guard takes an Estimator, a Keras model or a Session, not {kind}")
    turn_on().covered[target] = policy
    return estimator


@contextlib.contextmanager
def explain_errors(*, policy: Policy | None = None) -> Iterator[None]:
    """Raises a GuardError in place of an error that it recognises, with that error as its cause.

    It looks again at the files of the latest guarded call.
    """
    try:
        yield
    except Exception as error:
        monitor = turn_on().monitor
        latest = monitor.latest
        monitor.on_error(error, dataclasses.replace(latest, policy=policy or latest.policy))
        raise


def install(policy: Policy | None = None) -> None:
    """Guards all that this process does from now on, as `guarded-bert run` does."""
    cover_process(turn_on(), policy)
