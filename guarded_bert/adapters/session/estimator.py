"""`guard(estimator)`: the hook, the checks that come before any graph, and translated errors."""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from typing import Any, Callable, Iterator

from ...families.flags import DO_EVAL, EVAL_BATCH, PREDICT_BATCH, TRAIN_BATCH
from ...findings import Finding, Policy, Report, attempt, unchecked
from ...findings.policy import guards_disabled
from ...jobs import output_dir, tpu
from ...records.expectation import EVALUATE, PREDICT, TRAIN
from .. import compat
from ..explain import explain_errors
from ..job_state import RunningJob, current_job
from ..script_flags import flags_of
from ..script_settings import check_settings

METHODS = (TRAIN, EVALUATE, PREDICT)
_BATCHES = {TRAIN: TRAIN_BATCH, EVALUATE: EVAL_BATCH, PREDICT: PREDICT_BATCH}


def is_estimator(target: object) -> bool:
    return all(hasattr(type(target), name) for name in (*METHODS, "model_dir"))


def guard_estimator(estimator: Any, policy: Policy | None) -> None:
    """Its train, evaluate and predict, and so train_and_evaluate."""
    for mode in METHODS:
        method = guarded_method(getattr(type(estimator), mode), mode, policy)
        setattr(estimator, mode, types.MethodType(method, estimator))


def guarded_method(
    method: Callable[..., Any], mode: str, policy: Policy | None
) -> Callable[..., Any]:
    def run(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        with explain_errors(policy=policy):
            args, kwargs = _prepare(method, mode, policy, (estimator, *args), kwargs)
            return method(*args, **kwargs)

    def generate(estimator: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        # Between two results the script's own code runs, which is no part of this call.
        with explain_errors(policy=policy):
            args, kwargs = _prepare(method, mode, policy, (estimator, *args), kwargs)
            results = iter(method(*args, **kwargs))
            first = list(itertools.islice(results, 1))
        yield from first
        yield from results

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
    job = current_job()
    try:
        call = _bound(method, mode, args, kwargs)
    except TypeError:
        job.log(unchecked(f"this call of {mode}", "it takes no hooks as Estimator's does"))
        return args, kwargs
    hooks = list(call.arguments.get("hooks") or ())
    given = next((hook for hook in hooks if isinstance(hook, GuardHook)), None)
    policy = (given and given.guard_policy) or policy
    if given is None or given.guard_policy is not policy:
        call.arguments["hooks"] = [GuardHook(policy=policy), *(h for h in hooks if h is not given)]
    max_steps = call.arguments.get("max_steps")
    findings = attempt("the estimator", lambda: _before_graph(job, args[0], mode, max_steps))
    job.announce(Report.of(findings, policy))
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


def _before_graph(
    job: RunningJob, estimator: Any, mode: str, max_steps: int | None
) -> Iterator[Finding]:
    yield from check_settings(job)
    flags, setup = flags_of(job), compat.tpu_setup(estimator, mode)
    if setup and setup.cores and setup.batch_size:
        yield from tpu.check_batches({_BATCHES[mode]: setup.batch_size}, setup.cores, flags)
    evaluates = mode == EVALUATE or (flags.values or {}).get(flags.usual(DO_EVAL) or "")
    if setup and setup.cores and setup.evaluates_on_one_host and evaluates and mode != PREDICT:
        yield from tpu.check_evaluation(setup.cores, flags, after_training=mode == TRAIN)
    if mode == TRAIN and estimator.config.is_chief:
        yield from output_dir.check_writable(estimator.model_dir, 0, flags)
        if max_steps:
            yield from output_dir.check_steps_left(estimator.model_dir, max_steps, flags)
