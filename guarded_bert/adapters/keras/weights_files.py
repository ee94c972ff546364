"""Keras's load_weights. It goes first, and the file is examined if it fails."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Callable, Iterator

from ...checkpoints import keras_files
from ...checkpoints.locate import open_checkpoint
from ...checkpoints.object_tree import is_weight
from ...checkpoints.object_verdict import Outcome
from ...findings import ERROR, WARNING, Finding, Flags, Policy, Report, attempt
from ...findings.policy import guards_disabled
from ...findings.text import fold_names, listing
from ...storage import files
from ..compat import objects, tf
from ..errors import guard_error
from ..job_state import current_facts
from ..script_flags import flags_of
from .restores import prefix_in, restore_guarded
from .trees import describe, is_loaded, note_assigned


def load_weights_guarded(
    load: Callable[[], Any], model: Any, filepath: Any, policy: Policy | None
) -> Any:
    is_ours = isinstance(filepath, (str, os.PathLike)) and tf.executing_eagerly()
    if guards_disabled() or not is_ours:
        return load()
    facts, path, guarded = current_facts(), os.fspath(filepath), load
    policy = facts.policy_for(policy)
    with contextlib.ExitStack() as during:
        with facts.job.shield("the weights", policy):
            checkpoint = objects.checkpoint_of(model)
            if checkpoint is not None and files.exists(prefix_in(path) + ".index"):
                guarded = functools.partial(restore_guarded, load, checkpoint, path, policy=policy)
            else:
                variables = objects.weights_of(model)
                assigned = during.enter_context(objects.watching_assignments(variables))
                guarded = functools.partial(_load_file, load, path, variables, assigned, policy)
        return guarded()


def _load_file(
    load: Callable[[], Any], path: str, variables: list[Any], assigned: set[int], policy: Policy
) -> Any:
    """`assigned` fills with the ids of the variables as Keras sets them."""
    job = current_facts().job
    try:
        result = load()
    except Exception as error:
        findings = attempt("the weights file", lambda: _why_not(path, flags_of(job)))
        report = Report.of(findings, policy)
        if report.ok:
            raise
        raise guard_error(report, error) from error
    with job.shield("the weights file", policy):
        note_assigned(variable for variable in variables if id(variable) in assigned)
        named = [(variable, describe(variable)) for variable in variables]
        weights = [(variable, weight) for variable, weight in named if is_weight(weight)]
        loaded = {weight.name for variable, weight in weights if is_loaded(variable)}
        outcome = Outcome(path, [weight for _, weight in weights], loaded)
        trained = [(v, weight) for v, weight in weights if weight.trainable and id(v) in assigned]
        diverged = [weight.name for variable, weight in trained if not _is_finite(variable)]
        if path.endswith(keras_files.SUFFIXES):
            findings = attempt("the weights file", lambda: _verdict(outcome, diverged))
            job.announce(Report.of(findings, policy))
            job.tell(outcome.summary())
    return result


def _is_finite(variable: Any) -> bool:
    is_float = "float" in objects.dtype_name(variable)
    return not is_float or bool(tf.reduce_all(tf.is_finite(variable)))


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
