"""Every rule on what intact records hold, with each consequence tied to its cause."""

from __future__ import annotations

import itertools
from typing import Iterable, Iterator, Mapping, Sequence

from ...families.config import POSITIONS
from ...findings import Finding, Policy, Report, attempt, unchecked
from ...findings.text import quote
from ..expectation import Expectation
from ..scan.record_file import RecordFile
from ..scan.sample import Row
from ..texts import Texts, Vocabulary
from . import features
from .features import Summaries
from .labels import check_labels
from .lengths import check_lengths
from .row_lengths import check_row_lengths
from .row_structure import check_rows
from .tokenization import check_tokenization
from .values import Bound, check_values

_OF_A_SETTING = (
    *("casing-mismatch", "feature-length", "mostly-padding", "mostly-truncated"),
    *("mostly-unknown-tokens", "vocab-mismatch"),
)


def check_contents(
    summaries: Summaries,
    reader: Expectation,
    rows: Sequence[Row],
    bounds: Mapping[str, Bound],
) -> Iterator[Finding]:
    """`reader` has had what it left open filled in from the records."""
    if reader.wanted is None:
        yield from features.check_agreement(summaries)
        if reader.sizes and summaries:
            what = " and ".join(reader.sizes)
            path = min(summaries)
            help = f"compare with the lengths that `guarded-bert inspect {quote(path)}` shows"
            yield unchecked(what, "the records are of no known layout", path, help)
        return
    missing, foreign = features.check_presence(summaries, reader)
    yield from missing
    longest = bounds.get(POSITIONS)
    for finding in itertools.chain(
        features.check_types(summaries, reader),
        check_lengths(summaries, reader, rows, longest and longest.value),
        check_rows([row for row in rows if row.path not in foreign], reader),
        check_values(summaries, reader, bounds),
    ):
        # All else is wrong with a file of another task, but it is one cause.
        yield finding.following("missing-feature") if finding.path in foreign else finding


def check_data_quality(
    files: Sequence[RecordFile],
    reader: Expectation,
    texts: Texts,
    vocabulary: Vocabulary,
    policy: Policy,
) -> list[Finding]:
    """The rules on data that parses and is still wrong. None of them can show that a job fails."""
    label = texts.roles.label
    findings = attempt("the labels", lambda: check_labels(files, texts.rows, label, reader))
    if texts.items:
        causes = attempt("the text", lambda: check_tokenization(texts, vocabulary, reader.flags))
        findings += policy.apply(causes)[:1]
        findings += attempt(
            "the lengths of the rows", lambda: check_row_lengths(texts, reader.flags)
        )
    return [finding.following("missing-feature", "row-layout") for finding in findings]


def without_repeats(report: Report, told: Iterable[Finding]) -> Report:
    """One setting that is wrong for the training and the evaluation input is one cause."""
    causes = {_cause(finding) for finding in told if finding.rule in _OF_A_SETTING}
    return Report(tuple(f for f in report.findings if _cause(f) not in causes), report.coverage)


def _cause(finding: Finding) -> object:
    return finding.rule, finding.severity, finding.name, str(finding.expected)


def check_shapes(summaries: Summaries, reader: Expectation) -> list[Finding]:
    """The rules that the head of each file is enough for."""
    return [*features.check_presence(summaries, reader)[0], *check_lengths(summaries, reader, ())]
