"""Where each variable of eager code got its value, and the verdict on its loads at the first step.

A variable goes by a key that stays the same whichever wrapper holds it.
"""

from __future__ import annotations

import collections
import dataclasses
import gc
from typing import Callable, Collection, Iterator, Mapping, NamedTuple, Sequence

from ..checkpoints.check_load import check_load
from ..checkpoints.load_report import LoadReport, WeightsSummary, folded
from ..families.variables import Variable
from ..findings import ERROR, WARNING, Finding, Flags, Policy, Report
from ..findings.text import plural

Weights = Mapping[str, Variable]  # By key.

_ASSIGNED, _TRAINED = object(), object()


class LoadState(NamedTuple):
    weights: Weights  # All that the load was asked to fill, named as in the report.
    report: LoadReport
    findings: Sequence[Finding] = ()  # On the file, for what has been built since.
    untracked: Mapping[str, Variable] = {}  # The model has these, and the loader cannot see them.

    @property
    def loaded_keys(self) -> set[str]:
        return {key for key, weight in self.weights.items() if weight.name in self.report.loaded}


@dataclasses.dataclass(eq=False)
class Load:
    state: LoadState
    policy: Policy
    allow_missing: Collection[str] = ()
    # TensorFlow defers what is not built yet, so a restore's state changes. None: it is gone.
    refresh: Callable[[], LoadState | None] = lambda: None
    is_alive: Callable[[], bool] = bool
    on_finding: Callable[[], object] = bool
    is_known_to_script: bool = False  # It has caught TensorFlow's own assertion.
    was_used: bool = False
    has_stopped_a_call: bool = False

    @property
    def path(self) -> str:
        return self.state.report.path


def overwritten(variables: Sequence[Variable], path: str, help: str) -> Finding:
    count = len(variables)
    return Finding(
        "weights-not-loaded",
        f"the initializer overwrites all {plural(count, 'variable')} that the checkpoint supplies",
        path=path,
        name=variables[0].shown,
        expected=count,
        found=0,
        count=count,
        help=help,
    )


class WeightOrigins:
    def __init__(self) -> None:
        self.pending: list[Load] = []  # Those that no step has come after yet.
        self.has_trained = False
        self.has_news = False  # Whether a load has come since the latest first step.
        self._origins: dict[str, object] = {}  # A path, or one of the marks above.
        self._initialised_again: set[str] = set()

    def on_load(self, load: Load) -> None:
        loaded = load.state.loaded_keys
        self._origins.update(dict.fromkeys(loaded, load.path))
        self._initialised_again -= loaded
        self.has_news = True
        self.pending = [*(each for each in self.pending if not _replaces(load, each)), load]

    def on_assign(self, key: str, *, is_initial_value: bool) -> None:
        if is_initial_value:
            self._initialised_again.update([key] if self._origins.pop(key, None) else [])
        else:
            self._origins.setdefault(key, _ASSIGNED)
            self._initialised_again.discard(key)

    def on_call(self, keys: Collection[str]) -> None:
        """A model has been called outside any step."""
        for load in self.pending:
            load.was_used |= not load.state.weights.keys().isdisjoint(keys)

    def on_training(self, keys: Collection[str]) -> None:
        self.has_trained = True
        for key in keys:
            self._origins.setdefault(key, _TRAINED)

    def is_random(self, weights: Weights) -> bool:
        return self._origins.keys().isdisjoint(weights)

    def due(self, weights: Weights | None) -> list[Load]:
        """The loads that concern a step with these weights, or all of them."""
        for load in self.pending:
            earlier, load.state = load.state.loaded_keys, load.refresh() or load.state
            self._origins.update(dict.fromkeys(load.state.loaded_keys - earlier, load.path))
        return [
            load
            for load in self.pending
            if load.state.weights
            if (
                not load.has_stopped_a_call  # The script has caught that error.
                if weights is None
                else not weights.keys().isdisjoint(load.state.weights)
            )
        ]

    def judge(self, load: Load, flags: Flags) -> Report:
        state, own = load.state, load.state.loaded_keys
        variables = [
            weight._replace(start="data") if key in self._origins and key not in own else weight
            for key, weight in state.weights.items()
        ]
        is_by_hand = all(self._origins.get(key) is _ASSIGNED for key in state.weights)
        findings = [*state.findings, *self._untracked(load)]
        if own and own <= self._initialised_again:
            lost = [state.weights[key] for key in own]
            findings.append(overwritten(lost, load.path, "load the weights after that reset"))
        elif not is_by_hand:
            findings += check_load(variables, [state.report], load.allow_missing, flags)
        if load.is_known_to_script:
            why = "the script caught TensorFlow's assertion about this, and went on"
            findings = [finding.softened(why) for finding in findings]
        return Report.of(findings, load.policy)

    def left_behind(self, weights: Weights) -> Iterator[Finding]:
        """For a step whose weights are all random: a load into another copy of its model."""
        shapes = collections.Counter(weight.shape for weight in weights.values())
        for load in self.pending:
            loaded = [load.state.weights[key] for key in load.state.loaded_keys]
            is_alike = not collections.Counter(weight.shape for weight in loaded) - shapes
            is_most = 2 * sum(w.size for w in loaded) > sum(w.size for w in weights.values())
            is_trained = any(self._origins.get(key) != load.path for key in load.state.loaded_keys)
            if is_alike and is_most and not (load.was_used or is_trained or self.has_trained):
                gc.collect()
                yield Finding(
                    "weights-not-loaded",
                    "the model that was loaded is not the one that the step uses",
                    WARNING if load.is_alive() else ERROR,
                    path=load.path,
                    expected=len(loaded),
                    found=0,
                    count=len(weights),
                    notes=(f"all {plural(len(weights), 'variable')} of the step are still random",),
                    help="load the weights after the model is built or cloned for the last time",
                )

    def summary(self, weights: Weights) -> WeightsSummary:
        origins = [self._origins.get(key) for key in weights]
        files = collections.Counter(origin for origin in origins if isinstance(origin, str))
        new = [weight for weight, origin in zip(weights.values(), origins) if origin is None]
        return WeightsSummary(files, origins.count(_ASSIGNED), new, list(weights.values()))

    def _untracked(self, load: Load) -> Iterator[Finding]:
        new = [w for key, w in load.state.untracked.items() if key not in self._origins]
        if new:
            yield Finding(
                "weights-not-loaded",
                f"{plural(len(new), 'variable')} of the model would stay random",
                WARNING,
                path=load.path,
                count=len(new),
                notes=(
                    f"not loaded: {folded(new, list(load.state.weights.values()))}",
                    "tf.train.Checkpoint neither saves nor restores Keras 3 layers that are held "
                    "in a list or a dict",
                ),
                help="use the model's save_weights and load_weights",
                follows_from=("weights-not-loaded",),
            )


def _replaces(later: Load, earlier: Load) -> bool:
    """As when a script tries one root or file, and then another."""
    loaded, asked = later.state.loaded_keys, earlier.state.weights.keys()
    is_second_try = not earlier.state.loaded_keys and not loaded.isdisjoint(asked)
    return is_second_try or (bool(asked) and asked <= loaded) or not (asked or earlier.is_alive())
