"""From the readers of a pipeline to the checks of their files."""

from __future__ import annotations

import dataclasses
import re
from typing import Iterable, Mapping, Sequence

from ...findings import ERROR, Coverage, Finding, Policy, Report, unchecked
from ...findings.internal_errors import catch_internal_errors
from ...findings.text import listing
from ...records.expectation import EVALUATE, Expectation
from ...records.input_check import InputCheck
from ...records.rules.contents import without_repeats
from ...records.rules.values import Bound
from .. import compat
from ..graph.bounds import tighter
from ..graph.nodes import Column
from ..graph.pipeline import Pipeline, Stream
from ..job_state import Facts
from ..script_flags import flags_of
from ..script_settings import check_patterns
from .meaning import compare_with_training, vocabulary_of


def read_input(facts: Facts, key: object, check: InputCheck) -> Report:
    """Reads what the job has time for, and keeps the check for the rest of the job."""
    check.vocabulary = vocabulary_of(facts.job)
    if facts.job.thorough:
        check.read_all()
    else:
        check.read_in_time()
    report = report_of(facts, check)
    if report.ok:
        facts.inputs[key] = check
        facts.job.tell(str(report.coverage))
        report += compare_with_training(facts.job, check)
    return report


def report_of(facts: Facts, check: InputCheck) -> Report:
    report = check.report(reading_on=facts.will_be_watched)
    facts.job.coverage[tuple(check.paths)] = report.coverage
    return without_repeats(report, (f for f in facts.job.findings if f.severity != ERROR))


def least_records(batch: int) -> int:
    """What one pass needs for one step. A TPU takes a batch for each of its cores."""
    call = compat.estimator_call()
    setup = compat.tpu_setup(call.estimator, call.mode) if call and call.mode == EVALUATE else None
    return max(batch, (setup and setup.batch_size) or 0)


def check_pipelines(
    facts: Facts,
    pipelines: Iterable[Pipeline],
    policy: Policy,
    bounds: Mapping[Column, Bound] = {},
    *,
    mode: str | None = None,
    afresh: bool = False,
) -> Report:
    """A reader that was checked before keeps its check and its policy, unless `afresh`."""
    reports = []
    for stream in dict.fromkeys(stream for each in pipelines for stream in each.streams):
        if afresh:
            facts.inputs.pop(stream, None)
        own = {c.feature: b for c, b in bounds.items() if c.feature and c.files == stream.files}
        with catch_internal_errors(
            "the records", lambda fault: reports.append(Report.of([fault], policy))
        ):
            reports.append(_check_stream(facts, stream, policy, own, mode))
        if not reports[-1].ok:  # In a notebook, the files may be mended before the next try.
            facts.inputs.pop(stream, None)
    findings = _merged([finding for report in reports for finding in report.findings])
    return Report() + Report(findings, sum((report.coverage for report in reports), Coverage()))


def _check_stream(
    facts: Facts, stream: Stream, policy: Policy, bounds: Mapping[str, Bound], mode: str | None
) -> Report:
    if stream.files is None:
        why = "the pipeline computes its file names"
        help = "pass the names as constants, or call guarded_bert.check_records on them"
        return Report.of([unchecked("an input", why, help=help)], policy)
    known = facts.inputs.get(stream) or _built(facts, stream)
    if known:
        known.bounds.update({n: tighter(b, known.bounds.get(n)) for n, b in bounds.items()})
        return report_of(facts, known)
    findings = check_patterns(facts.job, stream.files)
    if findings and not stream.files:
        return Report.of(findings, policy)
    if stream.spec is None and stream.files and stream.feeds_steps:
        why = "the pipeline does not show how it parses the records"
        findings.append(unchecked("the features", why, stream.files[0]))
    call = compat.estimator_call()
    reader = Expectation(
        mode=mode or (call.mode if call else None),
        shuffle_buffer=stream.shuffle_buffer,
        blended=stream.blended or (stream.one_pass and _follows_a_sibling(facts, stream.files)),
        compression=stream.compression,
        least_records=least_records(stream.least_records)
        if stream.one_pass
        else stream.least_records,
        parses=stream.spec is not None,
        casts_to_int32=stream.casts_to_int32,
        gap=stream.gap,
        tensorflow_1=compat.is_tensorflow_1(),
        flags=flags_of(facts.job),
    ).with_spec(stream.spec or ())
    check = InputCheck(stream.files, reader, policy, bounds=bounds, reuse=True)
    return read_input(facts, stream, check) + Report.of(findings, policy)


def _follows_a_sibling(facts: Facts, paths: Sequence[str]) -> bool:
    """Whether a loop is going through numbered shards, and an earlier one had records."""
    earlier = {
        path
        for check in facts.inputs.values()
        for path, file in check.file_set.files.items()
        if file.known.records
    }
    return _unnumbered(paths) <= _unnumbered(earlier.difference(paths))


def _unnumbered(paths: Iterable[str]) -> set[str]:
    return {re.sub(r"\d+", "0", path) for path in paths}


def _built(facts: Facts, stream: Stream) -> InputCheck | None:
    """The check that one of our builders has made of these files."""
    built = (check for key, check in facts.inputs.items() if not isinstance(key, Stream))
    return next((c for c in built if stream.files and set(stream.files) <= set(c.paths)), None)


def _merged(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """One setting that is wrong for several readers is one cause."""
    causes: dict[object, list[Finding]] = {}
    for finding in findings:
        sizes = repr((finding.expected, finding.found))
        words = (finding.message, finding.help)
        is_a_setting = finding.throughout and finding.expected is not None
        key = (finding.rule, finding.severity, sizes if is_a_setting else words)
        if finding not in causes.setdefault(key, []):
            causes[key].append(finding)
    return tuple(
        dataclasses.replace(first, count=first.count + sum(other.count for other in others)).noting(
            f"the same holds for {listing(paths, 3)}" if paths else ""
        )
        for first, *others in causes.values()
        for paths in [sorted({other.path for other in others if other.path} - {first.path})]
    )
