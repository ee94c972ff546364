"""Restores through tf.train.Checkpoint: the file is checked at once, and the outcome at the first
step, since TensorFlow defers whatever is not built yet."""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
from typing import Any, Callable, Collection, Iterator

from ...checkpoints import object_verdict
from ...checkpoints.format.checkpoint import OBJECT_GRAPH, Checkpoint
from ...checkpoints.format.object_graph import read_objects
from ...checkpoints.object_verdict import Outcome
from ...checkpoints.sources import Source
from ...findings import WARNING, Finding, Policy, Report, attempt
from ...findings.policy import guards_disabled
from ...jobs.object_restore import check_pairs, check_reading, open_prefix
from ...storage import files
from ..compat import keras, objects, tf
from ..errors import guard_error
from ..job_state import current_facts
from ..script_flags import flags_of
from .trees import LiveTree, describe, is_loaded, note_assigned

_ASSERTIONS = ("assert_consumed", "assert_existing_objects_matched", "assert_nontrivial_match")
_MOST_SOURCES = 3  # Earlier ones, to look at again after an error.
_SAMPLE = 4  # Values, by which to tell that a script has assigned a variable itself.

pending: list[Restore] = []
_inside = threading.local()


class Restore:
    def __init__(
        self, root: Any, file: Checkpoint, allow_missing: Collection[str], policy: Policy | None
    ) -> None:
        self.root, self._file, self._saved = objects.hold(root), file, read_objects(file)
        self._allow_missing, self._facts = allow_missing, current_facts()
        self._policy = self._facts.policy_for(policy)
        self._samples: dict[str, bytes] = {}
        self._script_knows = False
        self._silence: Callable[[], None] = lambda: None

    def run(self, load: Callable[[], Any]) -> Any:
        self._announce(attempt("the checkpoint", self._before))
        self._facts.sources = [
            *self._facts.sources[-_MOST_SOURCES:],
            Source(self._file.prefix, None),
        ]
        status = self.explaining(load)
        with self._facts.job.shield("the restore", self._policy):
            fresh = LiveTree(self.root).weights.items()
            self._samples = {name: _sample(v) for name, v in fresh if not is_loaded(v)}
            status.__class__, status.guarded_restore = _explained(status.__class__), self
            self._silence = objects.silencer(status)
            pending[:] = [*(other for other in pending if other.root.is_alive), self]
        return status

    def judge(self, *, early: bool = False) -> None:
        """It waits while the model has no variables, or if `early` and all may yet be well."""
        live = LiveTree(self.root)
        outcome = self._outcome(live)
        if not outcome.weights or (
            early and outcome.fresh and not self._is_hopeless(live, outcome)
        ):
            return
        pending.remove(self)
        findings = attempt("the restore", lambda: self._after(live, outcome))
        if self._script_knows:
            why = "the script caught TensorFlow's assertion about this, and went on"
            findings = [finding.softened(why) for finding in findings]
        if findings:
            self._silence()
        self._announce(findings)
        self._facts.job.tell(outcome.summary())

    def _announce(self, findings: list[Finding]) -> None:
        self._facts.job.announce(Report.of(findings, self._policy))

    def explaining(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except AssertionError as error:
            self._script_knows, live = True, LiveTree(self.root)
            findings = attempt("the restore", lambda: self._after(live, self._outcome(live)))
            report = Report.of(findings, self._policy)
            if report.ok:
                raise
            self._silence()
            raise guard_error(report, error) from error

    def _before(self) -> list[Finding]:
        live = LiveTree(self.root)
        if self._saved:
            paired = live.tree.pairs(self._saved.tree)
            return check_pairs(self._file, self._saved, live.tree, paired)
        # A restore by names marks every variable as its own, and so hides what had loaded before.
        note_assigned(filter(is_loaded, live.weights.values()))
        weights = list(map(describe, live.weights.values()))
        trained = {weight.name for weight in weights if weight.trainable}
        return check_reading(self._file, {weight.name for weight in weights}, trained)

    def _outcome(self, live: LiveTree) -> Outcome:
        loaded = {
            name
            for name, variable in live.weights.items()
            if is_loaded(variable)
            or (name in self._samples and self._samples[name] != _sample(variable))
        }
        weights = list(live.tree.weights.values())
        return Outcome(self._file.prefix, weights, loaded, self._allow_missing)

    def _is_hopeless(self, live: LiveTree, outcome: Outcome) -> bool:
        """Whether what is fresh now would have loaded from another root, or nothing matches."""
        if not self._saved:
            return outcome.is_empty
        return object_verdict.is_misrooted(outcome, live.tree, self._saved.tree)

    def _after(self, live: LiveTree, outcome: Outcome) -> Iterator[Finding]:
        if not self._saved:
            if outcome.is_empty and OBJECT_GRAPH not in self._file.tensors:
                yield object_verdict.by_names(outcome, self._file.tensors)
            return
        paired = live.tree.pairs(self._saved.tree)
        yield from check_pairs(self._file, self._saved, live.tree, paired)
        yield from object_verdict.check_objects_loaded(outcome, live.tree, self._saved.tree)
        hidden = [describe(weight) for weight in live.hidden if not is_loaded(weight)]
        unseen = outcome._replace(weights=[*outcome.weights, *hidden], loaded=outcome.loaded)
        if hidden and len(unseen.fresh) > len(outcome.fresh):
            finding = unseen.finding(
                WARNING,
                "use the model's save_weights and load_weights",
                "tf.train.Checkpoint neither saves nor restores Keras 3 layers that are held in a "
                "list or a dict",
            )
            yield dataclasses.replace(finding, follows_from=("weights-not-loaded",))


@functools.lru_cache(maxsize=None)
def _explained(status_class: type) -> type:
    """The class of a status, with assertions that say why they fail."""

    def explained(assertion: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda status: status.guarded_restore.explaining(lambda: assertion(status))

    members = {name: explained(getattr(status_class, name)) for name in _ASSERTIONS}
    return type(status_class.__name__, (status_class,), members)


def _sample(variable: Any) -> bytes:
    return tf.reshape(variable, [-1])[:_SAMPLE].numpy().tobytes()


def judge_pending(*, early: bool = False) -> None:
    for restore in list(pending):
        with tf.init_scope(), current_facts().job.shield("the restore"):
            restore.judge(early=early)


def restore_guarded(
    load: Callable[[], Any],
    checkpoint: Any,
    path: Any,
    allow_missing: Collection[str] = (),
    policy: Policy | None = None,
) -> Any:
    """Calls `load`, which restores the path into the checkpoint, and returns its status."""
    is_ours = isinstance(path, (str, os.PathLike)) and tf.executing_eagerly()
    if not is_ours or guards_disabled() or getattr(_inside, "restore", False):
        return load()
    facts, restore = current_facts(), None
    with facts.job.shield("the checkpoint", policy):
        if keras.is_supported():
            checkpoint.sync()  # It may be saving that very file in the background.
            file, findings = open_prefix(prefix_in(os.fspath(path)), flags_of(facts.job))
            facts.job.announce(Report.of(findings, facts.policy_for(policy)))
            restore = file and Restore(checkpoint, file, allow_missing, policy)
    _inside.restore = True
    try:
        return restore.run(load) if restore else load()
    finally:
        _inside.restore = False


def prefix_in(path: str) -> str:
    """A SavedModel's folder stands for the checkpoint inside it."""
    inner = os.path.join(path, "variables", "variables")
    return inner if path and files.exists(inner + ".index") else path
