"""Guarding the inputs of a graph, whoever built their pipeline."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from typing import Any, Callable, Sequence, TypeVar

from ...families.layouts import LENGTH
from ...findings import Finding, Policy, Report, guard_fault, unchecked
from ...findings.policy import guards_disabled
from ...jobs.model_config import check_length, config_bounds, config_name, load_config
from ...records.expectation import Expectation
from ...records.input_check import InputCheck
from .. import compat, script_flags
from ..compat import tf
from ..explain import explain_errors
from ..graph.pipeline import Stream, streams_in
from ..job_state import Ledger, attached_hook, current_ledger, policy_for

Dataset = TypeVar("Dataset")

_ESTIMATOR_ARGUMENTS = ("mode", "params", "config", "input_context")


@dataclasses.dataclass(frozen=True)
class Extras:
    """What a caller may know of an input beyond its files and reader."""

    bert_config: object = None
    manifest: str | None = None
    can_skip_damage: bool = False


def check_input(
    ledger: Ledger, patterns: Sequence[str], reader: Expectation, policy: Policy, extras: Extras
) -> tuple[InputCheck | None, Report]:
    """Checks an input once in a graph, however many hosts build its pipeline."""
    key = (tuple(patterns), repr(reader), repr(extras), repr(policy))
    if key in ledger.inputs and compat.estimator_call():
        return ledger.inputs[key], Report()
    try:
        config, findings = load_config(extras.bert_config)
        check = InputCheck(
            patterns,
            dataclasses.replace(reader, tensorflow_1=compat.is_tensorflow_1()),
            policy,
            bounds=config_bounds(config, config_name(extras.bert_config)) if config else {},
            manifest=extras.manifest,
            reuse=True,
            can_skip_damage=extras.can_skip_damage,
        )
        check.read_in_time()
        findings += check_length(reader.sizes.get(LENGTH), check.bounds)
        report = check.report(reading_on=script_flags.launched or attached_hook() is not None)
    except Exception as error:
        return None, Report.of([guard_fault("the records", error)], policy)
    report += Report.of(findings, policy)
    if report.ok:
        ledger.inputs[key] = check
        ledger.tell(str(report.coverage))
    return check, report


def check_streams(ledger: Ledger, streams: Sequence[Stream], policy: Policy) -> Report:
    """Checks the readers of a graph that no builder or earlier call has checked."""
    report = Report()
    built = [set(check.paths) for check in ledger.inputs.values() if check.reader.flags is None]
    for stream in streams:
        if stream.files is None:
            why = "the pipeline computes its file names"
            help = "pass the names as constants, or call guarded_bert.check_records on them"
            report += Report.of([unchecked("an input", why, help=help)], policy)
        elif not any(stream.files and set(stream.files) <= paths for paths in built):
            dead_patterns = script_flags.check_patterns(stream.files)
            report += Report.of(dead_patterns, policy)
            if stream.files or not dead_patterns:
                report += _check_stream(ledger, stream, policy)
    return report


def _check_stream(ledger: Ledger, stream: Stream, policy: Policy) -> Report:
    reader = Expectation(
        compression=stream.compression,
        least_records=stream.least_records,
        parses=stream.spec is not None,
        casts_to_int32=stream.casts_to_int32,
        may_skip=stream.may_skip,
        flags=script_flags.script_flags(),
    ).with_spec(stream.spec or ())
    findings: list[Finding] = []
    if stream.spec is None and stream.files:
        why = "the pipeline does not show how it parses the records"
        findings.append(unchecked("the features", why, stream.files[0]))
    _, report = check_input(ledger, stream.files or (), reader, policy, Extras())
    return report + Report.of(findings, policy)


def check_pipeline(ledger: Ledger, dataset: Any, policy: Policy, *, expect_records: bool) -> Report:
    """Checks one dataset, or with None, every iterator of the default graph."""
    try:
        graph = (
            (tf.get_default_graph().as_graph_def(), None)
            if dataset is None
            else compat.dataset_graph(dataset)
        )
        streams = streams_in(*graph)
        if expect_records and not streams:
            why = "no TFRecordDataset was found in the pipeline"
            return Report.of([unchecked("the input", why)], policy)
        if not expect_records:  # Those that were guarded by name keep the policy they were given.
            streams = [stream for stream in streams if stream not in ledger.streams]
        report = check_streams(ledger, streams, policy)
        ledger.streams.update(streams if report.ok else ())
        return report
    except Exception as error:
        return Report.of([guard_fault("the input pipeline", error)], policy)


def guard_dataset(dataset: Dataset, *, policy: Policy | None = None) -> Dataset:
    """Checks the files of a tf.data.Dataset against its own parse spec, and returns it as it is."""
    if not compat.is_dataset(dataset):
        raise TypeError(f"guard_dataset takes a tf.data.Dataset, not {type(dataset).__name__}")
    _guard(dataset, policy)
    return dataset


def _guard(dataset: Any, policy: Policy | None) -> None:
    if not guards_disabled():
        ledger = current_ledger()
        ledger.announce(
            check_pipeline(ledger, dataset, policy_for(policy, ledger), expect_records=True)
        )


def guard_input_fn(
    input_fn: Callable[..., Any], *, policy: Policy | None = None
) -> Callable[..., Any]:
    """Wraps any input_fn. The files, compression and parse spec are read from its graph."""

    @functools.wraps(input_fn, updated=())
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with explain_errors(policy=policy):
            result = input_fn(*args, **kwargs)
        _guard(result if compat.is_dataset(result) else None, policy)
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
