"""The patches of graph mode."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from typing import Any

from ...runtime.session_weights import SessionStart, SessionWeights
from ..compat import sessions, stack, tf, variables, versions
from ..graph.variables import graph_variables
from ..guard import Guard
from ..patching import Call, Patch
from .graph_states import hook_policies, policy_around
from .init_checkpoint import on_tensorflows_own
from .monitored import GuardedMonitoredSession
from .session import GuardedSession, is_end
from .states import Sessions


def patches(_: str) -> list[Patch]:
    return [
        Patch(versions.SESSION, "BaseSession.run", _run),
        Patch(versions.SESSION, "BaseSession.close", _close),
        Patch(versions.SESSION, "Session.__exit__", _leave),
        Patch(versions.MONITORED_SESSION, sessions.MONITORED_INIT, _create),
        Patch(versions.MONITORED_SESSION, sessions.MONITORED_CLOSE, _close_monitored),
        Patch(versions.HOOKS, "NanTensorHook.after_run", _after_loss),
        Patch(versions.SAVER, "Saver.save", _save),
        Patch(versions.CHECKPOINT_UTILS, sessions.INIT_FROM_CHECKPOINT, on_tensorflows_own),
        Patch(versions.MANAGEMENT, "latest_checkpoint", _look_up),
        Patch(versions.GRAPHS, "Graph.finalize", _finalize),
    ]


def _guarded(guard: Guard, session: Any) -> GuardedSession | None:
    state = guard.state(Sessions)
    found = state.guarded.get(session)
    if found or session in state.guarded:
        return found
    graph, creating = session.graph, state.thread.creating
    if hasattr(graph, "is_guards_own"):
        found = None
    elif creating and creating.graph is graph:
        found = creating
    elif session in guard.covered or graph in guard.graphs or guard.covers_all:
        built = guard.graphs.get(graph)
        policy = guard.covered.get(session) or (built and built.policy) or guard.policy
        found = GuardedSession(guard, graph, policy, sessions.threads_of(session))
        weakref.finalize(session, guard.monitor.abandon, found.loop)
    else:
        return None
    state.guarded[session] = found
    return found


def _run(
    guard: Guard,
    call: Call,
    session: Any,
    fetches: Any,
    feed_dict: Any = None,
    options: Any = None,
    run_metadata: Any = None,
) -> Any:
    guarded = _guarded(guard, session)
    return (
        guarded.run(call, session, fetches, feed_dict, options, run_metadata) if guarded else call()
    )


def _close(guard: Guard, call: Call, session: Any) -> None:
    _end_plain(guard, call, session, failed=False)


def _leave(guard: Guard, call: Call, session: Any, kind: Any, *_: Any) -> None:
    """TensorFlow closes the session on another thread, where a finding would be lost."""
    _end_plain(guard, call, session, failed=kind is not None)


def _end_plain(guard: Guard, call: Call, session: Any, *, failed: bool) -> None:
    guarded = guard.state(Sessions).guarded.get(session)
    try:
        if type(guarded) is GuardedSession:
            guard.state(Sessions).guarded[session] = None
            guarded.close(failed=failed)
    finally:
        call()


def _create(guard: Guard, call: Call, session: Any, *_: Any, **__: Any) -> None:
    bound, state, around = call.bound(), guard.state(Sessions), stack.estimator_call()
    hooks = list(bound.arguments["hooks"] or ())
    built, given = guard.graphs.get(tf.get_default_graph()), hook_policies(hooks)
    if not (given or built or guard.covers_all or (around and around.estimator in guard.covered)):
        call()
        return
    policies = (*given, policy_around(guard, around), built.policy if built else None, guard.policy)
    plan = sessions.SessionPlan.of(bound.arguments["session_creator"], hooks)
    guarded = GuardedMonitoredSession(guard, next(filter(None, policies)), plan, around)
    checking = guard.monitor.reporter.checking

    class Begin(tf.train.SessionRunHook):
        def begin(self) -> None:
            with checking("the session", guarded.loop.policy):
                guarded.before_session()

    class Created(tf.train.SessionRunHook):
        def after_create_session(self, session: Any, coord: Any) -> None:
            state.guarded[session] = guarded  # After a preemption there is a new one.
            with checking("the session", guarded.loop.policy):
                guarded.after_create_session(session)

    # The other hooks add ops as they begin, and save as soon as there is a session.
    bound.arguments["hooks"] = [Created(), *hooks, Begin()]
    state.guarded[session], outer, state.thread.creating = guarded, state.thread.creating, guarded
    try:
        call(*bound.args, **bound.kwargs)
    except Exception as error:
        guarded.close(failed=True)
        guard.monitor.reporter.announce(guarded.state.postponed, error)
        guard.monitor.on_error(error, guarded.loop)
        raise
    finally:
        state.thread.creating = outer


def _close_monitored(guard: Guard, call: Call, session: Any, exception_type: Any = None) -> None:
    guarded, failed = guard.state(Sessions).guarded.pop(session, None), True
    swallowed = sys.exc_info()[1]
    try:
        call()
        if guarded and isinstance(swallowed, tf.errors.OutOfRangeError) and not is_end(swallowed):
            guard.monitor.on_error(swallowed, guarded.loop)  # A hook has read a short file, say.
        failed = exception_type is not None or isinstance(swallowed, GeneratorExit)
    finally:
        if guarded:
            guarded.close(failed=failed)


def _after_loss(guard: Guard, call: Call, hook: Any, context: Any, values: Any) -> None:
    """Listening to the hook that has the loss already costs less than fetching it again."""
    guarded = guard.state(Sessions).guarded.get(context.session)
    if guarded and not guarded.loop.is_own:
        guarded.loop.losses.add(guarded.loop.steps, values.results.sum())
        if guarded.loop.losses.is_due(guarded.loop.steps):
            guarded.loop.losses.look(guarded.loop.steps)
    with guard.explaining(guarded.loop) if guarded else contextlib.nullcontext():
        call()


def _save(guard: Guard, call: Call, saver: Any, sess: Any, *_: Any, **__: Any) -> Any:
    prefix, guarded = call(), None if sess is None else guard.state(Sessions).guarded.get(sess)
    if guarded and isinstance(prefix, (str, bytes)):
        weights = guarded.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
        names = {variables.saved_as(weight)[0] for weight in weights}
        guard.monitor.on_save(os.fsdecode(prefix), names, guarded.loop.policy)
    return prefix


def _look_up(guard: Guard, call: Call, checkpoint_dir: Any, latest_filename: Any = None) -> Any:
    found = call()
    is_the_scripts = guard.covers_all and not (latest_filename or stack.estimator_call())
    if found is None and is_the_scripts and checkpoint_dir:
        guard.monitor.on_no_checkpoint(os.fsdecode(checkpoint_dir))
    return found


def _finalize(guard: Guard, call: Call, graph: Any) -> None:
    """No load can follow, unless a session is being made, whose own verdict comes."""
    built = guard.graphs.get(graph)
    if built and built.loads and not (graph.finalized or guard.state(Sessions).thread.creating):
        with graph.as_default():
            weights = SessionWeights(guard.monitor.script, built, SessionStart())
            findings = weights.before_session(graph_variables())
            policy = built.weights_policy or built.policy or guard.policy
            guard.monitor.judge_session(weights, findings, policy)
    call()
