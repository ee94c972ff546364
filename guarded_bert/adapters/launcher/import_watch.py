"""Acting on modules as they are imported.

A script may set CUDA_VISIBLE_DEVICES or a log level before it imports TensorFlow, so the launcher
must not import it first.
"""

from __future__ import annotations

import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Sequence


class ImportWatch(importlib.abc.MetaPathFinder):
    """Calls `on_import` with each module whose name `is_wanted`, once its body has run."""

    def __init__(
        self, is_wanted: Callable[[str], bool], on_import: Callable[[ModuleType], None]
    ) -> None:
        self._is_wanted, self._on_import = is_wanted, on_import

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name in sorted(sys.modules, reverse=True):  # A package after its modules.
            if self._is_wanted(name):
                self._on_import(sys.modules[name])

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._is_wanted(name):
            return None
        others = (
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, self._on_import)
        return spec


class _NotifyingLoader(importlib.abc.Loader):
    def __init__(self, loader: Any, on_import: Callable[[ModuleType], None]) -> None:
        self._loader, self._on_import = loader, on_import

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._on_import(module)
