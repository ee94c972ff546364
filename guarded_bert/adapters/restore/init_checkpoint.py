"""`init_from_checkpoint`, checked against the checkpoint's bytes and the graph's variables."""

from __future__ import annotations

import dataclasses
import os
import threading
import weakref
from typing import Any, Callable, Collection, Iterator, Mapping, Sequence

from ...families.variables import Variable
from ...findings import ERROR, Finding, Policy, Report, attempt, guard_fault
from ...findings.policy import guards_disabled
from ...findings.text import fold_names, listing
from ...weights import verdict
from ...weights.damage import DataCheck
from ...weights.fit import Pair, check_fit
from ...weights.format.checkpoint import OBJECT_GRAPH, Checkpoint
from ...weights.format.state_file import current_prefix, step_in_name
from ...weights.locate import open_checkpoint
from ...weights.verdict import Assignment, Source
from .. import compat, script_flags
from ..compat import tf
from ..graph.variables import describe, graph_variables, sources_of
from ..job_state import Ledger, current_ledger, policy_for
from .assignment_map import Request, resolve

Load = Callable[[str, Any], None]

_inside = threading.local()  # Under the launcher, TensorFlow's function leads back here.


@dataclasses.dataclass(frozen=True)
class Options:
    allow_missing: Collection[str] = ()
    policy: Policy | None = None
    fresh_head: bool = False
    grow_vocab: bool = False


def init_from_checkpoint(
    ckpt_dir_or_file: str | os.PathLike[str],
    assignment_map: Any,
    *,
    allow_missing: Collection[str] = (),
    policy: Policy | None = None,
    fresh_head: bool = False,
    grow_vocab: bool = False,
) -> None:
    """TensorFlow's function of this name, after checking that the weights will really load.

    Args:
        allow_missing: names, scopes or wildcard patterns of variables that may stay fresh.
        fresh_head: leave a variable outside the encoder fresh if its size differs.
        grow_vocab: load the old rows of a vocabulary that has grown; new rows stay fresh.
    """
    allowed = [allow_missing] if isinstance(allow_missing, str) else list(allow_missing)
    options = Options(allowed, policy, fresh_head, grow_vocab)
    load_guarded(tf.train.init_from_checkpoint, ckpt_dir_or_file, assignment_map, options)


def load_guarded(load: Load, path: Any, assignment_map: Any, options: Options) -> None:
    path = os.fsdecode(path)
    if not isinstance(assignment_map, Mapping):
        assignment_map = list(assignment_map)
    plain = not (options.fresh_head or options.grow_vocab or options.allow_missing)
    if getattr(_inside, "active", False) or (guards_disabled() and plain):
        load(path, assignment_map)
        return
    _inside.active = True
    try:
        _Call(path, options).run(load, assignment_map)
    finally:
        _inside.active = False


class _Call:
    def __init__(self, path: str, options: Options) -> None:
        self.path, self.options = path, options
        self.ledger = current_ledger()
        self.policy = policy_for(options.policy, self.ledger)
        self.ledger.weights_policy = self.ledger.weights_policy or options.policy
        self.ledger.allow_missing += options.allow_missing
        self.estimator_call = compat.estimator_call()

    def run(self, load: Load, assignment_map: Any) -> None:
        try:
            resumed = self._resumed_from()
            checkpoint, problems = open_checkpoint(self.path)
            requests, strays = resolve(assignment_map)
            described = {
                id(request): describe(request.parts[0], trainable=True) for request in requests
            }
            plan = None
            if checkpoint:
                pairs = [
                    Pair(described[id(r)], checkpoint.tensors[r.tensor])
                    for r in requests
                    if r.tensor in checkpoint.tensors
                ]
                plan = Assignment.of(
                    pairs, fresh_head=self.options.fresh_head, grow_vocab=self.options.grow_vocab
                )
                problems += self._problems(checkpoint, plan, requests, strays, resumed)
            elif resumed and step_in_name(resumed) != 0:
                problems = [
                    problem.softened("this run resumes, and does not read it")
                    for problem in problems
                ]
        except Exception as error:
            self._announce([guard_fault("init_from_checkpoint", error)])
            load(self.path, assignment_map)
            return
        self._announce(problems)
        if checkpoint and plan:
            self._assign(load, checkpoint, plan, requests)
        elif not resumed:
            load(self.path, assignment_map)
        prefix = checkpoint.prefix if checkpoint else self.path
        loads = plan.loads if plan else {described[id(r)].name: r.tensor for r in requests}
        self.ledger.sources.setdefault(prefix, Source(prefix, checkpoint)).loads.update(loads)
        if not resumed:
            self._announce(
                attempt("what was loaded", lambda: self._judge(list(described.values())))
            )

    def _announce(self, findings: Sequence[Finding]) -> None:
        if not guards_disabled():
            self.ledger.announce(Report.of(findings, self.policy))

    def _resumed_from(self) -> str | None:
        """The checkpoint that the Estimator around this call is going to restore instead."""
        call = self.estimator_call
        return call and (
            call.arguments["checkpoint_path"] or current_prefix(call.estimator.model_dir)
        )

    def _problems(
        self,
        checkpoint: Checkpoint,
        plan: Assignment,
        requests: Sequence[Request],
        strays: Sequence[str],
        resumed: str | None,
    ) -> Iterator[Finding]:
        yield from check_fit(checkpoint.prefix, plan.whole)
        absent = [
            request
            for request in requests
            if request.tensor not in checkpoint.tensors
            and not verdict.is_allowed(
                compat.saved_as(request.parts[0])[0], self.options.allow_missing
            )
        ]
        if absent or strays:
            yield _unmatched(checkpoint, plan, absent, strays)
        if resumed:
            return
        needed = set(plan.loads.values())
        trained = {
            v.name for v in ([] if tf.executing_eagerly() else graph_variables()) if v.trainable
        }
        finite = {tensor for name, tensor in plan.loads.items() if name in trained} or None
        for finding in DataCheck(checkpoint, needed, finite).findings():
            if script_flags.launched and not self.estimator_call:  # The hook will know, and decide.
                finding = finding.softened("unless the session restores another checkpoint")
            yield finding

    def _assign(
        self, load: Load, checkpoint: Checkpoint, plan: Assignment, requests: Sequence[Request]
    ) -> None:
        whole = {(variable.name, tensor.name) for variable, tensor in plan.whole}
        grown = {(variable.name, tensor.name): tensor for variable, tensor in plan.grown}
        rounds: list[dict[str, Any]] = []  # One tensor may go to several variables.
        for request in requests:
            key = (compat.saved_as(request.parts[0])[0], request.tensor)
            if key in grown:
                _load_old_rows(request, checkpoint.prefix, grown[key].shape[0])
            elif key in whole:
                if all(request.tensor in mapping for mapping in rounds):
                    rounds.append({})
                next(m for m in rounds if request.tensor not in m)[request.tensor] = request.target
        for mapping in rounds:
            load(checkpoint.prefix, mapping)

    def _judge(self, mapped: Sequence[Variable]) -> list[Finding]:
        eager = tf.executing_eagerly()
        variables, sources = mapped if eager else graph_variables(), sources_of(self.ledger)
        findings = []
        # Under Estimator the graph is sure to be finalized, and every call is in by then.
        if not (self.estimator_call or script_flags.launched) or eager:
            findings = list(
                verdict.check_loaded(variables, sources, self.ledger.allow_missing, final=eager)
            )
        if all(finding.severity != ERROR for finding in self.policy.apply(findings)):
            self.ledger.tell(verdict.summary_line(variables, sources))
        if not eager:
            _judge_when_finalized(tf.get_default_graph(), self.ledger, self.policy)
        return findings


