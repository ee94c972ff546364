"""What the running script's own flags say about the job."""

from __future__ import annotations

import sys
from typing import Any, Iterator, Mapping, Sequence

from ..families.layouts import LENGTH
from ..findings import Finding
from ..jobs.ignored_words import check_leftovers
from ..jobs.model_config import check_length, config_bounds, load_config, load_vocabulary
from ..records.rules import input_paths
from ..weights.locate import open_checkpoint

launched = False  # Whether the launcher is running the script.
parsed_arguments: dict[str, Any] = {}  # What the launcher saw argparse return.


def script_flags() -> Mapping[str, Any]:
    absl_flags = sys.modules.get("absl.flags")
    parsed = (
        absl_flags.FLAGS.flag_values_dict() if absl_flags and absl_flags.FLAGS.is_parsed() else {}
    )
    return {**parsed, **parsed_arguments}


def _path(name: str) -> str | None:
    value = script_flags().get(name) if launched else None
    return value if isinstance(value, str) and value else None


def check_settings() -> Iterator[Finding]:
    """The faults that the flags show by themselves, for a script under the launcher."""
    if not launched:
        return
    flags = script_flags()
    given = [word for word in sys.argv[1:] if word.startswith("--")]
    names = {*flags, *(f"no{name}" for name in flags)}
    strangers = [w for w in given if w[2:].partition("=")[0].replace("-", "_") not in names]
    yield from check_leftovers(strangers, flags, only_typos=True)
    config_file, vocab_file = _path("bert_config_file"), _path("vocab_file")
    config, problems = load_config(config_file)
    yield from problems
    if config and config_file and isinstance(flags.get(LENGTH), int):
        yield from check_length(flags[LENGTH], config_bounds(config, config_file))
    for problem in load_vocabulary(vocab_file, config)[1] if vocab_file else ():
        yield problem.softened("ids that do reach beyond vocab_size are caught in the records")


def check_patterns(read: Sequence[str]) -> list[Finding]:
    """The script has expanded --input_file itself, and dropped whatever matched nothing."""
    given = _path("input_file")
    if given is None:
        return []
    paths, findings = input_paths.expand(input_paths.as_patterns(given))
    return findings if set(paths) == set(read) else []


def suspects() -> Iterator[Finding]:
    """What is wrong with the files that the flags name, once the script has failed."""
    config_file, vocab_file = _path("bert_config_file"), _path("vocab_file")
    config, problems = load_config(config_file)
    yield from problems
    yield from load_vocabulary(vocab_file, config)[1] if vocab_file else ()
    init_checkpoint = _path("init_checkpoint")
    yield from open_checkpoint(init_checkpoint)[1] if init_checkpoint else ()
    yield from check_patterns(())
    yield from check_settings()
