"""From the readers of a pipeline to the checks of their files."""

from __future__ import annotations

import dataclasses
import os
from typing import Callable, Sequence

from ..findings import ERROR, Coverage, Finding, Report, unchecked
from ..findings.internal_errors import catch_internal_errors
from ..findings.text import listing
from ..records.expectation import Expectation
from ..records.input_check import InputCheck
from ..records.rules.contents import without_repeats
from ..storage import files, open_files
from .events import GraphState, Input, Stream
from .input_rules import doubt_about_file
from .reporter import Reporter
from .script import Script

_REMEMBERED = 8  # Checks, so that a short call on the same files costs next to nothing.
_UNFINISHED = ("truncated-record", "not-a-tfrecord", "no-records")


class RecordChecks:
    def __init__(self, reporter: Reporter, script: Script) -> None:
        self._reporter, self._script = reporter, script
        self.reads_everything = False  # Before the first step, whatever the scan budget.
        self.is_tensorflow_1 = False
        self._recent: dict[object, tuple[InputCheck, Report]] = {}

    def read(self, check: InputCheck) -> None:
        """As much as the job has time for."""
        check.vocabulary = self._script.vocabulary()
        (check.read_all if self.reads_everything else check.read_in_time)()

    def check(
        self,
        input: Input,
        graph: GraphState | None = None,
        prepare: Callable[[Stream, InputCheck], object] = lambda *_: None,
    ) -> Report:
        """Fills in `input.checks`. `prepare` may tell a check more before it is judged."""
        reports: list[Report] = []
        for stream in dict.fromkeys(input.streams):
            with catch_internal_errors(
                "the records", lambda fault: reports.append(Report.of([fault], input.policy))
            ):
                reports.append(self._check_stream(input, stream, graph, prepare))
        findings = _merged([input.noted(f) for report in reports for f in report.findings])
        return Report() + Report(findings, sum((each.coverage for each in reports), Coverage()))

    def weighed(self, input: Input, stream: Stream, check: InputCheck, report: Report) -> Report:
        """The report, with a warning for each fault that this job may not meet."""
        self._reporter.coverage[tuple(check.paths)] = report.coverage
        findings = []
        for finding in report.findings:
            doubt = None
            if finding.severity == ERROR:
                doubt = doubt_about_file(finding, input, stream, check.judged_files())
                may_grow = finding.rule in _UNFINISHED and not (doubt or stream.repeats)
                if may_grow and open_files.is_being_written(finding.path or ""):
                    doubt = "the file is still being written"
            findings.append(finding.softened(doubt) if doubt else finding)
        weighed = Report() + Report(tuple(findings), report.coverage)
        return without_repeats(weighed, self._reporter.findings)

    def _check_stream(
        self,
        input: Input,
        stream: Stream,
        graph: GraphState | None,
        prepare: Callable[[Stream, InputCheck], object],
    ) -> Report:
        if stream.files is None:
            why = "the pipeline computes its file names"
            help = "pass the names as constants, or call guarded_bert.check_records on them"
            return Report.of([unchecked("an input's files", why, help=help)], input.policy)
        key = (stream, os.getcwd(), input.mode, input.global_batch, repr(input.policy))
        check, report = self._recent.pop(key, (None, None))
        earlier = input.checks.get(stream) or _checked_earlier(graph, stream)
        if earlier and earlier is not check:
            check, report = earlier, None
        elif check and not earlier and any(map(files.has_scheme, check.paths)):
            check = None  # A new check looks remote files up in parallel, and reads none twice.
        if check is None or not is_unchanged(check):
            check = report = None
        findings = [] if check else self._script.check_patterns(stream.files)
        if findings and not stream.files:
            return Report.of(findings, input.policy)
        if check is None:
            check = InputCheck(stream.files, self._reader(input, stream), input.policy, reuse=True)
            self.read(check)
            if stream.spec is None and stream.files and stream.least_records:
                why = "the pipeline does not show how it parses the records"
                findings.append(unchecked("the features", why, stream.files[0]))
        roles = len(check.bounds)
        prepare(stream, check)
        if report is None or len(check.bounds) > roles or not report.coverage.complete:
            report = check.report(reading_on=True)
        weighed = self.weighed(input, stream, check, report)
        input.checks[stream] = check
        if weighed.ok:
            self._reporter.tell(str(report.coverage))
            self._recent[key] = (check, report)
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
        return weighed + Report.of(findings, input.policy)

    def _reader(self, input: Input, stream: Stream) -> Expectation:
        least = stream.least_records
        return Expectation(
            mode=input.mode,
            shuffle_buffer=stream.shuffle_buffer,
            blended=stream.blended,
            compression=stream.compression,
            least_records=max(least, input.global_batch) if stream.one_pass else least,
            parses=stream.spec is not None,
            casts_to_int32=stream.casts_to_int32,
            gap=stream.gap,
            tensorflow_1=self.is_tensorflow_1,
            flags=self._script.flags(input.mode),
        ).with_spec(stream.spec or ())


def is_unchanged(check: InputCheck) -> bool:
    """As far as local files go."""
    known = (
        (path, file) for path, file in check.file_set.files.items() if not files.has_scheme(path)
    )
    try:
        return all(files.status(path).version == file.version for path, file in known)
    except OSError:
        return False


def _checked_earlier(graph: GraphState | None, stream: Stream) -> InputCheck | None:
    """By one of our builders, or by `guard_dataset` with a policy of its own."""
    if graph is None or not stream.files:
        return None
    built = (c for c in graph.built.values() if set(stream.files) <= set(c.paths))
    guarded = (each.checks[stream] for each in graph.inputs if stream in each.checks)
    return next(built, None) or next(guarded, None)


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
