"""The calls of Estimator that are running. It tells neither a model_fn nor a hook of them."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

from ...findings import Policy
from ...records.expectation import EVALUATE, PREDICT, TRAIN
from ...runtime.events import Feed
from ..compat import sessions, stack
from ..guard import Guard

if TYPE_CHECKING:
    from ...runtime.monitor import RunMonitor

EXPORT = "export"
MODES = {TRAIN: TRAIN, EVALUATE: EVALUATE, PREDICT: PREDICT, sessions.ESTIMATOR_EXPORT: EXPORT}


@dataclasses.dataclass(eq=False)
class EstimatorCall:
    """One call of train, evaluate or predict, or an export."""

    estimator: Any
    mode: str
    arguments: Mapping[str, Any]
    in_training: bool = False  # Whether a `train` is running around it.
    monitor: RunMonitor | None = None  # Set if the guard covered the call from its start.
    fetches: Any = None  # What each step will run, once the graph is built.
    has_session: bool = False
    earlier: stack.EarlierCall | None = None  # Set if it began before the guard was on.

    def policy(self, guard: Guard) -> Policy | None:
        """Returns the policy that its GuardHook or its guarded estimator was given, if any."""
        given = (*hook_policies(self.arguments.get("hooks")), guard.covered.get(self.estimator))
        return next(filter(None, given), None)


class EstimatorCalls(threading.local):
    """Those of one thread."""

    def __init__(self) -> None:
        self._calls: list[EstimatorCall] = []  # The innermost is last.
        self.validation: Sequence[Feed] = ()  # In a dry run, the EvalSpec of `train_and_evaluate`.
        self.is_describing = False  # Whether an evaluation is built only to find that input.

    def current(self) -> EstimatorCall | None:
        """Returns the innermost call that is running."""
        self._calls = [each for each in self._calls if not each.earlier or each.earlier.is_running]
        if not self._calls:
            earlier = stack.earlier_call(stack.ESTIMATOR, MODES)
            if earlier is None:
                return None
            arguments, mode = earlier.arguments, MODES[earlier.method]
            self._calls.append(EstimatorCall(arguments["self"], mode, arguments, earlier=earlier))
        return self._calls[-1]

    @contextlib.contextmanager
    def running(self, call: EstimatorCall) -> Iterator[None]:
        outer = self.current()
        call.in_training = outer is not None and (outer.mode == TRAIN or outer.in_training)
        self._calls.append(call)
        try:
            yield
        finally:
            self._calls.remove(call)


def estimator_call(guard: Guard) -> EstimatorCall | None:
    """Returns the innermost call of an Estimator that is running on this thread."""
    return guard.state(EstimatorCalls).current()


def hook_policies(hooks: Sequence[Any] | None) -> list[Policy | None]:
    """Returns the policy of each GuardHook, whose class cannot be named without TensorFlow."""
    return [hook.guard_policy for hook in hooks or () if hasattr(hook, "guard_policy")]
