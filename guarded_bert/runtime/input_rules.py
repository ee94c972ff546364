"""Decides whether a fault in an input is an error, which depends on how the job reads it."""

from __future__ import annotations

from typing import Sequence

from ..findings import ERROR, WARNING, Finding
from ..findings.text import plural
from ..records.expectation import PREDICT, UNREAD
from ..records.scan.record_file import RecordFile
from .events import Input, InputEnd, Stream

_FILTER = "filter()"


def reach(input: Input, stream: Stream) -> int | None:
    """Returns the most records that the job reads from a stream, or None if that is unknown."""
    skips = stream.gap and stream.gap.kind != UNREAD
    if input.steps is None or stream.batch_size is None or skips:
        return None
    return input.steps * stream.batch_size + stream.read_ahead


def doubt_about_value(input: Input, stream: Stream | None, dry_run: bool) -> str | None:
    """Returns why a bad value may never reach the step, or None if it is an error now.

    A dry run has no doubts, since it ends before it could see which batches reach the step.
    """
    if dry_run:
        return None
    if input.via_python:
        return "the script may skip that batch; if it reaches the step, the job is stopped"
    # A filter is no reason for doubt, because the search has run the records through it.
    if stream and stream.gap and stream.gap.step != _FILTER:
        return f"the pipeline has {stream.gap.step}, so it may skip these records"
    return None


def doubt_about_file(
    finding: Finding, input: Input, stream: Stream, files: Sequence[RecordFile]
) -> str | None:
    """Returns why the job may finish in spite of an error in its files, or None.

    Args:
        finding: The error.
        input: The input that it was found in.
        stream: The stream that reads the faulty file.
        files: That stream's files, in the order in which they are listed.
    """
    if finding.rule == "no-records":
        if stream.repeats or not (input.in_own_loop or input.mode == PREDICT):
            return None
        return "the script may expect an input with no batch"
    limit = reach(input, stream)
    if limit is None or finding.throughout or finding.record is None or finding.count > 1:
        return None
    paths = [file.path for file in files]
    records_before = finding.record
    if stream.in_order and finding.path in paths:
        records_before += sum(file.summary.records for file in files[: paths.index(finding.path)])
    if records_before < limit:
        return None
    return f"the job ends within the first {plural(limit, 'record')}, so it does not get there"


def check_input_end(
    end: InputEnd, name: str, mode: str | None, damage: Sequence[Finding]
) -> Finding | None:
    """Returns `input-ended-early` if an input ended before the job had all of its batches.

    Args:
        end: How far the job got.
        name: What the message calls the input.
        mode: "train", "evaluate" or "predict", if that is known.
        damage: What is wrong with the input's files now. Any damage makes the finding an error.
    """
    help = "call repeat() on the dataset, or ask for no more steps than it has batches"
    if end.taken is None:
        message, severity = "the TPU's input ended while it was waiting for more batches", ERROR
    elif not end.taken and not end.epoch:
        message, severity = f"{name} ended before its first batch", ERROR
        if mode == PREDICT and not damage:
            severity = WARNING
        help = "check that the input is not empty, and that it fills one batch"
    elif not end.taken and not end.asked:
        message, severity = f"{name} has no batch left in epoch {(end.epoch or 0) + 1}", ERROR
        help = "pass a dataset, arrays or a Sequence, which start again in each epoch"
    elif end.lost > 0 and end.asked:
        asked = plural(end.asked, "step")
        if end.epoch is not None:
            asked = f"epoch {end.epoch + 1}'s {asked}"
        lost = plural(end.lost, "step")
        message = f"{name} ended after {end.taken:,} of {asked}, which loses {lost}"
        may_be_meant = end.is_upper_limit or end.restarts or end.lost <= end.tolerance
        severity = WARNING if may_be_meant and not damage else ERROR
    else:
        return None

    notes = ["TensorFlow takes that for a normal end, and the job would exit 0"]
    if end.restarts and severity == WARNING:
        notes = [
            "Keras starts it again for the next epoch, so the job takes fewer steps than asked"
        ]
    if end.is_upper_limit and severity == WARNING:
        notes.append("that is fine if the number of steps is only an upper limit")
    notes += [f"now {cause.message}: {cause.path}" for cause in damage[:2]]
    return Finding(
        "input-ended-early",
        message,
        severity,
        expected=end.asked or 1,
        found=end.taken,
        notes=tuple(notes),
        help=damage[0].help if damage else help,
    )
