"""The running script's own flags, from absl and argparse alike."""

from __future__ import annotations

import argparse
import linecache
import re
import sys
from typing import Any

from ..families.flags import UNAMBIGUOUS_FLAGS
from ..findings import Flags
from . import compat
from .job_state import RunningJob

_LIBRARIES = ("absl.", "tensorflow.", "tensorflow_", "keras.", "tf_keras.")


def flags_of(job: RunningJob) -> Flags:
    if job.flags:
        return job.flags
    arguments = job.arguments if job.launched else _arguments_on_the_stack()
    return Flags({**_absl_flags(), **arguments}, UNAMBIGUOUS_FLAGS)


def _absl_flags() -> dict[str, Any]:
    absl = sys.modules.get("absl.flags")
    if not (absl and absl.FLAGS.is_parsed()):
        return {}
    return {
        flag.name: flag.value
        for module, flags in absl.FLAGS.flags_by_module_dict().items()
        if not module.startswith(_LIBRARIES)
        for flag in flags
    }


def _arguments_on_the_stack() -> dict[str, Any]:
    """Without the launcher, nothing saw the parser, but the script holds what it returned."""
    arguments = {}
    for frame in compat.frames("__main__"):
        source = "".join(linecache.getlines(frame.f_code.co_filename))
        options = re.findall(r"[\"']--([\w-]+)[\"']", source)
        for held in (*frame.f_globals.values(), *frame.f_locals.values()):
            if type(held) is argparse.Namespace:
                filled = {option: option.replace("-", "_") for option in options}
                arguments.update(arguments_in(held, filled))
    return arguments


def arguments_in(namespace: object, attributes: dict[str, str]) -> dict[str, Any]:
    """The value of each option, given the attribute that it fills."""
    return {
        option: getattr(namespace, name)
        for option, name in attributes.items()
        if hasattr(namespace, name)
    }
