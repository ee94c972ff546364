"""`guard_dataset` and `guard_input_fn`, for pipelines that someone else has built."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, TypeVar

from ...findings import Policy, Report, unchecked
from ...findings.policy import guards_disabled
from .. import compat
from ..compat import tf
from ..explain import explain_errors
from ..graph.pipeline import Pipeline, pipelines_in
from ..job_state import current_facts
from .streams import check_pipelines

Dataset = TypeVar("Dataset")

_ESTIMATOR_ARGUMENTS = ("mode", "params", "config", "input_context")


def pipelines_of(dataset: Any) -> list[Pipeline]:
    """One dataset's pipeline or, with None, those of every iterator in the default graph."""
    if dataset is None:
        return pipelines_in(tf.get_default_graph().as_graph_def())
    return pipelines_in(*compat.dataset_graph(dataset))


def check_dataset(dataset: Any, policy: Policy | None, *, expect_records: bool = True) -> None:
    if guards_disabled():
        return
    facts = current_facts()
    policy = facts.policy_for(policy)
    with facts.job.shield("the input pipeline", policy):
        pipelines = pipelines_of(dataset)
        if expect_records and not any(pipeline.streams for pipeline in pipelines):
            why = "no TFRecordDataset was found in the pipeline"
            facts.job.announce(Report.of([unchecked("the input", why)], policy))
        facts.job.announce(check_pipelines(facts, pipelines, policy, afresh=expect_records))


def guard_dataset(dataset: Dataset, *, policy: Policy | None = None) -> Dataset:
    """Checks the files of a tf.data.Dataset against its own parse spec, and returns it as it is."""
    if not compat.is_dataset(dataset):
        raise TypeError(f"guard_dataset takes a tf.data.Dataset, not {type(dataset).__name__}")
    check_dataset(dataset, policy)
    return dataset


def guard_input_fn(
    input_fn: Callable[..., Any], *, policy: Policy | None = None
) -> Callable[..., Any]:
    """Wraps any input_fn. The files, compression and parse spec are read from its graph."""

    @functools.wraps(input_fn, updated=())
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with explain_errors(policy=policy):
            result = input_fn(*args, **kwargs)
        check_dataset(result if compat.is_dataset(result) else None, policy)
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
    return guarded
