"""Where the guards meet a script that knows nothing of them."""

from __future__ import annotations

import functools
import inspect
import weakref
from typing import Any

from .. import compat
from ..job_state import RunningJob, current_job, facts_of
from ..restore.init_checkpoint import Wishes, load_guarded
from ..script_flags import arguments_in
from ..session.estimator import METHODS, guarded_method
from ..session.guard import SessionGuard
from .attach import Function, Patch


def core_patches(job: RunningJob) -> list[Patch]:
    sessions = _PlainSessions()
    return [
        Patch("argparse", "ArgumentParser.parse_known_args", functools.partial(_noting, job)),
        Patch(*compat.SESSION_INIT, _with_hook, essential=True),
        Patch(*compat.CHECKPOINT_INIT, _with_checks, essential=True),
        Patch(*compat.SESSION_RUN, sessions.running, essential=True),
        Patch(*compat.SESSION_CLOSE, sessions.closing),
        *(
            Patch(
                module, f"{cls}.{mode}", functools.partial(guarded_method, mode=mode, policy=None)
            )
            for module, cls in compat.ESTIMATOR_CLASSES
            for mode in METHODS
        ),
    ]


class _PlainSessions:
    """On the class, since a wrapper on a session would keep its memory from being freed."""

    def __init__(self) -> None:
        self._guards: weakref.WeakKeyDictionary[Any, SessionGuard] = weakref.WeakKeyDictionary()

    def running(self, run: Function) -> Function:
        def guarded(session: Any, *args: Any, **kwargs: Any) -> Any:
            guard = None if "run" in vars(session) else self._guard_of(session)
            if guard is None:  # It has a guard of its own.
                return run(session, *args, **kwargs)
            return guard.run(functools.partial(run, session), *args, **kwargs)

        return guarded

    def _guard_of(self, session: Any) -> SessionGuard | None:
        if session not in self._guards:
            with current_job().shield("the session"):
                if not compat.session_plan():
                    guard = SessionGuard(facts_of(session.graph), session.graph, None)
                    self._guards[session] = guard
                    weakref.finalize(session, guard.close)
        return self._guards.get(session)

    def closing(self, close: Function) -> Function:
        def guarded(session: Any) -> None:
            guard = self._guards.pop(session, None)
            if guard:
                guard.close()
            close(session)

        return guarded


def _with_hook(init: Function) -> Function:
    signature = inspect.signature(init)
    signature.parameters["hooks"]  # A KeyError here means that the name has moved.

    def hooked(*args: Any, **kwargs: Any) -> None:
        from ..session.hook import GuardHook

        call = signature.bind(*args, **kwargs)
        hooks = list(call.arguments["hooks"] or ())
        if not any(isinstance(hook, GuardHook) for hook in hooks):
            call.arguments["hooks"] = [*hooks, GuardHook()]
        init(*call.args, **call.kwargs)

    return hooked


def _with_checks(load: Function) -> Function:
    inspect.signature(load).bind("path", {})  # A TypeError here means that it has changed.

    def checked(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
        load_guarded(ckpt_dir_or_file, assignment_map, Wishes(), load)

    return checked


def _noting(job: RunningJob, parse: Function) -> Function:
    def noting(parser: Any, *args: Any, **kwargs: Any) -> Any:
        namespace, rest = parse(parser, *args, **kwargs)
        with job.shield("the flags"):
            job.arguments.update(arguments_in(namespace, compat.long_options(parser)))
        return namespace, rest

    return noting
