"""Turning TensorFlow's run-time errors into findings, by looking at the known files again."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import traceback
from typing import Callable, Iterator, Sequence

from ..checkpoints.damage import checkpoint_errors
from ..diagnose.context import as_pattern
from ..diagnose.diagnosis import diagnose_error
from ..families.flags import INIT, INPUT
from ..findings import ERROR, Finding, GuardError, Policy, Report
from ..findings.policy import guards_disabled
from ..findings.text import clip, listing, plural
from ..jobs.object_restore import add_recovery_help
from ..records.format.example import INT64
from ..records.input_check import InputCheck
from ..records.rules.input_paths import no_input_files
from . import job_state
from .compat import tf
from .errors import guard_error
from .job_state import Facts, current_job, running
from .script_flags import flags_of
from .script_settings import suspects

_READ_RULES = ("truncated-record", "corrupt-record", "not-a-tfrecord", "wrong-compression")
_PARSE_RULES = ("feature-length", "missing-feature", "feature-type", "not-an-example")
# Plain Python errors, which mean something only if the script's own files bear them out.
_NEED_PROOF = ("invalid-config", "vocab-mismatch")


@contextlib.contextmanager
def explain_errors(*, policy: Policy | None = None) -> Iterator[None]:
    """Raises a GuardError in place of an error that it recognises, with that error as its cause.

    It looks again at the files of the guarded calls made inside it, or else of the latest ones.
    """
    earlier = list(job_state.recent)
    with running() as job:
        try:
            yield
        except Exception as error:
            inside = [
                facts for facts in job_state.recent if facts.job is job and facts not in earlier
            ]
            explained = explain(error, inside[::-1] or earlier[-1:], policy)
            if explained is None:
                raise
            raise explained from error


def note_causes(error: Exception, causes: Callable[[], list[Finding]]) -> None:
    """For an error that the script may yet catch. `causes` is called only if it does not."""
    vars(error)["guard_causes"] = causes


def explain(error: Exception, known: Sequence[Facts], policy: Policy | None) -> GuardError | None:
    """None for an error that is not recognised, or whose rule is switched off."""
    if isinstance(error, GuardError) or guards_disabled():
        return None
    policy = policy or next((facts.policy for facts in known if facts.policy), None)
    with (known[0].job if known else current_job()).shield("the cause of this error", policy):
        report = Report.of(_noted_causes(error) or _causes(error, known), policy)
        if not report.ok:
            return guard_error(report, error) if "tensorflow" in sys.modules else GuardError(report)
    return None


def _noted_causes(error: Exception) -> list[Finding]:
    """Saver raises an error of the same class in place of the session's."""
    earlier: BaseException | None = error
    while earlier and "guard_causes" not in vars(earlier):
        earlier = earlier.__context__
    return vars(earlier)["guard_causes"]() if type(earlier) is type(error) else []


def _causes(error: Exception, known: Sequence[Facts]) -> list[Finding]:
    inputs = [check for facts in known for check in facts.inputs.values()]
    frames = "".join(traceback.format_tb(error.__traceback__)) + str(error)
    if isinstance(error, UnicodeDecodeError) and "tensorflow" in frames:
        # TensorFlow 2 quotes the payload in its message, and then cannot decode that.
        found = [*_look_again(inputs), *suspects(current_job())]
        return [finding for finding in found if finding.rule in ("not-an-example", *_NEED_PROOF)]
    read = diagnose_error(error, flags_of(current_job()), _known_files(inputs, known))
    if not read or read[0].rule == "input-ended-early":
        return []
    symptom = read[0]
    if symptom.rule == "unknown-label":  # The script's own line has shown it.
        return [symptom]
    in_flags = [finding for finding in suspects(current_job()) if finding.severity == ERROR]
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
    if family == "checkpoint" and symptom.rule != "checkpoint-format":
        return _checkpoint_damage(known, symptom.path) or [symptom]
    if symptom.rule == "nan-loss":
        return diverged(symptom, known)
    return [_out_of_memory(symptom) if symptom.rule == "out-of-memory" else symptom]


def _is_tensorflows(error: Exception, frames: str) -> bool:
    if "tensorflow" not in sys.modules:
        return False
    if isinstance(error, (tf.errors.AbortedError, tf.errors.UnavailableError)):
        return False  # The session recovers from these by itself.
    own = (tf.errors.OpError, tf.train.NanLossDuringTrainingError)
    return isinstance(error, own) or (
        isinstance(error, (TypeError, ValueError)) and ("tensorflow" in frames or "keras" in frames)
    )


def _look_again(inputs: Sequence[InputCheck]) -> list[Finding]:
    findings: list[Finding] = []
    for check in inputs:
        findings += check.look_again(check.policy.scan_seconds)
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


def _started_from(known: Sequence[Facts]) -> list[str]:
    restored = [facts.restored for facts in known if facts.restored]
    return list(dict.fromkeys(restored or (s.prefix for facts in known for s in facts.sources)))


def _known_files(inputs: Sequence[InputCheck], known: Sequence[Facts]) -> dict[str, str]:
    """For a `check` command, by its flags."""
    paths = [path for check in inputs for path in check.paths]
    values = {INPUT.flag: as_pattern(paths), INIT.flag: "".join(_started_from(known)[-1:])}
    return {flag: value for flag, value in values.items() if value}


def _checkpoint_damage(known: Sequence[Facts], named: str | None) -> list[Finding]:
    prefixes = _started_from(known) or filter(None, [named])
    return [add_recovery_help(finding, p) for p in prefixes for finding in checkpoint_errors(p)]


def diverged(symptom: Finding, known: Sequence[Facts]) -> list[Finding]:
    """The cause of a NaN loss in the data, or else what the checks rule out."""
    inputs = [check for facts in known for check in facts.inputs.values()]
    return _bad_values(inputs) or [_ruling_out(symptom, inputs, _started_from(known))]


def _ruling_out(symptom: Finding, inputs: Sequence[InputCheck], started: Sequence[str]) -> Finding:
    ruled_out = []
    if inputs and all(check.bounds and check.reader.parses for check in inputs):
        ruled_out.append(f"ids out of range and bad weights in {_known_records(inputs)}")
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
            "a shorter length alone will not do: that needs data written at the new length",
        ),
        help="lower the batch size",
    )
