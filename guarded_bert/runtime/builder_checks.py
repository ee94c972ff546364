"""The check of the files of one of our own input functions, when its graph is built."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, NamedTuple, Sequence

from ..families.flags import SIZES
from ..families.layouts import LENGTH
from ..findings import Flags, Policy, Report
from ..jobs.model_config import check_length, config_bounds, config_name, load_config
from ..records.expectation import Expectation
from ..records.input_check import InputCheck
from .events import GraphState, Input, Loop, Stream
from .record_checks import is_unchanged

if TYPE_CHECKING:
    from .monitor import RunMonitor


class BuilderInput(NamedTuple):
    patterns: Sequence[str]
    reader: Expectation
    policy: Policy | None
    bert_config: object
    manifest: str | None


def check_builder(
    monitor: RunMonitor, graph: GraphState, request: BuilderInput
) -> tuple[InputCheck, Report]:
    key, records, policy = repr(request), monitor.inputs.records, request.policy or Policy()
    if key in graph.built and is_unchanged(graph.built[key]):
        return graph.built[key], Report()  # Each host of a TPU builds the pipeline anew.
    flags = monitor.script.flags(request.reader.mode)
    is_named = flags.values and (monitor.script.is_watched or flags.usual(SIZES[LENGTH]))
    flags = flags if is_named else Flags()  # The builders' arguments have the usual names.
    config, findings = load_config(request.bert_config)
    check = InputCheck(
        request.patterns,
        dataclasses.replace(request.reader, tensorflow_1=records.is_tensorflow_1, flags=flags),
        policy,
        bounds=config_bounds(config, config_name(request.bert_config)) if config else {},
        manifest=os.fspath(request.manifest) if request.manifest else None,
        reuse=True,
        can_skip_damage=True,
    )
    findings += check_length(request.reader.sizes.get(LENGTH), check.bounds, flags)
    records.read(check)
    input, stream = Input(policy), Stream(tuple(check.paths), None, repeats=True)
    report = records.weighed(input, stream, check, check.report(reading_on=True))
    report += Report.of(findings, policy)
    if report.ok:
        monitor.reporter.tell(str(report.coverage))
        input.checks[stream] = check
        monitor.latest = Loop(policy, inputs=[input])
        graph.built[key], graph.config = check, config or graph.config
    return check, report
