"""TensorFlow 2 as a script from 2018 expects it: `import tensorflow` gives `compat.v1`."""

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
# Each name under tf.contrib, and its place in compat.v1 now, or our stand-in for it.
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
    """Imports nothing yet, since a script may set TensorFlow's environment variables first."""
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
        if level or name.partition(".")[0] != "tensorflow" or _is_its_own(globals):
            return plain_import(name, globals, locals, fromlist, level)
        old = _old_tensorflow()
        module = plain_import(name, globals, locals, fromlist, level)
        # `import tensorflow.compat.v1 as tf` starts from the top, and has to find its way down.
        is_top = name == "tensorflow" or (not fromlist and name.split(".")[1] == "contrib")
        return old if is_top else module

    builtins.__import__ = old_import


def _is_its_own(importer: Mapping[str, Any] | None) -> bool:
    """Whether it is written for the installed TensorFlow, and must go on seeing that as it is.

    The wrappers that TensorFlow generates for a library of ops have no file, and any name.
    """
    if not importer or "__file__" not in importer:
        return True
    name, is_installed = importer["__name__"], "site-packages" in str(importer["__file__"])
    return is_framework(name) or (is_installed and name.startswith(("tensorflow_", "keras_")))


@functools.lru_cache(maxsize=None)
def _old_tensorflow() -> ModuleType:
    tensorflow = importlib.import_module("tensorflow")
    if is_tensorflow_1():
        return tensorflow
    old = tensorflow.compat.v1
    old.disable_v2_behavior()
    old.contrib = _register("tensorflow.contrib", {})
    for part, names in CONTRIB.items():
        setattr(old.contrib, part, _register(f"tensorflow.contrib.{part}", names))
    return old


def _register(name: str, members: Mapping[str, Any]) -> ModuleType:
    def member(key: str) -> Any:  # Looked up on use, so only a script that needs Estimator fails.
        if key not in members:
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        return _find(members[key]) if isinstance(members[key], str) else members[key]

    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(__getattr__=member, __path__=[])
    return sys.modules[name]


def _find(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), sys.modules["tensorflow"].compat.v1)


def place_of(name: str) -> str | None:
    """Where under compat.v1 a dotted 1.x name comes from: "" for a stand-in, None for nowhere."""
    top, part, member = [*name.split("."), "", ""][:3]
    if top != "contrib":
        return name
    place = CONTRIB.get(part, {}).get(member)
    if place is None and (member or (part and part not in CONTRIB)):
        return None
    return place if isinstance(place, str) else ""


def provides(name: str) -> bool:
    """Whether `install` would give a script this dotted name, on the TensorFlow now imported."""
    place = place_of(name)
    if not place:
        return place is not None
    if place.partition(".")[0] == "layers":
        return estimator_api() is not None or importlib.util.find_spec("tf_keras") is not None
    try:
        return _find(place) is not None
    except (AttributeError, ImportError):
        return False
