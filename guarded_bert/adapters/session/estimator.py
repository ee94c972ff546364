"""`guard(estimator)`: the hook, the checks that come before any graph, and translated errors."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Callable, Iterator, TypeVar

from ...findings import Finding, Policy, Report, attempt, unchecked
from ...findings.policy import guards_disabled
from ...jobs import output_dir, tpu
from ...records.expectation import EVALUATE, PREDICT, TRAIN
from .. import compat, script_flags
from ..explain import explain_errors
from ..job_state import Ledger, log_finding

Estimator = TypeVar("Estimator")

METHODS = (TRAIN, EVALUATE, PREDICT)


def guard(estimator: Estimator, *, policy: Policy | None = None) -> Estimator:
    """Guards the estimator's train, evaluate and predict, and so train_and_evaluate. Returns it."""
    if not all(hasattr(type(estimator), name) for name in (*METHODS, "model_dir")):
        raise TypeError(f"guard takes an Estimator, not {type(estimator).__name__}")
    for mode in METHODS:
        method = guarded_method(getattr(type(estimator), mode), mode, policy)
        setattr(estimator, mode, types.MethodType(method, estimator))
    return estimator


def guarded_method(
    method: Callable[..., Any], mode: str, policy: Policy | None
) -> Callable[..., Any]:
    def run(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _prepare(method, mode, policy, (estimator, *args), kwargs)
        with explain_errors(policy=policy):
            return method(*args, **kwargs)

    def generate(estimator: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        args, kwargs = _prepare(method, mode, policy, (estimator, *args), kwargs)
        with explain_errors(policy=policy):
            yield from method(*args, **kwargs)

    return functools.wraps(method)(generate if mode == PREDICT else run)


def _prepare(
    method: Callable[..., Any],
    mode: str,
    policy: Policy | None,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Runs the checks that come before any graph, and returns the arguments with the hook."""
    from .hook import GuardHook

    if guards_disabled():
        return args, kwargs
    try:
        call = _bound(method, mode, args, kwargs)
    except TypeError:
        log_finding(unchecked(f"this call of {mode}", "it takes no hooks as Estimator's does"))
        return args, kwargs
    hooks = list(call.arguments.get("hooks") or ())
    given = next((hook for hook in hooks if isinstance(hook, GuardHook)), None)
    policy = (given and given.guard_policy) or policy
    if given is None or given.guard_policy is not policy:
        call.arguments["hooks"] = [GuardHook(policy=policy), *(h for h in hooks if h is not given)]
    max_steps = call.arguments.get("max_steps")
    Ledger().announce(
        Report.of(attempt("the estimator", lambda: _before_graph(args[0], mode, max_steps)), policy)
    )
    return call.args, call.kwargs


def _bound(
    method: Callable[..., Any], mode: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> inspect.BoundArguments:
    """A subclass may take *args and **kwargs, so the nearest method that names `hooks` decides."""
    for candidate in filter(
        None, [method, *(vars(cls).get(mode) for cls in type(args[0]).__mro__)]
    ):
        signature = inspect.signature(candidate)
        if "hooks" in signature.parameters:
            return signature.bind(*args, **kwargs)
        if all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
            break
    raise TypeError("no hooks")


def _before_graph(estimator: Any, mode: str, max_steps: int | None) -> Iterator[Finding]:
    yield from script_flags.check_settings()
    setup = compat.tpu_setup(estimator, mode)
    if setup and setup.cores and setup.batch_size:
        yield from tpu.check_batches({setup.batch_name: setup.batch_size}, setup.cores)
    if mode == TRAIN and estimator.config.is_chief:
        yield from output_dir.check_writable(estimator.model_dir, 0)
        if max_steps:
            yield from output_dir.check_steps_left(estimator.model_dir, max_steps)
