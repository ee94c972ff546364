"""Lets a TensorFlow 1 script run on TensorFlow 2: `import tensorflow` gives it `compat.v1`."""

from __future__ import annotations

import builtins
import functools
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, Mapping, Sequence

from ...runtime.frameworks import is_framework
from . import contrib, estimator_api, is_tensorflow_1

_TPU_ESTIMATOR = "InputPipelineConfig RunConfig TPUConfig TPUEstimator TPUEstimatorSpec".split()
_DATA = "map_and_batch parallel_interleave shuffle_and_repeat".split()
# Each supported name under tf.contrib, with its path in compat.v1 or our stand-in for it.
CONTRIB: dict[str, dict[str, Any]] = {
    "cluster_resolver": {"TPUClusterResolver": "distribute.cluster_resolver.TPUClusterResolver"},
    "data": {name: f"data.experimental.{name}" for name in _DATA},
    "layers": {"layer_norm": contrib.layer_norm},
    "metrics": {
        "streaming_concat": contrib.streaming_concat,
        "streaming_pearson_correlation": contrib.streaming_pearson_correlation,
    },
    "tpu": {
        "CrossShardOptimizer": "tpu.CrossShardOptimizer",
        **{name: f"estimator.tpu.{name}" for name in _TPU_ESTIMATOR},
    },
}


def install() -> None:
    """Patches `import`, so that the script gets TensorFlow 1's interface as `tensorflow`.

    TensorFlow is not imported yet, since the script may set its environment variables first.
    """
    if importlib.util.find_spec("tf_keras"):  # Keras 3 has no tf.layers.
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    plain_import = builtins.__import__

    def old_import(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Imports as usual, but returns the old interface in place of `tensorflow`."""
        if level or name.partition(".")[0] != "tensorflow" or _needs_real_tensorflow(globals):
            return plain_import(name, globals, locals, fromlist, level)
        old = _old_tensorflow()
        module = plain_import(name, globals, locals, fromlist, level)
        # `import tensorflow.compat.v1 as tf` looks up `.compat.v1` on the module that is returned,
        # so it needs the real one. Only `.contrib` has to be looked up on the old interface.
        is_top = name == "tensorflow" or (not fromlist and name.split(".")[1] == "contrib")
        return old if is_top else module

    builtins.__import__ = old_import


def _needs_real_tensorflow(importer: Mapping[str, Any] | None) -> bool:
    """Returns whether the importing module was written for the installed TensorFlow.

    `importer` is that module's globals. The wrappers that TensorFlow generates for a library of ops
    count too: they can have any name, but have no file.
    """
    if not importer or "__file__" not in importer:
        return True
    name, is_installed = importer["__name__"], "site-packages" in str(importer["__file__"])
    return is_framework(name) or (is_installed and name.startswith(("tensorflow_", "keras_")))


@functools.lru_cache(maxsize=None)
def _old_tensorflow() -> ModuleType:
    """Returns `compat.v1` with 2.x behaviour turned off and `contrib` added, or 1.x itself."""
    tensorflow = importlib.import_module("tensorflow")
    if is_tensorflow_1():
        return tensorflow
    old = tensorflow.compat.v1
    old.disable_v2_behavior()
    old.contrib = _register_module("tensorflow.contrib", {})
    for part, names in CONTRIB.items():
        setattr(old.contrib, part, _register_module(f"tensorflow.contrib.{part}", names))
    return old


def _register_module(name: str, members: Mapping[str, Any]) -> ModuleType:
    """Adds a package to `sys.modules`. A member that is a string is a path in `compat.v1`."""

    # Members are looked up on use, so that only a script that needs Estimator fails without it.
    def member(key: str) -> Any:
        if key not in members:
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        return _find_in_v1(members[key]) if isinstance(members[key], str) else members[key]

    module = ModuleType(name)
    vars(module).update(__getattr__=member, __path__=[])
    sys.modules[name] = module
    return module


def _find_in_v1(path: str) -> Any:
    """Returns the object at a dotted path under `tensorflow.compat.v1`."""
    return functools.reduce(getattr, path.split("."), sys.modules["tensorflow"].compat.v1)


def place_of(name: str) -> str | None:
    """Returns the path under `compat.v1` that provides a dotted TensorFlow 1 name.

    Returns "" if the guard provides a stand-in, and None if nothing provides the name.
    """
    top, part, member = [*name.split("."), "", ""][:3]
    if top != "contrib":
        return name
    place = CONTRIB.get(part, {}).get(member)
    if place is None and (member or (part and part not in CONTRIB)):
        return None
    return place if isinstance(place, str) else ""


def provides(name: str) -> bool:
    """Returns whether `install` gives a script this dotted name on the imported TensorFlow."""
    place = place_of(name)
    if not place:
        return place is not None
    if place.partition(".")[0] == "layers":
        return estimator_api() is not None or importlib.util.find_spec("tf_keras") is not None
    try:
        return _find_in_v1(place) is not None
    except (AttributeError, ImportError):
        return False
