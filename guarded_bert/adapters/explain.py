"""Turning TensorFlow's run-time errors into findings, by looking at the known files again."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import traceback
from typing import Iterator, Sequence

from ..findings import ERROR, Finding, GuardError, Policy, Report
from ..findings.log import warn_once
from ..findings.policy import guards_disabled
from ..findings.text import clip, listing, plural
from ..logs.diagnosis import diagnose
from ..records.format.example import INT64
from ..records.input_check import InputCheck
from ..records.rules.input_paths import no_input_files
from ..weights.damage import checkpoint_errors
from . import job_state as ledgers
from . import script_flags
from .compat import tf
from .errors import guard_error
from .job_state import Ledger

_READ_RULES = ("truncated-record", "corrupt-record", "not-a-tfrecord", "wrong-compression")
_PARSE_RULES = ("feature-length", "missing-feature", "feature-type", "not-an-example")
# Plain Python errors, which mean something only if the script's own files bear them out.
_NEED_PROOF = ("invalid-config", "vocab-mismatch")
_LEAST_SECONDS = 120.0  # The job is over anyway, and the file's name is worth some wait.


@contextlib.contextmanager
def explain_errors(*, policy: Policy | None = None) -> Iterator[None]:
    """Raises a GuardError in place of an error that it recognises, with that error as its cause.

    It looks again at the files of the guarded calls made inside it, or else of the latest ones.
    """
    earlier = list(ledgers.recent)
    try:
        yield
    except Exception as error:
        inside = [ledger for ledger in ledgers.recent if ledger not in earlier]
        explained = explain(error, inside[::-1] or earlier[-1:], policy)
        if explained is None:
            raise
        raise explained from error


def explain(error: Exception, known: Sequence[Ledger], policy: Policy | None) -> GuardError | None:
    """None for an error that is not recognised, or whose rule is switched off."""
    if isinstance(error, GuardError) or guards_disabled():
        return None
    try:
        policy = policy or next((ledger.policy for ledger in known if ledger.policy), None)
        report = Report.of(_causes(error, known), policy)
        if report.ok:
            return None
        return guard_error(report, error) if "tensorflow" in sys.modules else GuardError(report)
    except Exception as fault:
        warn_once(f"warning[unchecked]: the guard could not explain this error: {fault!r}")
        return None


def _causes(error: Exception, known: Sequence[Ledger]) -> list[Finding]:
    inputs = [check for ledger in known for check in ledger.inputs.values()]
    frames = "".join(traceback.format_tb(error.__traceback__)) + str(error)
    if isinstance(error, UnicodeDecodeError) and "tensorflow" in frames:
        # TensorFlow 2 quotes the payload in its message, and then cannot decode that.
        suspects = [*_look_again(inputs), *script_flags.suspects()]
        return [finding for finding in suspects if finding.rule in ("not-an-example", *_NEED_PROOF)]
    read = diagnose([f"{type(error).__name__}: {error}"])
    if not read or read[0].rule == "input-ended-early":
        return []
    symptom = dataclasses.replace(read[0], count=1)
    in_flags = [finding for finding in script_flags.suspects() if finding.severity == ERROR]
    family = symptom.rule.partition("-")[0]
    confirmed = [finding for finding in in_flags if finding.rule.startswith(family)]
    if confirmed or symptom.rule in _NEED_PROOF:
        return confirmed
    if symptom.rule == "tensorflow-version":
        version = getattr(sys.modules.get("tensorflow"), "__version__", None)
        return [symptom.noting(f"this is TensorFlow {version}" if version else "")]
    if not _is_tensorflows(error, frames):
        return []
    if symptom.rule == "no-input-files" and not isinstance(error, tf.errors.OpError):
        return [no_input_files(())] if "readers.py" in frames else []
    if symptom.rule in (*_READ_RULES, *_PARSE_RULES, "no-input-files"):
        return _look_again(inputs) or [_unconfirmed(symptom, inputs)]
    if symptom.rule == "value-out-of-range":
        return _bad_values(inputs) or _holders(symptom, inputs)
    if family == "checkpoint":
        return _checkpoint_damage(known, symptom.path) or [symptom]
    if symptom.rule == "nan-loss":
        return _bad_values(inputs) or [_diverged(symptom, inputs, known)]
    return [_out_of_memory(symptom) if symptom.rule == "out-of-memory" else symptom]


def _is_tensorflows(error: Exception, frames: str) -> bool:
    if "tensorflow" not in sys.modules:
        return False
    if isinstance(error, (tf.errors.AbortedError, tf.errors.UnavailableError)):
        return False  # The session recovers from these by itself.
    own = (tf.errors.OpError, tf.train.NanLossDuringTrainingError)
    return isinstance(error, own) or (
        isinstance(error, (TypeError, ValueError)) and "tensorflow" in frames
    )


def _look_again(inputs: Sequence[InputCheck]) -> list[Finding]:
    findings: list[Finding] = []
    for check in inputs:
        findings += check.look_again(max(check.policy.scan_seconds, _LEAST_SECONDS))
    return findings


def _bad_values(inputs: Sequence[InputCheck]) -> list[Finding]:
    return [finding for finding in _look_again(inputs) if finding.rule == "value-out-of-range"]


def _known_records(inputs: Sequence[InputCheck]) -> str:
    files = {path: file for check in inputs for path, file in check.file_set.files.items()}
    records = sum(file.known.records for file in files.values())
    return f"{plural(records, 'record')} in {plural(len(files), 'known file')}"


def _unconfirmed(symptom: Finding, inputs: Sequence[InputCheck]) -> Finding:
    judged = symptom.rule in _READ_RULES or all(check.reader.parses for check in inputs)
    if not inputs or not judged or any(check.unread() for check in inputs):
        return symptom
    return dataclasses.replace(
        symptom,
        message=f"{symptom.message}, but the files are intact now",
        notes=(
            f"all {_known_records(inputs)} were read again, so the read was probably transient",
        ),
        help="start the job again, and it resumes; if this recurs, suspect the storage or "
        "the network",
    )


def _holders(symptom: Finding, inputs: Sequence[InputCheck]) -> list[Finding]:
    """With no bound known, the feature whose extreme is the very value that failed.

    If there is none, the model computes that index itself, and the error is its own.
    """
    holders = [
        dataclasses.replace(
            symptom,
            path=path,
            record=end.record,
            offset=end.offset,
            name=name,
            notes=(f"{clip(name)} holds that value, and is probably its source",),
            help="use a table with enough rows, or write the data again",
        )
        for check in inputs
        for path, file in check.file_set.files.items()
        for name, feature in file.known.features.items()
        for end in feature.ranges.get(INT64, ())
        if end.value == symptom.found
    ]
    return holders[:1] if inputs else [symptom]


def _checkpoint_damage(known: Sequence[Ledger], named: str | None) -> list[Finding]:
    restored = [ledger.restored for ledger in known if ledger.restored]
    prefixes = restored or [prefix for ledger in known for prefix in ledger.sources]
    if named and not prefixes:
        prefixes = [named]
    return [finding for prefix in prefixes for finding in checkpoint_errors(prefix)]


def _diverged(symptom: Finding, inputs: Sequence[InputCheck], known: Sequence[Ledger]) -> Finding:
    ruled_out = []
    if inputs and all(check.bounds and check.reader.parses for check in inputs):
        ruled_out.append(f"ids out of range and bad weights in {_known_records(inputs)}")
    started = [
        p for ledger in known for p in ([ledger.restored] if ledger.restored else ledger.sources)
    ]
    if started:
        ruled_out.append(f"NaN weights in {listing(started)}")
    return dataclasses.replace(
        symptom,
        notes=(f"the checks rule out {', and '.join(ruled_out)}",) if ruled_out else symptom.notes,
        help="training has probably diverged: lower the learning rate, or lengthen the warm-up",
    )


def _out_of_memory(symptom: Finding) -> Finding:
    return dataclasses.replace(
        symptom,
        notes=(
            f"it failed on a tensor of shape {symptom.found}" if symptom.found else "",
            "lowering max_seq_length alone will not do: that needs data written at the new length",
        ),
        help="lower the batch size",
    )
