"""Attaching every guard to a script that knows nothing of them."""

from __future__ import annotations

import argparse
import functools
import inspect
import weakref
from types import ModuleType
from typing import Any, Callable

from ...findings import Policy, unchecked
from .. import compat, script_flags
from ..data.inputs import check_pipeline
from ..job_state import current_ledger, log_finding
from ..restore.init_checkpoint import Options, load_guarded
from ..session.estimator import METHODS, guarded_method
from .import_watch import ImportWatch

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]

_ESSENTIAL = (compat.SESSION_INIT, compat.CHECKPOINT_INIT)


class Launcher:
    def __init__(self) -> None:
        self._reads_records = False
        self._iterated: weakref.WeakSet[Any] = weakref.WeakSet()
        self._attached: set[tuple[str, str]] = set()
        self._gave_up = False
        self._points: dict[tuple[str, str], Wrap] = {
            compat.SESSION_INIT: _with_hook,
            compat.CHECKPOINT_INIT: _with_checks,
            compat.RECORD_READER_INIT: self._noting_records,
            compat.DATASET_ITER: self._with_eager_checks,
        }
        for module, cls in compat.ESTIMATOR_CLASSES:
            for mode in METHODS:
                self._points[module, f"{cls}.{mode}"] = functools.partial(
                    guarded_method, mode=mode, policy=None
                )

    def attach(self) -> None:
        script_flags.launched = True
        modules = {module for module, _ in self._points}

        def is_wanted(name: str) -> bool:
            package, _, rest = name.partition(".")
            return name == "tensorflow" or (
                package in compat.TOP_LEVEL_PACKAGES and rest in modules
            )

        ImportWatch(is_wanted, self._patch).install()
        _replace(argparse, "ArgumentParser.parse_known_args", _noting_arguments)

    def _patch(self, module: ModuleType) -> None:
        if module.__name__ == "tensorflow":
            for point in _ESSENTIAL:
                if point not in self._attached:
                    self._give_up(point)
        for point, wrap in self._points.items():
            if point[0] == module.__name__.partition(".")[2]:
                try:
                    _replace(module, point[1], functools.partial(self._unless_given_up, wrap))
                    self._attached.add(point)
                except (AttributeError, KeyError, TypeError, ValueError):
                    self._give_up(point)

    def _unless_given_up(self, wrap: Wrap, original: Function) -> Function:
        guarded = wrap(original)

        @functools.wraps(original)
        def either(*args: Any, **kwargs: Any) -> Any:
            return (original if self._gave_up else guarded)(*args, **kwargs)

        return either

    def _give_up(self, point: tuple[str, str]) -> None:
        if not self._gave_up:
            self._gave_up, script_flags.launched = True, False
            why = f"this TensorFlow has no {'.'.join(point)} as we know it, so it runs unguarded"
            log_finding(
                unchecked("the script", why, help="use guard_dataset or GuardHook in the script")
            )

    def _noting_records(self, init: Function) -> Function:
        def noting(*args: Any, **kwargs: Any) -> None:
            self._reads_records = True
            init(*args, **kwargs)

        return noting

    def _with_eager_checks(self, iterate: Function) -> Function:
        def checked(dataset: Any) -> Any:
            # Reading a dataset's graph copies its constants, so in-memory scripts are spared.
            if (
                self._reads_records
                and compat.tf.executing_eagerly()
                and dataset not in self._iterated
            ):
                ledger = current_ledger()
                ledger.announce(check_pipeline(ledger, dataset, Policy(), expect_records=False))
                self._iterated.add(dataset)
            return iterate(dataset)

        return checked


def _replace(module: ModuleType, path: str, wrap: Wrap) -> None:
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    setattr(owner, name, wrap(vars(owner)[name]))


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
    return lambda path, assignment_map: load_guarded(load, path, assignment_map, Options())


def _noting_arguments(parse: Function) -> Function:
    @functools.wraps(parse)
    def noting(*args: Any, **kwargs: Any) -> Any:
        namespace, rest = parse(*args, **kwargs)
        script_flags.parsed_arguments.update(getattr(namespace, "__dict__", {}))
        return namespace, rest

    return noting
