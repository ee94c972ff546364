"""`init_from_checkpoint`, checked against the checkpoint's bytes and the graph's variables."""

from __future__ import annotations

import os
from typing import Any, Callable, Collection, Mapping, Sequence

from ...checkpoints.latest import latest_checkpoint
from ...checkpoints.load_report import FUNCTION_OPTIONS, overlaid
from ...checkpoints.shape_mismatch import Assignment
from ...findings import Policy, Report
from ...findings.policy import guards_disabled
from ...runtime.assignment_maps import InitRequest, plan_init
from ...runtime.session_weights import SessionStart, SessionWeights
from ..compat import stack, tf, variables
from ..graph.variables import describe, graph_variables
from ..guard import Guard, turn_on
from ..patching import Call
from .assignment_map import Request, resolve
from .graph_states import cover_graph
from .states import Sessions

Load = Callable[[str, Any], None]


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
        allow_missing: names, scopes or wildcard patterns of what may be newly initialised.
        fresh_head: initialise a variable outside the encoder anew if its size differs.
        grow_vocab: load the old rows of a vocabulary that has grown; new rows are initialised.
    """
    allowed = [allow_missing] if isinstance(allow_missing, str) else list(allow_missing)
    path = os.fsdecode(ckpt_dir_or_file)
    request = InitRequest(path, allowed, policy, fresh_head, grow_vocab, FUNCTION_OPTIONS)
    if guards_disabled() and not (allowed or fresh_head or grow_vocab):
        variables.load_by_tensorflow(path, assignment_map)
    else:
        _load(turn_on(), request, assignment_map, variables.load_by_tensorflow)


def on_tensorflows_own(guard: Guard, call: Call, path: Any, assignment_map: Any) -> None:
    is_covered = guard.covers_all or tf.get_default_graph() in guard.graphs
    if is_covered and not guard.state(Sessions).thread.is_loading:
        _load(guard, InitRequest(os.fsdecode(path)), assignment_map, call)
    else:
        call()


def _load(guard: Guard, request: InitRequest, assignment_map: Any, load: Load) -> None:
    """What TensorFlow would fail on is raised now. The rest waits, as more loads may follow."""
    monitor, sessions, plan = guard.monitor, guard.state(Sessions).thread, None
    mapping = assignment_map if isinstance(assignment_map, Mapping) else list(assignment_map)
    with monitor.reporter.checking("init_from_checkpoint", request.policy):
        graph, policy = cover_graph(guard, request.policy)
        requests, unknown = resolve(mapping)
        wanted = [(describe(each.parts[0], trainable=True), each.tensor) for each in requests]
        model = [v for v, _ in wanted] if tf.executing_eagerly() else graph_variables()
        request = request._replace(
            wanted=wanted, unknown=unknown, chosen=stack.is_warm_starting(), resumed=_resumed()
        )
        monitor.before_load(request.path)
        plan = plan_init(request, model, monitor.script.flags())
        monitor.reporter.announce(Report.of(() if guards_disabled() else plan.findings, policy))
    sessions.is_loading = True
    try:
        if plan and plan.assignment:
            _assign(load, plan.load.path, plan.assignment, requests)
        else:
            load(request.path, mapping)
    finally:
        sessions.is_loading = False
    if plan:
        graph.weights_policy = graph.weights_policy or request.policy
        graph.allow_missing += request.allow_missing
        graph.loads = overlaid(graph.loads, plan.load)
    if plan and tf.executing_eagerly() and not guards_disabled():
        weights = SessionWeights(monitor.script, graph, SessionStart())
        monitor.judge_session(weights, weights.before_session(model), policy)


def _resumed() -> str | None:
    call = stack.estimator_call()
    given = call and call.arguments["checkpoint_path"]
    return given or (call and latest_checkpoint(call.estimator.model_dir).prefix)


def _assign(load: Load, prefix: str, plan: Assignment, requests: Sequence[Request]) -> None:
    whole = {(variable.name, tensor.name) for variable, tensor in plan.whole}
    grown = {(variable.name, tensor.name): tensor for variable, tensor in plan.grown}
    rounds: list[dict[str, Any]] = []  # One tensor may go to several variables.
    for request in requests:
        key = (variables.saved_as(request.parts[0])[0], request.tensor)
        if key in grown:
            _load_old_rows(request, prefix, (grown[key].shape or (0,))[0] or 0)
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
        variables.set_initial_value(variable, value)
        first_row += rows
