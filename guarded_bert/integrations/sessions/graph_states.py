"""Covering the default graph, for the functions that a script calls while it builds one."""

from __future__ import annotations

import json
import os
from typing import Any, Sequence

from ...findings import Policy, Report
from ...records.expectation import EVALUATE
from ...runtime.events import GraphState
from ..compat import sessions, stack, tf
from ..guard import Guard


def hook_policies(hooks: Sequence[Any] | None) -> list[Policy | None]:
    """Of the GuardHooks among them, whose class cannot be named without importing TensorFlow."""
    return [hook.guard_policy for hook in hooks or () if hasattr(hook, "guard_policy")]


def policy_around(guard: Guard, call: stack.EstimatorCall | None) -> Policy | None:
    """That of the hook or the guarded estimator whose call is running."""
    if call is None:
        return None
    given = (*hook_policies(call.arguments["hooks"]), guard.covered.get(call.estimator))
    return next(filter(None, given), None)


def cover_graph(guard: Guard, policy: Policy | None) -> tuple[GraphState, Policy]:
    """With the policy for a call that was given this one. A traced function is not a graph."""
    with tf.init_scope():
        graph = None if tf.executing_eagerly() else tf.get_default_graph()
    state = GraphState() if graph is None else guard.graphs.setdefault(graph, GraphState())
    state.policy = state.policy or policy
    return state, policy or policy_around(guard, stack.estimator_call()) or guard.policy


def global_batch() -> int:
    """What one step of an evaluation on a TPU takes; otherwise 0."""
    call = stack.estimator_call()
    setup = (
        sessions.tpu_setup(call.estimator, call.mode) if call and call.mode == EVALUATE else None
    )
    return (setup and setup.batch_size) or 0


def announce(guard: Guard, graph: GraphState, report: Report) -> None:
    """Workers wait for ever for a chief that stops before it has initialised the variables."""
    if report.ok or tf.executing_eagerly() or not _leads_workers():
        guard.monitor.reporter.announce(report)
    else:
        graph.postponed += report


def _leads_workers() -> bool:
    config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    cluster, task = config.get("cluster", {}), config.get("task", {})
    leader = next((name for name in ("chief", "master") if name in cluster), "worker")
    is_first = (task.get("type"), int(task.get("index", 0))) == (leader, 0)
    return is_first and "ps" in cluster and len(cluster.get("worker", ())) > (leader == "worker")
