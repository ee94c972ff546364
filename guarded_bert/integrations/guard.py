"""The guard of this process: its monitor, its patches, and what they cover.

Every entry point turns on the same integrations. They differ only in what they cover: the whole
process, or a graph, a session, an estimator, a model or one call.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import threading
import weakref
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, TypeVar

from ..findings import Policy, Report, internal_errors, unchecked
from ..findings.policy import guards_disabled
from .compat import versions
from .patching import Patch, Patcher

if TYPE_CHECKING:
    from ..runtime.events import GraphState
    from ..runtime.monitor import RunMonitor

State = TypeVar("State")


class Integration(NamedTuple):
    name: str  # As a message calls it.
    packages: tuple[str, ...]  # Each gets the patches once it is imported.
    module: str  # Has `patches(package)`.
    since: tuple[int, int] = (1, 14)  # The oldest TensorFlow that it supports.


_ESTIMATOR = "tensorflow_estimator.python.estimator"
INTEGRATIONS = (
    Integration("sessions", ("tensorflow",), "sessions.patches"),
    Integration(
        "Estimator",
        (f"{_ESTIMATOR}.estimator", f"{_ESTIMATOR}.tpu.tpu_estimator"),
        "sessions.estimator",
    ),
    Integration("eager code", ("tensorflow",), "eager.patches", (2, 10)),
    Integration("Keras", ("keras", "tf_keras"), "eager.keras", (2, 10)),
    Integration(
        "pretrained models",
        ("transformers.modeling_tf_utils", "tensorflow_hub"),
        "eager.libraries",
        (2, 10),
    ),
)


class Guard:
    def __init__(self) -> None:
        self._monitor: RunMonitor | None = None
        self.policy = Policy()
        self.covers_all = False
        self.has_failed = False  # Whether the script is ending on an uncaught error.
        self.arguments: dict[str, Any] = {}  # What argparse has parsed.
        self.on_monitor: Callable[[RunMonitor], object] = bool
        self.covered: weakref.WeakKeyDictionary[Any, Policy | None] = weakref.WeakKeyDictionary()
        self.graphs: weakref.WeakKeyDictionary[Any, GraphState] = weakref.WeakKeyDictionary()
        self._states: dict[type, Any] = {}
        self._patcher = Patcher(self, self._on_fault)
        self._lock = threading.RLock()

    @property
    def monitor(self) -> RunMonitor:
        """Made on first use: it imports NumPy, whose settings a script may yet want to make."""
        if self._monitor:
            return self._monitor
        with self._lock:
            if self._monitor is None:
                from ..runtime.monitor import RunMonitor
                from .errors import guard_error

                self._monitor = RunMonitor(guard_error)
                self._monitor.script.arguments = self.arguments
                self._monitor.own_loop.policy = self.policy
                self._monitor.script.is_watched = self.covers_all
                self.on_monitor(self._monitor)
            return self._monitor

    @property
    def is_used(self) -> bool:
        return self._monitor is not None

    def state(self, kind: type[State]) -> State:
        """What an integration keeps for as long as the guard is on."""
        return self._states.get(kind) or self._states.setdefault(kind, kind())

    def policy_of(self, target: object) -> Policy | None:
        """None if the guard does not cover the target."""
        if target in self.covered:
            return self.covered[target] or self.policy
        return self.policy if self.covers_all else None

    def attach(self, integration: Integration) -> None:
        import wrapt

        for package in integration.packages:
            wrapt.register_post_import_hook(
                functools.partial(self._attach, integration, package), package
            )

    def apply(self, patches: list[Patch]) -> str | None:
        return self._patcher.apply(patches)

    def close(self) -> None:
        self._patcher.undo()
        if self._monitor:
            self._monitor.close()

    @contextlib.contextmanager
    def explaining(self, loop: Any = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.monitor.on_error(error, loop)
            raise

    def _attach(self, integration: Integration, package: str, _: ModuleType) -> None:
        if not self._patcher.is_on:  # An import hook cannot be taken back.
            return
        try:
            why = self._try_to_attach(integration, package)
        except Exception as error:
            why = internal_errors.finding_for("", error).message.partition(": ")[2]
        if why:
            help = "`guarded-bert check` checks records and checkpoints without TensorFlow"
            self.monitor.reporter.judge([unchecked(integration.name, why, help=help)], None)
            if self.monitor.dry_run:
                self.monitor.dry_run.give_up("the guard cannot see this TensorFlow's steps")

    def _try_to_attach(self, integration: Integration, package: str) -> str | None:
        version = versions.tensorflow_version()
        if version is None or version[0] < integration.since[0]:  # It has no such thing to guard.
            return None
        if version < integration.since:
            return "that needs TensorFlow {}.{} or later".format(*integration.since)
        self.monitor.inputs.records.is_tensorflow_1 = version[0] == 1
        module = importlib.import_module(f"{__package__}.{integration.module}")
        missing = self.apply(module.patches(package))
        return missing and "TensorFlow {}.{} has no {}".format(*version, missing)

    def _on_fault(self, what: str, error: Exception) -> None:
        fault = internal_errors.finding_for(f"a call of {what}", error)
        self.monitor.reporter.announce(Report.of([fault], self.policy))


_active: list[Guard] = []  # None or one.


def active_guard() -> Guard | None:
    return _active[0] if _active else None


def turn_on() -> Guard:
    """With GUARDED_BERT_DISABLE, a guard that patches nothing."""
    if guards_disabled():
        return Guard()
    if not _active:
        _active.append(Guard())
        atexit.register(_active[0].close)
        for integration in INTEGRATIONS:
            _active[0].attach(integration)
    return _active[0]


def uninstall() -> None:
    """Removes every patch, whichever function of this package made it, and ends its threads."""
    while _active:
        guard = _active.pop()
        atexit.unregister(guard.close)
        guard.close()
