"""Estimator: the checks that come before any graph, and the errors from building one."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Iterator

from ...families.flags import DO_EVAL, EVAL_BATCH, PREDICT_BATCH, TRAIN_BATCH
from ...findings import Finding, attempt
from ...jobs import output_dir, tpu
from ...records.expectation import EVALUATE, PREDICT, TRAIN
from ...runtime.events import Loop
from ...runtime.script import Script
from ..compat import sessions
from ..guard import Guard
from ..patching import Call, Patch
from .graph_states import hook_policies

METHODS = (TRAIN, EVALUATE, PREDICT)
_BATCHES = {TRAIN: TRAIN_BATCH, EVALUATE: EVAL_BATCH, PREDICT: PREDICT_BATCH}


def patches(module: str) -> list[Patch]:
    cls = "TPUEstimator" if module.endswith("tpu_estimator") else "Estimator"
    return [Patch(module, f"{cls}.{mode}", functools.partial(_run, mode)) for mode in METHODS]


def is_estimator(target: object) -> bool:
    return all(hasattr(type(target), name) for name in (*METHODS, "model_dir"))


def _run(mode: str, guard: Guard, call: Call, estimator: Any, *_: Any, **__: Any) -> Any:
    arguments, monitor = call.bound().arguments, guard.monitor
    given = hook_policies(arguments.get("hooks"))
    policy = next(filter(None, given), guard.policy_of(estimator))
    if not (policy or given):
        return call()

    def begin() -> None:
        monitor.latest = Loop(policy or guard.policy, mode)  # No earlier call's files are to blame.
        check = functools.partial(_before_graph, monitor.script, estimator, mode, arguments)
        monitor.reporter.judge(attempt("the estimator", check), policy)

    def generate() -> Iterator[Any]:
        # Between two results the script's own code runs, which is no part of this call.
        begin()
        with guard.explaining():
            results = iter(call())
            first = list(itertools.islice(results, 1))
        yield from first
        yield from results

    if mode == PREDICT:
        return generate()
    begin()
    with guard.explaining():
        return call()


def _before_graph(
    script: Script, estimator: Any, mode: str, arguments: dict[str, Any]
) -> Iterator[Finding]:
    yield from script.check_settings()
    flags, setup = script.flags(), sessions.tpu_setup(estimator, mode)
    if setup and setup.cores and setup.batch_size:
        yield from tpu.check_batches({_BATCHES[mode]: setup.batch_size}, setup.cores, flags)
    evaluates = mode == EVALUATE or script.value(DO_EVAL)
    if setup and setup.cores and setup.evaluates_on_one_host and evaluates and mode != PREDICT:
        yield from tpu.check_evaluation(setup.cores, flags, after_training=mode == TRAIN)
    if mode == TRAIN and estimator.config.is_chief:
        yield from output_dir.check_writable(estimator.model_dir, 0, flags)
        if arguments.get("max_steps"):
            yield from output_dir.check_steps_left(
                estimator.model_dir, arguments["max_steps"], flags
            )
