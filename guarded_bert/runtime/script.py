"""The running script's settings, and what they show by themselves.

The script reads its own files in its own way, so nothing here stops it. These are the suspects
once it has failed.
"""

from __future__ import annotations

import dataclasses
import fnmatch
import os
import sys
from typing import Any, Iterator, Sequence

from ..checkpoints.load_report import LoadOptions
from ..checkpoints.locate import open_checkpoint
from ..families import flags as settings
from ..families.layouts import LENGTH
from ..findings import Finding
from ..findings.advice import Flags, Setting
from ..jobs.model_config import check_length, config_bounds, load_config, load_vocabulary
from ..jobs.schedule import check_warmup
from ..jobs.settings_files import with_settings_files
from ..jobs.unknown_flags import check_command_line
from ..records.rules import input_paths
from ..records.texts import Vocabulary
from ..storage import files
from .frameworks import is_framework


@dataclasses.dataclass
class Script:
    is_watched: bool = False  # Whether the whole process is guarded, and not just a few calls.
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)  # Parsed by argparse.
    own_flags: Flags | None = None  # Our trainer's, while it runs.
    options: LoadOptions = dataclasses.field(default_factory=LoadOptions)

    def flags(self, mode: str | None = None) -> Flags:
        """`mode` is that of the input which the help is about."""
        if self.own_flags:
            return self.own_flags
        values = {**_absl_flags(), **self.arguments} or _typed_flags()
        return with_settings_files(Flags(values, settings.UNAMBIGUOUS_FLAGS))._replace(mode=mode)

    def value(self, setting: Setting) -> object:
        flags = self.flags()
        return (flags.values or {}).get(flags.usual(setting) or "")

    def path(self, setting: Setting) -> str | None:
        """Not a pipe, which only the script may read."""
        value = self.value(setting) if self.is_watched else None
        path = os.fspath(value) if isinstance(value, (str, os.PathLike)) else None
        return path if path and not files.is_stream(path) else None

    def vocabulary(self) -> Vocabulary:
        path = self.path(settings.VOCABULARY_FILE)
        return Vocabulary.of(path, load_vocabulary(path, None)[0]) if path else Vocabulary()

    def check_settings(self) -> Iterator[Finding]:
        if not self.is_watched:
            return
        absl = sys.modules.get("absl.flags")
        if absl and absl.FLAGS.is_parsed():
            values = absl.FLAGS.flag_values_dict()
            yield from check_command_line(sys.argv[1:], values, self.arguments)
        warmup, steps = self.value(settings.WARMUP_STEPS), self.value(settings.STEPS)
        trains = self.value(settings.DO_TRAIN) is not False
        if isinstance(warmup, int) and isinstance(steps, int) and trains:
            yield from check_warmup(warmup, steps, self.flags())
        for finding in self._model_files():
            if finding.rule != "unchecked":
                yield finding.softened("the script may read this in a way of its own")

    def suspects(self) -> Iterator[Finding]:
        """What is wrong with the files that the flags name."""
        yield from self._model_files()
        checkpoint = self.path(settings.INIT)
        yield from open_checkpoint(checkpoint, self.flags())[1] if checkpoint else ()
        yield from self.check_patterns(())

    def check_patterns(self, read: Sequence[str]) -> list[Finding]:
        """A script that expands its patterns itself drops whatever matches nothing."""
        flags = self.flags()
        usual = flags.usual(settings.INPUT)
        for name, given in (flags.values or {}).items() if self.is_watched else ():
            if name == usual or (read and _could_list(given, read)):
                patterns = input_paths.as_patterns(given or (), globbed=True)
                paths, findings = input_paths.expand(patterns)
                if given and set(paths) == set(read):
                    return findings
        return []

    def _model_files(self) -> Iterator[Finding]:
        config_file, vocab_file = self.path(settings.CONFIG), self.path(settings.VOCABULARY_FILE)
        config, problems = load_config(config_file)
        yield from problems
        length = self.value(settings.SIZES[LENGTH])
        if config and config_file and isinstance(length, int):
            yield from check_length(length, config_bounds(config, config_file), self.flags())
        yield from load_vocabulary(vocab_file, config)[1] if vocab_file else ()


def _absl_flags() -> dict[str, Any]:
    absl = sys.modules.get("absl.flags")
    if not (absl and absl.FLAGS.is_parsed()):
        return {}
    return {
        flag.name: flag.value
        for module, flags in absl.FLAGS.flags_by_module_dict().items()
        if not is_framework(module)
        for flag in flags
    }


def _typed_flags() -> dict[str, Any]:
    """For a parser that ran before the guard was on: the flags on the command line."""
    words, values = sys.argv[1:], {}
    for word, following in zip(words, [*words[1:], "--"]):
        name, equals, value = word[2:].partition("=")
        if word.startswith("--") and (equals or not following.startswith("--")):
            values[name] = value if equals else following
    return values


def _could_list(given: object, read: Sequence[str]) -> bool:
    """By its text alone, since another flag may name storage that the job never opens."""
    patterns = given.split(",") if isinstance(given, str) else ()
    return len(patterns) > 1 and any(fnmatch.fnmatchcase(read[0], each) for each in patterns)
