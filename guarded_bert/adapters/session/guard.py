"""The guard of one session, plain or monitored. It sees every run, and adds no op."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable, Iterator, Mapping

from ...findings import Finding, Policy, Report, attempt
from ...findings.internal_errors import catch_internal_errors
from ...records.expectation import TRAIN
from .. import compat
from ..compat import tf
from ..explain import explain, note_causes
from ..job_state import Facts
from ..script_settings import check_settings
from ..vigil import Vigil
from .effects import Effects, effects_of, leaves, named
from .inputs import SessionInputs
from .surroundings import Surroundings
from .weights import SessionWeights

_TPU_PATIENCE = 3  # One run there is a whole loop, and the first also compiles.
_MOST_KINDS_OF_RUN = 256


class SessionGuard:
    def __init__(
        self,
        facts: Facts,
        graph: Any,
        policy: Policy | None,
        plan: compat.SessionPlan | None = None,
        *,
        inputs: bool = True,
    ) -> None:
        self.facts, self._graph = facts, graph
        self.policy = policy or facts.policy or Policy()
        self.around = Surroundings(plan, plan and compat.estimator_call())
        self.weights = SessionWeights(facts, self.around)
        self.vigil: Vigil | None = None
        self.undo: list[Callable[[], object]] = []  # What to do when the session closes.
        self.on_error: Callable[[Exception, bool], None] = self.raise_explained
        self._inputs = (
            SessionInputs(facts, graph, self.policy, self.around.mode) if inputs else None
        )
        self._effects: dict[object, tuple[Effects, object]] = {}
        self._routine: dict[object, object] = {}  # The latest step, which a repeat need not check.
        self._stepped = False
        self._prepared = False  # Whether a load or a new pipeline has come since the last step.
        self._handles: list[object] = []
        self._owner = threading.get_ident()
        self._lock = threading.RLock()

    def before_session(self) -> Report:
        """All that can be told before a monitored session restores or writes anything."""
        around, plan = self.around, self.around.plan
        report = Report()
        if self._inputs:
            report = self._report("the flags", lambda: check_settings(self.facts.job))
            report += self._inputs_report(self._first_inputs)
        report += self._weights_report(self.weights.before_session)
        if plan and plan.scaffold and not self.weights.is_settled:
            compat.around_init_fn(
                plan.scaffold, functools.partial(self._init, around.may_load_late)
            )
        return report

    def _first_inputs(self, inputs: SessionInputs) -> Report:
        call = self.around.call
        fetches = call.fetches if call else None
        if not call and self.around.mode == TRAIN:
            fetches = self._graph.get_collection(tf.GraphKeys.TRAIN_OP)[:1] or None
        effects = None if fetches is None else effects_of(self._graph, fetches)
        return inputs.before_session(effects, certain=call is not None)

    def _init(self, more_may_follow: bool, session: Any, init_fn: Callable[[], Any]) -> None:
        """The verdict comes before Estimator saves step 0, unless its hooks may load too."""
        self.attach(session)
        init_fn()
        if not more_may_follow:
            with self._graph.as_default():
                self.facts.job.announce(
                    self._weights_report(lambda: self.weights.before_step(None))
                )

    def attach(self, session: Any) -> None:
        """Hooks get no word of errors, but every step and every TPU infeed goes through `run`."""
        if "run" not in vars(session):
            run, close = session.run, session.close

            def closing() -> None:
                del session.run, session.close
                self.close()
                close()

            session.run, session.close = functools.partial(self.run, run), closing

    def close(self) -> None:
        while self.undo:
            self.undo.pop()()
        if self.vigil:
            self.vigil.stop()
        self.vigil = None

    def keep_vigil(self) -> Vigil:
        patience = _TPU_PATIENCE if self.around.on_tpu else 1
        self.vigil = self.vigil or Vigil(self.facts, self.policy, patience)
        self.vigil.read_on()
        return self.vigil

    def run(
        self,
        run: Callable[..., Any],
        fetches: Any,
        feed_dict: Any = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        is_owner = threading.get_ident() == self._owner
        effects: Effects | None = None
        fed: Mapping[str, Any] = {}
        if self._is_watching(is_owner):
            parts = leaves(fetches) + list(feed_dict if isinstance(feed_dict, dict) else ())
            identity = tuple(map(id, parts))
            if identity not in self._routine or self._prepared or (self.vigil and self.vigil.alarm):
                with self._lock, self.facts.job.shield("a run of the session", self.policy):
                    fed = named(feed_dict)
                    effects = self._before_run(fetches, fed)
                    if effects.is_step and not effects.handles:
                        self._routine = {identity: parts}
        clock = self.vigil.clock if self.vigil and is_owner else None
        if clock:
            clock.running = object()
        try:
            result = run(fetches, feed_dict, options, run_metadata)
        except Exception as error:
            if clock:
                clock.running = None  # Explaining may take a while, and is no stall.
            self._after_failure(error, effects, fed, is_owner)
            raise
        if clock:
            clock.running = None
        if effects and not effects.is_step:
            with self._lock, self.facts.job.shield("a run of the session", self.policy):
                self._after_preparing(effects, fed)
        return result

    def raise_explained(self, error: Exception, feeding: bool = False) -> None:
        explained = explain(error, [self.facts], self.policy)
        if explained:
            raise explained from error

    def _is_watching(self, is_owner: bool) -> bool:
        """An Estimator's session runs one thing, which was checked before it existed."""
        if self._inputs and not self.around.call:
            return True
        return is_owner and (not self.weights.is_settled or bool(self.facts.job.before_first_step))

    def _before_run(self, fetches: Any, fed: Mapping[str, Any]) -> Effects:
        parts = leaves(fetches)
        key = (*(part if isinstance(part, str) else id(part) for part in parts), *fed)
        is_new = key not in self._effects
        if is_new:
            if len(self._effects) > _MOST_KINDS_OF_RUN:  # A loop that makes a new op each time.
                self._effects.clear()
            with self._graph.as_default():
                self._effects[key] = (effects_of(self._graph, parts, fed), parts)
        effects = self._effects[key][0]
        handles = [fed.get(name) for name in effects.handles.values()]
        if effects.is_step and (is_new or self._prepared or handles != self._handles):
            with self._graph.as_default():
                self._before_step(effects, fed)
            self._handles = handles
        if self.vigil and self.vigil.alarm and not self.around.plan:
            self.vigil.raise_alarm()
        return effects

    def _before_step(self, effects: Effects, fed: Mapping[str, Any]) -> None:
        job, report = self.facts.job, Report()
        self._prepared = True  # A step that is stopped is checked again, should the script go on.
        if self._inputs and not self.around.call:
            if not (self._stepped or self.around.plan):
                report = self._report("the flags", lambda: check_settings(job))
                self._owner = threading.get_ident()
            report += self._inputs_report(lambda inputs: inputs.before_step(effects, fed))
        job.announce(report + self._weights_report(lambda: self.weights.before_step(effects)))
        self._stepped, self._prepared = True, False
        if self._inputs:
            self.keep_vigil()
        if job.before_first_step and (effects.reads or not tf.trainable_variables()):
            callback, job.before_first_step = job.before_first_step, None
            callback()

    def _after_preparing(self, effects: Effects, fed: Mapping[str, Any]) -> None:
        if effects.starts or (effects.writes and not self.weights.is_settled):
            self._prepared = True
            with self._graph.as_default():
                self.weights.note(effects, fed)
            if self._inputs:
                self._inputs.note(effects, fed)

    def _after_failure(
        self, error: Exception, effects: Effects | None, fed: Mapping[str, Any], is_owner: bool
    ) -> None:
        restores = [write for write in effects.writes if write.tensor] if effects else []
        if effects and restores:

            def causes() -> list[Finding]:
                with self._graph.as_default():
                    return list(self.weights.why_it_failed(effects, fed))

            note_causes(error, causes)
        # Saver.restore catches its own errors, and many a script tries one and goes on without.
        if not any(write.prefix.op.name in fed for write in restores):
            self.on_error(error, not is_owner)

    def _report(self, what: str, check: Callable[[], Iterator[Finding]]) -> Report:
        return Report.of(attempt(what, check), self.policy)

    def _weights_report(self, check: Callable[[], Iterator[Finding]]) -> Report:
        return Report.of(attempt("the weights", check), self.facts.weights_policy or self.policy)

    def _inputs_report(self, check: Callable[[SessionInputs], Report]) -> Report:
        faults: list[Finding] = []
        with catch_internal_errors("the input pipeline", faults.append):
            if self._inputs:
                return check(self._inputs)
        return Report.of(faults, self.policy)
