"""From the readers of a pipeline to the checks of their files."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from typing import Callable, Iterator, Sequence

from ..findings import ERROR, Coverage, Finding, Report, attempt, unchecked
from ..findings.internal_errors import catch_internal_errors
from ..findings.text import listing
from ..records.expectation import PREDICT, TRAIN, Expectation
from ..records.input_check import InputCheck
from ..records.rules.contents import without_repeats
from ..storage import files, open_files
from . import data_quality
from .events import GraphState, Input, Stream
from .input_rules import doubt_about_file
from .reporter import Reporter
from .script import Script

_REMEMBERED = 8  # Checks, so that a short call on the same files costs next to nothing.
_UNFINISHED = ("truncated-record", "not-a-tfrecord", "no-records")


Prepare = Callable[[Stream, InputCheck], object]


class RecordChecks:
    """The process's checks of record files. It remembers what it has read for later jobs."""

    def __init__(self, reporter: Reporter, script: Script) -> None:
        self._reporter, self._script = reporter, script
        self.reads_everything = False  # Before the first step, whatever the scan budget.
        self._recent: dict[object, tuple[InputCheck, Report]] = {}
        self._training: InputCheck | None = None  # The latest training files.
        self._compared: set[object] = set()
        self._scanners: dict[InputCheck, object] = {}

    def read(self, check: InputCheck) -> None:
        """Reads as much of a check's files as the job has time for."""
        check.vocabulary = self._script.vocabulary()
        if self.reads_everything:
            check.read_all()
        else:
            check.read_in_time()

    def check(
        self,
        input: Input,
        graph: GraphState | None = None,
        model: object = None,
        prepare: Prepare | None = None,
    ) -> Report:
        """Checks the files of each of an input's readers, and fills in `input.checks`.

        Args:
            graph: the input's graph, in which a guarded call may have checked the files already.
            model: as in `Job.model`.
            prepare: may tell a check more about its features, before it is judged.
        """
        reports: list[Report] = []
        for stream in dict.fromkeys(input.streams):
            with catch_internal_errors(
                "the records", lambda fault: reports.append(Report.of([fault], input.policy))
            ):
                reports.append(self._check_stream(input, stream, graph, model, prepare))
        findings = _merged([input.noted(f) for report in reports for f in report.findings])
        return Report() + Report(findings, sum((each.coverage for each in reports), Coverage()))

    def check_overlap(self, input: Input) -> Report:
        """Compares an evaluation's rows with the latest training rows, within the scan budget."""
        findings: list[Finding] = []
        for check in input.checks.values():
            findings += attempt("the overlap", functools.partial(self._overlap, input, check))
        return Report.of(findings, input.policy)

    def weighed(
        self, input: Input, stream: Stream, check: InputCheck, report: Report, model: object = None
    ) -> Report:
        """Returns the report, with a warning for each fault that this job may not meet."""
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
        return without_repeats(weighed, self._reporter.logged(model))

    @contextlib.contextmanager
    def scanning(self, check: InputCheck) -> Iterator[bool]:
        """Yields whether this thread may scan the files, which two jobs must not do at once."""
        ticket = object()
        is_ours = self._scanners.setdefault(check, ticket) is ticket
        try:
            yield is_ours
        finally:
            if is_ours:
                del self._scanners[check]

    def _check_stream(
        self,
        input: Input,
        stream: Stream,
        graph: GraphState | None,
        model: object,
        prepare: Prepare | None,
    ) -> Report:
        if stream.files is None:
            why = "the pipeline computes its file names"
            help = "pass the names as constants, or call guarded_bert.check_records on them"
            return Report.of([unchecked("an input's files", why, help=help)], input.policy)
        key = (stream, os.getcwd(), input.mode, input.global_batch, repr(input.policy))
        check, report = self._reusable(key, input.checks.get(stream) or _in_graph(graph, stream))
        findings = [] if check else self._script.check_patterns(stream.files)
        if findings and not stream.files:
            return Report.of(findings, input.policy)
        if check is None:
            check = InputCheck(stream.files, self._reader(input, stream), input.policy, reuse=True)
            self.read(check)
            if stream.spec is None and stream.files and stream.least_records:
                why = "the pipeline does not show how it parses the records"
                findings.append(unchecked("the features", why, stream.files[0]))
        known_bounds = len(check.bounds)
        if prepare:
            prepare(stream, check)
        if report is None or len(check.bounds) > known_bounds or not report.coverage.complete:
            report = check.report(reading_on=True)
        weighed = self.weighed(input, stream, check, report, model)
        input.checks[stream] = check
        if weighed.ok:
            self._reporter.tell(str(report.coverage))
            self._recent[key] = (check, report)
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
        return weighed + Report.of(findings, input.policy)

    def _reusable(
        self, key: object, own: InputCheck | None
    ) -> tuple[InputCheck | None, Report | None]:
        """Returns an earlier check of unchanged files, with its report if that still holds.

        `own` is one that was made for this very input, and so is preferred.
        """
        check, report = self._recent.pop(key, (None, None))
        if own and own is not check:
            check, report = own, None
        elif check and not own and any(map(files.has_scheme, check.paths)):
            check = None  # A new check looks remote files up in parallel, and reads none twice.
        return (check, report) if check and is_unchanged(check) else (None, None)

    def _overlap(self, input: Input, check: InputCheck) -> list[Finding]:
        if check.texts.roles.is_pretraining or not check.texts.items or input.mode == PREDICT:
            return []
        if input.mode == TRAIN:
            self._training = check
        training = self._training
        if training is None or training is check:
            return []
        pair = (tuple(training.paths), tuple(check.paths))
        if pair in self._compared:
            return []
        self._compared.add(pair)
        seconds = float("inf") if self.reads_everything else check.policy.scan_seconds
        return data_quality.check_file_overlap(training, check, seconds)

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
            tensorflow_1=self._script.is_tensorflow_1,
            flags=self._script.flags(input.mode),
        ).with_spec(stream.spec or ())


def is_unchanged(check: InputCheck) -> bool:
    """Whether no local file of the check has changed since it was read."""
    known = (
        (path, file) for path, file in check.file_set.files.items() if not files.has_scheme(path)
    )
    try:
        return all(files.status(path).version == file.version for path, file in known)
    except OSError:
        return False


def _in_graph(graph: GraphState | None, stream: Stream) -> InputCheck | None:
    """Returns the check that one of our builders, or `guard_dataset`, made of these files."""
    if graph is None or not stream.files:
        return None
    built = (c for c in graph.built.values() if set(stream.files) <= set(c.paths))
    guarded = (each.checks[stream] for each in graph.inputs if stream in each.checks)
    return next(built, None) or next(guarded, None)


def _merged(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Returns one finding for each cause. One wrong setting may show in several readers."""
    causes: dict[object, list[Finding]] = {}
    for finding in findings:
        sizes = repr((finding.expected, finding.found))
        words = (finding.message, finding.help)
        is_a_setting = finding.throughout and finding.expected is not None
        key = (finding.rule, finding.severity, sizes if is_a_setting else words)
        if finding not in causes.setdefault(key, []):
            causes[key].append(finding)
    return tuple(_as_one(alike) for alike in causes.values())


def _as_one(alike: Sequence[Finding]) -> Finding:
    first = dataclasses.replace(alike[0], count=sum(finding.count for finding in alike))
    others = sorted({finding.path for finding in alike if finding.path} - {first.path})
    return first.noting(f"the same holds for {listing(others, 3)}") if others else first
