"""`init_from_checkpoint`, checked against the checkpoint's bytes and the graph's variables."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable, Collection, Mapping, Sequence

from ...checkpoints.latest import latest_checkpoint
from ...checkpoints.load_report import FUNCTION_OPTIONS
from ...checkpoints.shape_mismatch import Assignment
from ...findings import Policy
from ...findings.policy import guards_disabled
from ...runtime.events import InitRequest, SessionSetup
from ..compat import tf, variables
from ..graph.variables import describe, graph_variables
from ..guard import Guard, turn_on
from ..patching import Call
from .assignment_map import Request, resolve
from .estimator_calls import estimator_call
from .graph_states import Building, cover_graph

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
    """Does what `tf.train.init_from_checkpoint` does, and checks that the weights really load.

    Args:
        ckpt_dir_or_file: a checkpoint's prefix, or a folder with a `checkpoint` state file.
        assignment_map: which tensor goes to which variable, in any form that TensorFlow takes.
        allow_missing: names, scopes or wildcard patterns of what may be newly initialised.
        policy: how strict the guard is for this graph.
        fresh_head: initialise a variable outside the encoder anew if its size differs.
        grow_vocab: load the old rows of a vocabulary that has grown; new rows are initialised.

    Raises:
        GuardError: for a wrong path, name or shape. Damaged data, and weights that would stay
            random, are raised later: when the graph is finalized, or at the first step.
    """
    allowed = [allow_missing] if isinstance(allow_missing, str) else list(allow_missing)
    path = os.fsdecode(ckpt_dir_or_file)
    request = InitRequest(path, allowed, policy, fresh_head, grow_vocab, FUNCTION_OPTIONS)
    if guards_disabled() and not (allowed or fresh_head or grow_vocab):
        variables.load_by_tensorflow(path, assignment_map)
    else:
        _load(turn_on(), request, assignment_map, variables.load_by_tensorflow)


def on_tensorflows_own(guard: Guard, call: Call, path: Any, assignment_map: Any) -> None:
    """Guards a call of TensorFlow's own `init_from_checkpoint`."""
    is_covered = guard.covers_all or tf.get_default_graph() in guard.graphs
    if is_covered and not guard.state(Building).is_loading:
        _load(guard, InitRequest(os.fsdecode(path)), assignment_map, call)
    else:
        call()


def on_warm_start(guard: Guard, call: Call, *_: Any, **__: Any) -> None:
    """Marks the loads inside as chosen by a pattern, so that what they leave out is no fault."""
    building = guard.state(Building)
    building.is_warm_starting = True
    try:
        call()
    finally:
        building.is_warm_starting = False


def _load(guard: Guard, request: InitRequest, assignment_map: Any, load: Load) -> None:
    """Plans a load and has `load` make it. If the guard fails, TensorFlow gets the map as it is."""
    loads, building, plan = guard.process.loads, guard.state(Building), None
    mapping = assignment_map if isinstance(assignment_map, Mapping) else list(assignment_map)
    load_as_given = functools.partial(load, request.path, mapping)
    building.is_loading = True
    try:
        with guard.process.checking("init_from_checkpoint", request.policy):
            graph, policy = cover_graph(guard, request.policy)
            requests, unknown = resolve(mapping)
            wanted = [(describe(each.parts[0], trainable=True), each.tensor) for each in requests]
            model = [v for v, _ in wanted] if tf.executing_eagerly() else graph_variables()
            request = request._replace(
                wanted=wanted,
                unknown=unknown,
                chosen=building.is_warm_starting,
                resumed=_resumed(guard),
            )
            try_loader = functools.partial(_provoke_error, load, load_as_given, requests)
            plan = loads.before_init(request, model, policy, try_loader)
        if plan and plan.assignment:
            _assign(load, plan.load.path, plan.assignment, requests)
        else:
            load_as_given()
    finally:
        building.is_loading = False
    if plan:
        loads.after_init(graph, request, plan)
    if plan and tf.executing_eagerly() and not guards_disabled():
        loads.on_graph_complete(SessionSetup(graph, lambda: model), policy)


def _provoke_error(
    load: Load, load_as_given: Callable[[], None], requests: Sequence[Request], plan: Any
) -> None:
    """Has TensorFlow raise its own error for a faulty load, and loads nothing that it would take.

    TensorFlow takes a wrong shape from a map of scopes, which would spoil the script's next try.
    """
    if plan.assignment is None:
        load_as_given()
        return
    pairs = plan.load.mismatched
    misfits = {(v.name, tensor.name) for v, tensor in pairs if v.shape != tensor.shape}
    for request in requests:
        name = variables.saved_as(request.parts[0])[0]
        if (name, request.tensor) in misfits and not request.partitioned:
            load(plan.load.path, {request.tensor: request.target})


def _resumed(guard: Guard) -> str | None:
    """Returns the checkpoint that Estimator is going to restore, in place of any initializer."""
    call = estimator_call(guard)
    if call is None:
        return None
    given = call.arguments.get("checkpoint_path")
    return given or latest_checkpoint(call.estimator.model_dir).prefix


def _assign(load: Load, prefix: str, plan: Assignment, requests: Sequence[Request]) -> None:
    """Sets the initializers as planned, which may leave out a head or grow a table."""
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
    """Starts a table from the checkpoint's rows, followed by newly initialised ones."""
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
