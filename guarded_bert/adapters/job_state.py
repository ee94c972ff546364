"""What the guarded calls in one graph have learned, and how a report reaches the user."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import weakref
from typing import Any, Iterator

from ..findings import ERROR, NOTE, Finding, GuardError, Policy, Report, guard_fault
from ..findings.log import logger, say
from ..findings.render import render
from ..records.input_check import InputCheck
from ..weights.verdict import Source
from . import compat
from .compat import tf
from .errors import guard_error


@dataclasses.dataclass(eq=False)
class Ledger:
    """It holds no tensor, so it does not keep its graph alive."""

    inputs: dict[object, InputCheck] = dataclasses.field(default_factory=dict)
    streams: set[object] = dataclasses.field(default_factory=set)  # Those that were judged.
    sources: dict[str, Source] = dataclasses.field(default_factory=dict)  # By prefix.
    allow_missing: list[str] = dataclasses.field(default_factory=list)
    restored: str | None = None
    policy: Policy | None = None  # The first that a guarded call was given.
    weights_policy: Policy | None = None
    weights_judged: bool = False  # By the hook, which knows more than the graph's finalize does.
    verdict_pending: bool = False
    said: list[object] = dataclasses.field(default_factory=list)

    def tell(self, line: str) -> None:
        """Logs a line, unless it has been logged already."""
        if self._is_news(line):
            say(line)

    def announce(self, report: Report) -> None:
        """Raises if there is an error. Otherwise logs what has not been logged yet."""
        if not report.ok:
            raise guard_error(report)
        for finding in report.findings:
            if self._is_news(finding):
                log_finding(finding)

    def _is_news(self, item: object) -> bool:
        said = self.said if _said_by_job is None else _said_by_job
        is_news = item not in said
        if is_news:
            said.append(item)
        return is_news


_by_graph: weakref.WeakKeyDictionary[Any, Ledger] = weakref.WeakKeyDictionary()
_said_by_job: list[object] | None = None

# An error does not say which graph it came from, so `explain_errors` looks at the latest ones.
recent: collections.deque[Ledger] = collections.deque(maxlen=8)


def current_ledger() -> Ledger:
    """The default graph's ledger. Eager code has no graph, and gets a new one."""
    ledger = (
        Ledger()
        if tf.executing_eagerly()
        else _by_graph.setdefault(tf.get_default_graph(), Ledger())
    )
    if ledger not in recent:
        recent.append(ledger)
    return ledger


@contextlib.contextmanager
def as_one_job() -> Iterator[None]:
    """Within this, training and evaluation do not repeat each other's findings."""
    global _said_by_job
    before, _said_by_job = _said_by_job, []
    try:
        yield
    finally:
        _said_by_job = before


def log_finding(finding: Finding) -> None:
    log = {NOTE: logger.info, ERROR: logger.error}.get(finding.severity, logger.warning)
    log("%s", render([finding]))


@contextlib.contextmanager
def shielded(what: str) -> Iterator[None]:
    """Keeps a fault in the guard from ending the job, and says what went unchecked."""
    try:
        yield
    except GuardError:
        raise
    except Exception as error:
        log_finding(guard_fault(what, error))


def attached_hook() -> Any | None:
    """The GuardHook that the running Estimator call was given."""
    call = compat.estimator_call()
    hooks = (call.arguments["hooks"] or ()) if call else ()
    return next((hook for hook in hooks if hasattr(hook, "guard_policy")), None)


def policy_for(given: Policy | None, ledger: Ledger) -> Policy:
    """A call's own policy, or else that of the hook or guarded estimator around it."""
    ledger.policy = ledger.policy or given
    return given or getattr(attached_hook(), "guard_policy", None) or Policy()