def _unmatched(
    checkpoint: Checkpoint, plan: Assignment, absent: Sequence[Request], strays: Sequence[str]
) -> Finding:
    """The map asks for something that is not there, on which TensorFlow would raise."""
    source = Source(checkpoint.prefix, checkpoint, plan.loads)
    variables = [describe(request.parts[0], trainable=True) for request in absent]
    if strays:
        message = f"the assignment map names {listing(strays)}, which the model does not have"
        help = "name variables made by get_variable, without :0, or map scope/ to scope/"
        return Finding(
            "weights-not-loaded",
            message,
            path=checkpoint.prefix,
            name=strays[0],
            count=len(strays),
            help=help,
        )
    if OBJECT_GRAPH in checkpoint.tensors and not plan.loads:
        return next(verdict.check_loaded(variables, [source]))
    finding = verdict.stays_random(
        variables, variables + [pair.variable for pair in plan.whole], source, len(plan.loads)
    )
    names = listing(fold_names((request.tensor for request in absent), checkpoint.tensors))
    return dataclasses.replace(
        finding, message=f"the assignment map asks for {names}, which the checkpoint lacks"
    )


def _load_old_rows(request: Request, prefix: str, old_rows: int) -> None:
    first_row = 0
    for variable in request.parts:
        with tf.device(variable.device), tf.device("/cpu:0"):
            saved = tf.raw_ops.RestoreV2(
                prefix=prefix,
                tensor_names=[request.tensor],
                shape_and_slices=[""],
                dtypes=[variable.dtype.base_dtype],
                name="checkpoint_initializer",
            )[0]
            rows = variable.shape.as_list()[0]
            kept = min(max(old_rows - first_row, 0), rows)
            fresh = variable if tf.executing_eagerly() else variable.initial_value
            value = tf.concat([saved[first_row : first_row + kept], fresh[kept:]], 0)
            value.set_shape(variable.shape)
        compat.set_initial_value(variable, value)
        first_row += rows


def _judge_when_finalized(graph: Any, ledger: Ledger, policy: Policy) -> None:
    """A model may load in several calls, so the verdict waits until the graph is complete."""
    if ledger.verdict_pending:
        return
    ledger.verdict_pending = True
    graph_ref: Any = weakref.ref(graph)

    def judge() -> list[Finding]:
        plan = compat.session_plan()
        restores = plan and (
            plan.checkpoint_path or (plan.checkpoint_dir and current_prefix(plan.checkpoint_dir))
        )
        if restores or (plan and (not plan.is_chief or compat.has_init_fn(plan.scaffold))):
            return []
        with graph_ref().as_default():
            return list(
                verdict.check_loaded(graph_variables(), sources_of(ledger), ledger.allow_missing)
            )

    def finalize() -> None:
        pending, ledger.verdict_pending = ledger.verdict_pending, False
        if pending and not ledger.weights_judged and not guards_disabled():
            ledger.announce(Report.of(attempt("what was loaded", judge), policy))
        tf.Graph.finalize(graph_ref())

    graph.finalize = finalize
