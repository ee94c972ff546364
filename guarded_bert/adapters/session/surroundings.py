"""What the calls around a session say of it. A plain session has none."""

from __future__ import annotations

import os
from typing import Any, NamedTuple, Sequence

from ...records.expectation import TRAIN
from .. import compat
from ..compat import tf

_LIBRARIES = ("tensorflow", "guarded_bert")


class Surroundings(NamedTuple):
    plan: compat.SessionPlan | None = None
    call: compat.EstimatorCall | None = None

    @property
    def hooks(self) -> Sequence[Any]:
        return self.plan.hooks if self.plan else ()

    @property
    def mode(self) -> str | None:
        if self.call:
            return self.call.mode
        return TRAIN if any(isinstance(h, tf.train.StopAtStepHook) for h in self.hooks) else None

    @property
    def output_dir(self) -> str | None:
        folder = (
            self.call.estimator.model_dir if self.call else self.plan and self.plan.checkpoint_dir
        )
        return os.fsdecode(folder) if folder else None

    @property
    def on_tpu(self) -> bool:
        return bool(self.call and compat.tpu_setup(self.call.estimator, self.call.mode))

    @property
    def may_load_more(self) -> bool:
        """Whether code of the script's own gets the session before its first step."""
        return self._has_init_fn or self.may_load_late

    @property
    def _has_init_fn(self) -> bool:
        return bool(self.plan and getattr(self.plan.scaffold, "init_fn", None))

    @property
    def may_load_late(self) -> bool:
        """The same, for code that runs after the session's own start."""
        if self.plan and not (self.call or self._has_init_fn) and _has_a_saver():
            return True
        callbacks = (type(hook).after_create_session for hook in self.hooks)
        return any(not callback.__module__.startswith(_LIBRARIES) for callback in callbacks)


def _has_a_saver() -> bool:
    """One of the script's own: the session builds its Saver as it makes the graph final."""
    ops = tf.get_default_graph().get_operations()
    restores = {op.name.partition("/")[0] for op in ops if op.name.endswith("/restore_all")}
    return len(restores) > len(tf.get_collection(tf.GraphKeys.SAVERS))
