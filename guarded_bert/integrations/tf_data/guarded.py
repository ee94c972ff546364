"""`guard_dataset` and `guard_input_fn`, for pipelines that someone else has built."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, TypeVar

from ...findings import Policy, Report, unchecked
from ...findings.policy import guards_disabled
from ...runtime.events import Input, Loop
from ..compat import datasets, stack, tf
from ..graph.nodes import Scope
from ..graph.pipeline import pipelines_in
from ..guard import turn_on
from ..sessions.graph_states import announce, cover_graph, global_batch
from .inputs import input_from, pipeline_of

Dataset = TypeVar("Dataset")

_ESTIMATOR_ARGUMENTS = ("mode", "params", "config", "input_context")


def _check(dataset: Any, given: Policy | None) -> None:
    """Without a dataset, the pipelines of every iterator in the default graph."""
    if guards_disabled():
        return
    guard = turn_on()
    with guard.monitor.reporter.checking("the input pipeline", given):
        (graph, policy), call = cover_graph(guard, given), stack.estimator_call()
        if dataset is None:
            pipelines = pipelines_in(Scope.of(tf.get_default_graph().as_graph_def()).walk())
        else:
            pipelines, guard.covered[dataset] = [pipeline_of(dataset)], given
        blank = Input(policy, call and call.mode, global_batch=global_batch())
        inputs = [input_from(blank, [pipeline]) for pipeline in pipelines if pipeline.streams]
        why = "no TFRecordDataset was found in the pipeline"
        report = Report.of([] if inputs else [unchecked("the input's files", why)], policy)
        for input in inputs:
            report += guard.monitor.inputs.check_files(input)
        graph.inputs += inputs if report.ok else []
        guard.monitor.latest = Loop(policy, inputs=inputs)
        announce(guard, graph, report)


def guard_dataset(dataset: Dataset, *, policy: Policy | None = None) -> Dataset:
    """Checks the files of a tf.data.Dataset against its own parse spec, and returns it as it is."""
    if not datasets.is_dataset(dataset):
        raise TypeError(f"guard_dataset takes a tf.data.Dataset, not {type(dataset).__name__}")
    _check(dataset, policy)
    return dataset


def guard_input_fn(
    input_fn: Callable[..., Any], *, policy: Policy | None = None
) -> Callable[..., Any]:
    """Wraps any input_fn. The files, compression and parse spec are read from its graph."""

    @functools.wraps(input_fn, updated=())
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with turn_on().explaining(Loop(policy or Policy())):
            result = input_fn(*args, **kwargs)
        _check(result if datasets.is_dataset(result) else None, policy)
        return result

    # Estimator passes only the arguments that it finds by name.
    bound = getattr(input_fn, "keywords", {})
    names = [
        n
        for n in inspect.signature(input_fn).parameters
        if n in _ESTIMATOR_ARGUMENTS and n not in bound
    ]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(guarded)["__signature__"] = inspect.Signature([inspect.Parameter(n, kind) for n in names])
    turn_on()
    return guarded
