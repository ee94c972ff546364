"""One running job: what its guarded calls have learned, and what the user has been told."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import weakref
from typing import Any, Callable, ContextManager, Iterator, Sequence

from ..checkpoints.sources import Options, Source
from ..families.config import BertConfig
from ..findings import ERROR, NOTE, Coverage, Finding, Flags, Policy, Report
from ..findings.internal_errors import catch_internal_errors
from ..findings.log import logger, say
from ..findings.render import render
from ..records.input_check import InputCheck
from . import compat
from .compat import tf
from .errors import guard_error


@dataclasses.dataclass(eq=False)
class RunningJob:
    """A script under the launcher, a run of the trainer, or one guarded call."""

    launched: bool = False
    thorough: bool = False  # Read every record before the first step, whatever the scan budget.
    flags: Flags | None = None  # By default, the script's own.
    options: Options = dataclasses.field(default_factory=Options)  # Ours, among those flags.
    before_first_step: Callable[[], None] | None = None  # Called once all checks have passed.
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)  # Parsed by argparse.
    findings: list[Finding] = dataclasses.field(default_factory=list)  # All that were logged.
    coverage: dict[object, Coverage] = dataclasses.field(default_factory=dict)  # By what was read.
    eager: Facts | None = None
    training_input: InputCheck | None = None  # The latest.
    compared: set[object] = dataclasses.field(default_factory=set)  # Training and other inputs.
    has_probed: bool = False
    _lines: set[str] = dataclasses.field(default_factory=set)

    def tell(self, line: str) -> None:
        """Logs a line, unless it has been logged already."""
        if line not in self._lines:
            self._lines.add(line)
            say(line)

    def announce(self, report: Report) -> None:
        """Raises if there is an error. Otherwise logs what has not been logged yet."""
        if not report.ok:
            raise guard_error(report)
        for finding in report.findings:
            self.log(finding)

    def log(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)
            level = {NOTE: logger.info, ERROR: logger.error}.get(finding.severity, logger.warning)
            level("%s", render([finding]))

    def shield(self, what: str, policy: Policy | None = None) -> ContextManager[None]:
        """The net, with what it catches announced at once."""
        return catch_internal_errors(what, lambda fault: self.announce(Report.of([fault], policy)))

    def report(self) -> Report:
        """All that was logged and covered so far."""
        return Report.of(self.findings, coverage=sum(self.coverage.values(), Coverage()))


@dataclasses.dataclass(eq=False)
class Facts:
    """What is known of one graph, or of a job's eager code. It does not keep the graph alive."""

    job: RunningJob
    inputs: dict[object, InputCheck] = dataclasses.field(default_factory=dict)
    sources: Sequence[Source] = ()
    allow_missing: list[str] = dataclasses.field(default_factory=list)
    restored: str | None = None
    config: BertConfig | None = None  # If a builder was given one.
    policy: Policy | None = None  # The first that a guarded call was given.
    weights_policy: Policy | None = None
    watched: bool = False  # Whether a hook or a callback guards the loop.

    def policy_for(self, given: Policy | None) -> Policy:
        """A call's own policy, or else that of the hook or guarded estimator around it."""
        self.policy = self.policy or given
        return given or getattr(attached_hook(), "guard_policy", None) or Policy()

    @property
    def will_be_watched(self) -> bool:
        """Whether a guard is sure to see the loop that runs this."""
        in_session = self is not self.job.eager and (self.job.launched or attached_hook())
        return self.watched or bool(in_session)


_open: list[RunningJob] = []
_by_graph: weakref.WeakKeyDictionary[Any, Facts] = weakref.WeakKeyDictionary()

# An error does not say which graph it came from, so `explain_errors` looks at the latest ones.
recent: collections.deque[Facts] = collections.deque(maxlen=8)


def current_job() -> RunningJob:
    """Outside any job, a call is a job of its own."""
    return _open[-1] if _open else RunningJob()


@contextlib.contextmanager
def running(job: RunningJob | None = None) -> Iterator[RunningJob]:
    """Guarded calls inside this belong to one job: by default, the one that is running already."""
    job = job or current_job()
    _open.append(job)
    try:
        yield job
    finally:
        _open.remove(job)
        job.launched = job.launched and job in _open


def current_facts() -> Facts:
    """The default graph's facts. A traced function belongs to the code around it."""
    with tf.init_scope():
        if not tf.executing_eagerly():
            return facts_of(tf.get_default_graph())
    job = current_job()
    job.eager = job.eager or Facts(job)
    return _noted(job.eager)


def facts_of(graph: Any) -> Facts:
    return _noted(_by_graph.setdefault(graph, Facts(current_job())))


def _noted(facts: Facts) -> Facts:
    with contextlib.suppress(ValueError):
        recent.remove(facts)
    recent.append(facts)
    return facts


def estimator_call() -> compat.EstimatorCall | None:
    """The Estimator method that is running. Any guarded call may ask, so it has its own net."""
    call = None
    with current_job().shield("the Estimator's call"):
        call = compat.estimator_call()
    return call


def attached_hook() -> Any | None:
    """The GuardHook that the running Estimator call was given."""
    call = estimator_call()
    hooks = (call.arguments["hooks"] or ()) if call else ()
    return next((hook for hook in hooks if hasattr(hook, "guard_policy")), None)
