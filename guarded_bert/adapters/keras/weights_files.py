"""Keras's load_weights. It goes first, and the file is examined if it fails."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterator

from ...findings import ERROR, WARNING, Finding, Flags, Policy, Report, attempt
from ...findings.policy import guards_disabled
from ...findings.text import fold_names, listing
from ...storage import files
from ...weights import keras_files
from ...weights.locate import open_checkpoint
from ...weights.object_tree import is_weight
from ...weights.object_verdict import Outcome
from ..compat import objects, tf
from ..errors import guard_error
from ..job_state import current_facts
from ..script_flags import flags_of
from .restores import prefix_in, restore_guarded
from .trees import describe, is_loaded, note_assigned


def load_weights_guarded(
    load: Callable[[], Any], model: Any, filepath: object, policy: Policy | None
) -> Any:
    if guards_disabled() or not isinstance(filepath, (str, os.PathLike)):
        return load()
    path, checkpoint = os.fspath(filepath), objects.checkpoint_of(model)
    if not tf.executing_eagerly():
        return load()
    facts, variables = current_facts(), []
    policy = facts.policy_for(policy)
    with facts.job.shield("the weights", policy):
        variables = objects.weights_of(model)
        if checkpoint is None or not files.exists(prefix_in(path) + ".index"):
            checkpoint = None
    if checkpoint is not None:
        return restore_guarded(load, checkpoint, path, policy=policy)
    finite: dict[int, bool] = {}

    def note(variable: Any, value: Any) -> None:
        is_float = "float" in objects.dtype_name(variable)
        finite[id(variable)] = not is_float or bool(tf.reduce_all(tf.is_finite(variable)))

    try:
        with objects.watching_assignments(variables, note):
            result = load()
    except Exception as error:
        flags = flags_of(facts.job)
        report = Report.of(attempt("the weights file", lambda: _why_not(path, flags)), policy)
        if report.ok:
            raise
        raise guard_error(report, error) from error
    note_assigned(variable for variable in variables if id(variable) in finite)
    named = [(variable, describe(variable)) for variable in variables]
    weights = [(variable, weight) for variable, weight in named if is_weight(weight)]
    outcome = Outcome(path, [w for _, w in weights], {w.name for v, w in weights if is_loaded(v)})
    diverged = [w.name for v, w in weights if w.trainable and not finite.get(id(v), True)]
    if path.endswith(keras_files.SUFFIXES):
        findings = attempt("the weights file", lambda: _verdict(outcome, diverged))
        facts.job.announce(Report.of(findings, policy))
        facts.job.tell(outcome.summary())
    return result


def _why_not(path: str, flags: Flags) -> list[Finding]:
    if path.endswith(keras_files.SUFFIXES):
        return keras_files.read_keras_file(path, flags, values=False)[1]
    checkpoint, findings = open_checkpoint(path, flags)
    if checkpoint is None or checkpoint.prefix == path:
        return findings
    message = "the path names a folder, not a weights file or a checkpoint's prefix"
    help = f"load tf.train.latest_checkpoint(folder), which is {checkpoint.prefix}"
    return [Finding("checkpoint-path", message, path=path, expected=checkpoint.prefix, help=help)]


def _verdict(outcome: Outcome, diverged: list[str]) -> Iterator[Finding]:
    if diverged:
        yield keras_files.not_finite(outcome.path, diverged, [w.name for w in outcome.weights])
    # Keras reads an archive's weights piecemeal, and so never meets its checksum.
    if outcome.path.endswith(".keras") or outcome.is_mostly_fresh:
        arrays, findings = keras_files.read_keras_file(outcome.path, values=False)
        yield from findings
        if outcome.is_empty or outcome.is_mostly_fresh:
            yield outcome.finding(
                ERROR if outcome.is_empty else WARNING,
                "build the model with the names and sizes that `guarded-bert inspect` shows for "
                "the file",
                "by_name and skip_mismatch pass over whatever has another name or shape",
                f"the file holds {listing(fold_names(array.name for array in arrays))}",
            )
