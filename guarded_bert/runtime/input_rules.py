"""Whether a fault in an input is an error: that depends on how the job reads it."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ..findings import ERROR, WARNING, Finding
from ..findings.text import plural
from ..records.expectation import PREDICT, UNREAD
from ..records.scan.record_file import RecordFile
from .events import Input, Stream

_FILTER = "filter()"


def reach(input: Input, stream: Stream) -> int | None:
    """The most records that the job reads, if that is known."""
    skips = stream.gap and stream.gap.kind != UNREAD
    if input.steps is None or stream.batch_size is None or skips:
        return None
    return input.steps * stream.batch_size + stream.read_ahead


def doubt_about_value(input: Input, stream: Stream | None, dry_run: bool) -> str | None:
    """Why a bad value may never come to the step. A dry run has no later moment to see."""
    if dry_run:
        return None
    if input.via_python:
        return "the script may skip that batch; if it reaches the step, the job is stopped"
    if stream and stream.gap and stream.gap.step != _FILTER:  # A filter has been evaluated.
        return f"the pipeline has {stream.gap.step}, so it may skip these records"
    return None


def doubt_about_file(
    finding: Finding, input: Input, stream: Stream, files: Sequence[RecordFile]
) -> str | None:
    """Why the job may finish in spite of an error in its files."""
    if finding.rule == "no-records":
        if stream.repeats or not (input.in_own_loop or input.mode == PREDICT):
            return None
        return "the script may expect an input with no batch"
    limit = reach(input, stream)
    if limit is None or finding.throughout or finding.record is None or finding.count > 1:
        return None
    paths = [file.path for file in files]
    earlier = (
        files[: paths.index(finding.path)] if stream.in_order and finding.path in paths else ()
    )
    if finding.record + sum(file.summary.records for file in earlier) < limit:
        return None
    return f"the job ends within the first {plural(limit, 'record')}, so it does not get there"


class InputEnd(NamedTuple):
    """An input has ended, and the framework takes that for normal."""

    taken: int | None  # Steps of this pass. None for a TPU's infeed, which is ahead of them.
    asked: int | None = None
    lost: int = 0  # Steps that the job will not take, in this pass and in later ones.
    is_upper_limit: bool = False  # Whether the framework lets `asked` be one.
    tolerance: int = 0  # What a count that was rounded up may lose.
    epoch: int | None = None


def check_input_end(
    end: InputEnd, name: str, mode: str | None, damage: Sequence[Finding]
) -> Finding | None:
    """`damage` is what is wrong with the input's files now."""
    help = "call repeat() on the dataset, or ask for no more steps than it has batches"
    if end.taken is None:
        message, severity = "the TPU's input ended while it was waiting for more batches", ERROR
    elif not end.taken and not end.epoch:
        message, severity = f"{name} ended before its first batch", ERROR
        severity = WARNING if mode == PREDICT and not damage else severity
        help = "check that the input is not empty, and that it fills one batch"
    elif not end.taken and not end.asked:
        message, severity = f"{name} has no batch left in epoch {(end.epoch or 0) + 1}", ERROR
        help = "pass a dataset, arrays or a Sequence, which start again in each epoch"
    elif end.lost > 0 and end.asked:
        of = "" if end.epoch is None else f" epoch {end.epoch + 1}'s"
        message = (
            f"{name} ended after {end.taken:,} of{of} {plural(end.asked, 'step')}, "
            f"which loses {plural(end.lost, 'step')}"
        )
        may_be_meant = end.is_upper_limit or end.lost <= end.tolerance
        severity = WARNING if may_be_meant and not damage else ERROR
    else:
        return None
    return Finding(
        "input-ended-early",
        message,
        severity,
        expected=end.asked or 1,
        found=end.taken,
        notes=(
            "TensorFlow takes that for a normal end, and the job would exit 0",
            "that is fine if the number of steps is only an upper limit"
            * (end.is_upper_limit and severity == WARNING),
            *(f"now {cause.message}: {cause.path}" for cause in damage[:2]),
        ),
        help=damage[0].help if damage else help,
    )
