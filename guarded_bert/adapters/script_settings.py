"""What a launched script's flags show by themselves.

The script reads its own files in its own way, so nothing here stops it. These are the suspects
once it has failed.
"""

from __future__ import annotations

import fnmatch
import os
import sys
from typing import Iterator, Sequence

from ..checkpoints.locate import open_checkpoint
from ..families.flags import (
    CONFIG,
    DO_TRAIN,
    INIT,
    INPUT,
    SIZES,
    STEPS,
    VOCABULARY_FILE,
    WARMUP_STEPS,
)
from ..families.layouts import LENGTH
from ..findings import Finding
from ..findings.advice import Flags, Setting
from ..jobs.model_config import check_length, config_bounds, load_config, load_vocabulary
from ..jobs.schedule import check_warmup
from ..jobs.unknown_flags import check_command_line
from ..records.rules import input_paths
from ..storage import files
from .job_state import RunningJob
from .script_flags import flags_of

_ITS_OWN_WAY = "the script may read this in a way of its own"


def check_settings(job: RunningJob) -> Iterator[Finding]:
    if not job.launched:
        return
    absl = sys.modules.get("absl.flags")
    if absl and absl.FLAGS.is_parsed():
        yield from check_command_line(sys.argv[1:], absl.FLAGS.flag_values_dict(), job.arguments)
    flags = flags_of(job)
    warmup, steps = _value(flags, WARMUP_STEPS), _value(flags, STEPS)
    if isinstance(warmup, int) and isinstance(steps, int) and _value(flags, DO_TRAIN) is not False:
        yield from check_warmup(warmup, steps, flags)
    for finding in _model_files(flags):
        if finding.rule != "unchecked":
            yield finding.softened(_ITS_OWN_WAY)


def suspects(job: RunningJob) -> Iterator[Finding]:
    """What is wrong with the files that the flags name."""
    if not job.launched:
        return
    flags = flags_of(job)
    yield from _model_files(flags)
    checkpoint = path_in(flags, INIT)
    yield from open_checkpoint(checkpoint, flags)[1] if checkpoint else ()
    yield from check_patterns(job, ())


def check_patterns(job: RunningJob, read: Sequence[str]) -> list[Finding]:
    """A script that expands its patterns itself drops whatever matches nothing."""
    flags = flags_of(job)
    for name, given in (flags.values or {}).items() if job.launched else ():
        if name == flags.usual(INPUT) or (read and _could_list(given, read)):
            paths, findings = input_paths.expand(input_paths.as_patterns(given or (), globbed=True))
            if given and set(paths) == set(read):
                return findings
    return []


def _could_list(given: object, read: Sequence[str]) -> bool:
    """By its text alone, since another flag may name storage that the job never opens."""
    patterns = given.split(",") if isinstance(given, str) else ()
    return len(patterns) > 1 and any(fnmatch.fnmatchcase(read[0], each) for each in patterns)


def _model_files(flags: Flags) -> Iterator[Finding]:
    config_file, vocab_file = path_in(flags, CONFIG), path_in(flags, VOCABULARY_FILE)
    config, problems = load_config(config_file)
    yield from problems
    length = _value(flags, SIZES[LENGTH])
    if config and config_file and isinstance(length, int):
        yield from check_length(length, config_bounds(config, config_file), flags)
    yield from load_vocabulary(vocab_file, config)[1] if vocab_file else ()


def path_in(flags: Flags, setting: Setting) -> str | None:
    """Not a pipe, which only the script may read."""
    value = _value(flags, setting)
    path = os.fspath(value) if isinstance(value, (str, os.PathLike)) else None
    return path if path and not files.is_stream(path) else None


def _value(flags: Flags, setting: Setting) -> object:
    return (flags.values or {}).get(flags.usual(setting) or "")
