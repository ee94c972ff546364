"""`guard(model)` and `restore`, and the wrappers that they share with the launcher."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Callable, Collection, Iterator

from ...findings import Policy
from ...findings.policy import guards_disabled
from ..compat import keras
from ..explain import explain_errors
from ..job_state import RunningJob, current_facts, current_job, running
from . import steps
from .inputs import check_input
from .restores import judge_pending, restore_guarded
from .watch import MODES
from .weights_files import load_weights_guarded

Function = Callable[..., Any]


def restore(
    checkpoint: Any,
    path: Any,
    *,
    allow_missing: Collection[str] = (),
    policy: Policy | None = None,
) -> Any:
    """`checkpoint.restore(path)`, guarded. Returns its status.

    What is not built yet is judged at the first step. `allow_missing` holds attribute paths, such
    as `model/head`, or wildcard patterns, of what should start fresh.
    """
    if not hasattr(checkpoint, "restore") or not hasattr(checkpoint, "read"):
        raise TypeError(f"restore takes a tf.train.Checkpoint, not {type(checkpoint).__name__}")
    allowed = [allow_missing] if isinstance(allow_missing, str) else list(allow_missing)
    with running():
        status = restore_guarded(
            lambda: checkpoint.restore(path), checkpoint, path, allowed, policy
        )
        if path is not None and not guards_disabled():
            steps.attach()
            judge_pending(early=True)
    return status


def guard_model(model: Any, policy: Policy | None) -> None:
    """Its calls are one job, so that none repeats another's reading or its warnings."""
    job = current_job()
    for name, wrapper in wrappers(policy).items():
        vars(model)[name] = _bound(job, wrapper, getattr(type(model), name).__get__(model))


def _bound(job: RunningJob, wrapper: Function, method: Any) -> Function:
    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with running(job):
            return wrapper(method, method.__self__, args, kwargs)

    return guarded


def wrappers(policy: Policy | None) -> dict[str, Function]:
    """For a model's methods. Each takes the bound method, the model and the arguments."""
    found = {name: functools.partial(_run, name, policy) for name in MODES}
    return {**found, "load_weights": functools.partial(_load_weights, policy)}


def _load_weights(policy: Policy | None, load: Function, model: Any, args: Any, kwargs: Any) -> Any:
    path = args[0] if args else kwargs.get("filepath")
    with running(), explain_errors(policy=policy):
        result = load_weights_guarded(lambda: load(*args, **kwargs), model, path, policy)
        steps.attach()
        judge_pending(early=True)
        return result


def _run(
    name: str, policy: Policy | None, method: Function, model: Any, args: Any, kwargs: Any
) -> Any:
    with running() as job, contextlib.ExitStack() as during:
        call = None
        with job.shield(f"this call of {name}", policy):
            if not guards_disabled() and keras.runs_on_tensorflow(model):
                call = _call_of(method, model, name, args, kwargs)
            if call:
                _guard_call(call.arguments, name, policy, during)
        return method(*call.args, **call.kwargs) if call else method(*args, **kwargs)


def _guard_call(
    arguments: dict[str, Any], name: str, policy: Policy | None, during: contextlib.ExitStack
) -> None:
    """Checks the input, and adds the callback to the arguments."""
    from .callback import GuardCallback

    given = arguments.get("callbacks")
    listed = getattr(given, "callbacks", given if isinstance(given, (list, tuple)) else [given])
    own = next((callback for callback in listed if isinstance(callback, GuardCallback)), None)
    if own and hasattr(given, "callbacks"):  # A validation, which its fit watches.
        return
    guard = own or GuardCallback()
    policy = guard.guard_policy = guard.guard_policy or policy
    during.enter_context(explain_errors(policy=policy))
    during.callback(guard.close)
    facts = current_facts()
    with facts.job.shield("the input pipeline", policy):
        # Keras 3 may take a batch to build the model, before it calls any callback.
        facts.watched = facts.watched or name == "fit"
        check_input(facts, arguments.get("x"), facts.policy_for(policy), MODES[name])
    if own is None:
        arguments["callbacks"] = during.enter_context(_with_callback(given, guard))


@contextlib.contextmanager
def _with_callback(given: Any, guard: Any) -> Iterator[Any]:
    """First, so that no other callback saves a model that has diverged."""
    if not hasattr(given, "callbacks"):
        yield [guard, *(given if isinstance(given, (list, tuple)) else filter(None, [given]))]
    else:  # The script's own CallbackList, which Keras takes as it is.
        guard.set_model(given.model)
        guard.set_params(given.params or {})
        given.callbacks.insert(0, guard)
        try:
            yield given
        finally:
            given.callbacks.remove(guard)


def _call_of(
    method: Function, model: Any, name: str, args: Any, kwargs: Any
) -> inspect.BoundArguments | None:
    """A subclass may take **kwargs, so the nearest method that names `callbacks` decides."""
    inherited = (vars(cls)[name].__get__(model) for cls in type(model).__mro__ if name in vars(cls))
    for signature in map(inspect.signature, [method, *inherited]):
        if "callbacks" in signature.parameters:
            with contextlib.suppress(TypeError):
                return signature.bind(*args, **kwargs)
        if all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
            break
    return None
