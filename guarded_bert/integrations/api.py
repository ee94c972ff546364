"""`guard`, `explain_errors` and `install`: three sizes of what the guard covers."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, TypeVar

from ..findings import Policy
from .compat import keras, tf
from .guard import turn_on
from .launcher.process import cover_process

Target = TypeVar("Target")


def guard(estimator: Target, *, policy: Policy | None = None) -> Target:
    """Guards one Estimator, Keras model or Session, and returns that same object.

    Its methods raise GuardError from then on, when a job is doomed.

    Args:
        estimator: what to guard.
        policy: how strict the guard is for it.

    Raises:
        TypeError: for any other kind of object.
    """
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
    """Returns a context that explains TensorFlow's errors, by reading the latest job's files again.

    Args:
        policy: which rules may explain an error.

    Raises:
        GuardError: in place of an error that it recognises, with that error as its cause.
    """
    try:
        yield
    except Exception as error:
        turn_on().process.on_error(error, policy)
        raise


def install(policy: Policy | None = None) -> None:
    """Guards all that this process does from now on, as `guarded-bert run` does.

    Args:
        policy: how strict the guard is, wherever a call is given no policy of its own.
    """
    cover_process(turn_on(), policy)
