"""Loaders of pretrained models that go past Keras's and TensorFlow's own calls."""

from __future__ import annotations

import os
import re
from typing import Any

from ...jobs import model_files
from ..guard import Guard
from ..patching import Call, Patch
from .model_files import report_load, watched_load
from .restores import request_for


def patches(package: str) -> list[Patch]:
    if package == "tensorflow_hub":
        return [Patch("tensorflow_hub.module_v2", "load", _load_from_hub, is_optional=True)]
    return [Patch(package, "TFPreTrainedModel.from_pretrained", _from_pretrained)]


def _from_pretrained(
    guard: Guard, call: Call, cls: type, pretrained_model_name_or_path: Any, *_: Any, **__: Any
) -> Any:
    request = request_for(guard, pretrained_model_name_or_path)
    if request is None:
        return call()
    path = os.fspath(pretrained_model_name_or_path)
    result, assigned = watched_load(guard, call, path, request)
    model = result[0] if isinstance(result, tuple) else result  # With output_loading_info.
    file = model_files.weights_file(path)
    # PyTorch's names and shapes say nothing of what is unused.
    report_load(guard, path, file if str(file).endswith(".h5") else None, model, assigned, request)
    return result


def _load_from_hub(guard: Guard, call: Call, *_: Any, **__: Any) -> Any:
    """Hub looks into its cache itself, before TensorFlow does."""
    try:
        return call()
    except ValueError as error:
        for folder in re.findall(r"'(.*)' contains neither", str(error))[: guard.covers_all]:
            findings = model_files.why_not_loaded(folder, error, guard.monitor.script.flags(), ())
            guard.monitor.reporter.judge(findings, guard.policy, error)
        raise
