"""`init_from_checkpoint`, checked against the checkpoint's bytes and the graph's variables."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any, Callable, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence

from ...checkpoints import verdict
from ...checkpoints.damage import DataCheck
from ...checkpoints.format.state_file import step_in_name
from ...checkpoints.latest import latest_checkpoint
from ...checkpoints.locate import open_checkpoint
from ...checkpoints.shape_mismatch import Assignment, Pair, check_shapes_match
from ...checkpoints.sources import (
    FUNCTION_OPTIONS,
    Options,
    Source,
    is_allowed,
    overlaid,
    summary_line,
)
from ...families.variables import Variable
from ...findings import Finding, Policy, Report, attempt
from ...findings.policy import guards_disabled
from ...findings.text import listing
from .. import compat
from ..compat import tf
from ..graph.variables import describe, graph_variables, sources_of
from ..job_state import Facts, current_facts, estimator_call
from ..script_flags import flags_of
from ..session.guard import SessionGuard
from .assignment_map import Request, resolve

Load = Callable[[str, Any], None]

_inside = threading.local()  # Under the launcher, TensorFlow's function leads back here.


class Wishes(NamedTuple):
    allow_missing: Collection[str] = ()
    policy: Policy | None = None
    fresh_head: bool = False
    grow_vocab: bool = False
    options: Options = Options()  # How the caller could have asked for these.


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
    wishes = Wishes(allowed, policy, fresh_head, grow_vocab, FUNCTION_OPTIONS)
    load_guarded(ckpt_dir_or_file, assignment_map, wishes)


def load_guarded(
    path: Any, assignment_map: Any, wishes: Wishes, load: Load = compat.load_by_tensorflow
) -> None:
    path = os.fsdecode(path)
    if not isinstance(assignment_map, Mapping):
        assignment_map = list(assignment_map)
    plain = not (wishes.fresh_head or wishes.grow_vocab or wishes.allow_missing)
    if getattr(_inside, "active", False) or (guards_disabled() and plain):
        load(path, assignment_map)
        return
    _inside.active = True
    try:
        _Call(path, wishes).run(load, assignment_map)
    finally:
        _inside.active = False


class _Plan(NamedTuple):
    source: Source
    requests: Sequence[Request]
    assignment: Assignment | None  # None leaves the whole call to TensorFlow.
    variables: Sequence[Variable]
    resumed: str | None


class _Call:
    def __init__(self, path: str, wishes: Wishes) -> None:
        self.path, self.wishes = path, wishes
        self.facts = facts = current_facts()
        self.policy = facts.policy_for(wishes.policy)
        facts.weights_policy = facts.weights_policy or wishes.policy
        facts.allow_missing += wishes.allow_missing
        self.estimator_call = estimator_call()

    def run(self, load: Load, assignment_map: Any) -> None:
        plan = None
        with self.facts.job.shield("init_from_checkpoint", self.policy):
            plan = self._checked_plan(assignment_map)
        if plan and plan.assignment:
            _assign(load, plan.source.prefix, plan.assignment, plan.requests)
        else:
            load(self.path, assignment_map)
        if plan:
            self.facts.sources = overlaid(self.facts.sources, plan.source)
            if not plan.resumed:
                with self.facts.job.shield("what was loaded", self.policy):
                    self._judge(plan.variables)

    def _announce(self, findings: Iterable[Finding]) -> None:
        if not guards_disabled():
            self.facts.job.announce(Report.of(findings, self.policy))

    def _resumed_from(self) -> str | None:
        """The checkpoint that the Estimator around this call is going to restore instead."""
        call = self.estimator_call
        given = call and call.arguments["checkpoint_path"]
        return given or (call and latest_checkpoint(call.estimator.model_dir).prefix)

    def _checked_plan(self, assignment_map: Any) -> _Plan:
        wishes, flags, resumed = self.wishes, flags_of(self.facts.job), self._resumed_from()
        checkpoint, problems = open_checkpoint(self.path, flags)
        requests, strays = resolve(assignment_map)
        wanted = [(describe(r.parts[0], trainable=True), r.tensor) for r in requests]
        variables = [v for v, _ in wanted] if tf.executing_eagerly() else graph_variables()
        source = Source(
            self.path,
            None,
            {v.name: t for v, t in wanted},
            compat.is_warm_starting(),
            wishes.options,
        )
        if checkpoint is None:
            unread = resumed and step_in_name(resumed) != 0
            reason = "this run resumes, and does not read it"
            self._announce(problem.softened(reason) if unread else problem for problem in problems)
            nothing = Assignment([], []) if unread and wishes.options != Options() else None
            return _Plan(source, requests, nothing, variables, resumed)
        tensors = checkpoint.tensors
        pairs = [Pair(variable, tensors[name]) for variable, name in wanted if name in tensors]
        plan = Assignment.of(pairs, fresh_head=wishes.fresh_head, grow_vocab=wishes.grow_vocab)
        source = source._replace(prefix=checkpoint.prefix, checkpoint=checkpoint, loads=plan.loads)
        absent = [
            variable
            for variable, name in wanted
            if name not in tensors and not is_allowed(variable.name, wishes.allow_missing)
        ]
        findings = check_shapes_match(source, plan.whole, variables, flags)
        findings += [
            f.following("variable-mismatch") for f in _unmatched(source, variables, absent, strays)
        ]
        # A guarded session knows whether it will read the data or restore another checkpoint.
        if not resumed and (self.estimator_call or not self.facts.will_be_watched):
            trained = {plan.loads.get(v.name, "") for v in variables if v.trainable}
            data = DataCheck(checkpoint, set(plan.loads.values()), trained)
            findings += attempt("the checkpoint's data", data.findings)
        self._announce(findings)
        # If the policy lets a faulty map pass, TensorFlow still has its own say on it.
        return _Plan(source, requests, None if absent or strays else plan, variables, resumed)

    def _judge(self, variables: Sequence[Variable]) -> None:
        """A model may load in several calls, so the last word waits for its session."""
        facts, eager = self.facts, tf.executing_eagerly()
        sources = facts.sources[-1:] if eager else sources_of(facts)
        if eager or not (self.estimator_call or facts.will_be_watched):
            flags = flags_of(facts.job)
            self._announce(
                verdict.check_loaded(variables, sources, facts.allow_missing, flags, final=eager)
            )
        if any(v.shape and v.name in source.loads for v in variables for source in sources):
            facts.job.tell(summary_line(variables, sources))
        if not eager:
            _judge_when_finalized(tf.get_default_graph(), facts, self.policy)


def _unmatched(
    source: Source, variables: Sequence[Variable], absent: Sequence[Variable], strays: Sequence[str]
) -> Iterator[Finding]:
    """The map asks for something that is not there, on which TensorFlow would raise."""
    if strays:
        yield Finding(
            "weights-not-loaded",
            f"the assignment map names {listing(strays)}, which the model does not have",
            path=source.prefix,
            name=strays[0],
            count=len(strays),
            help="name variables made by get_variable, without :0, or map scope/ to scope/",
        )
    elif absent:
        known = {variable.name: variable for variable in (*variables, *absent)}
        yield verdict.unmatched(absent, list(known.values()), source)


def _assign(load: Load, prefix: str, plan: Assignment, requests: Sequence[Request]) -> None:
    whole = {(variable.name, tensor.name) for variable, tensor in plan.whole}
    grown = {(variable.name, tensor.name): tensor for variable, tensor in plan.grown}
    rounds: list[dict[str, Any]] = []  # One tensor may go to several variables.
    for request in requests:
        key = (compat.saved_as(request.parts[0])[0], request.tensor)
        if key in grown:
            _load_old_rows(request, prefix, grown[key].shape[0])
        elif key in whole:
            if all(request.tensor in mapping for mapping in rounds):
                rounds.append({})
            next(m for m in rounds if request.tensor not in m)[request.tensor] = request.target
    for mapping in rounds:
        load(prefix, mapping)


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


def _judge_when_finalized(graph: Any, facts: Facts, policy: Policy) -> None:
    """Where there is no hook, this is the last that we see of the graph before its session."""
    graph_ref: Any = weakref.ref(graph)

    def finalize() -> None:
        graph = graph_ref()
        del graph.finalize
        if not facts.will_be_watched and not guards_disabled():
            with facts.job.shield("what was loaded", policy), graph.as_default():
                guard = SessionGuard(facts, graph, policy, compat.session_plan(), inputs=False)
                facts.job.announce(guard.before_session())
        graph.finalize()

    graph.finalize = finalize
