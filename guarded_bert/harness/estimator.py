"""`guard(estimator)`: the hook, the checks that come before any graph, and translated errors."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Callable, Iterator, TypeVar

from ..checks import output_dir, tpu
from ..checks.job import EVALUATE, PREDICT, TRAIN
from ..findings import Finding, Policy, Report, attempt
from ..findings.policy import guards_disabled
from . import compat, script
from .explain import explain_errors
from .ledger import Ledger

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
    signature = inspect.signature(method)

    def prepared(args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        from .hook import GuardHook

        call = signature.bind(*args, **kwargs)
        if guards_disabled():
            return call
        # A subclass may pass its arguments on as **kwargs.
        named = (
            call.arguments
            if "hooks" in signature.parameters
            else call.arguments.setdefault("kwargs", {})
        )
        hooks = list(named.get("hooks") or ())
        given = next((hook for hook in hooks if isinstance(hook, GuardHook)), None)
        in_force = (given and given.guard_policy) or policy
        if given is None or given.guard_policy is not in_force:
            named["hooks"] = [
                GuardHook(policy=policy),
                *(hook for hook in hooks if hook is not given),
            ]
        findings = attempt(
            "the estimator", lambda: _before_graph(args[0], mode, named.get("max_steps"))
        )
        Ledger().announce(Report.of(findings, in_force))
        return call

    def run(*args: Any, **kwargs: Any) -> Any:
        call = prepared(args, kwargs)
        with explain_errors(policy=policy):
            return method(*call.args, **call.kwargs)

    def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
        call = prepared(args, kwargs)
        with explain_errors(policy=policy):
            yield from method(*call.args, **call.kwargs)

    return functools.wraps(method)(generate if mode == PREDICT else run)


def _before_graph(estimator: Any, mode: str, max_steps: int | None) -> Iterator[Finding]:
    yield from script.check_settings()
    setup = compat.tpu_setup(estimator, mode)
    if setup and setup.cores and setup.batch_size:
        name = f"{'eval' if mode == EVALUATE else mode}_batch_size"
        yield from tpu.check_batches({name: setup.batch_size}, setup.cores)
    if mode == TRAIN and estimator.config.is_chief:
        yield from output_dir.check_writable(estimator.model_dir, 0)
        if max_steps:
            yield from output_dir.check_steps_left(estimator.model_dir, max_steps)
