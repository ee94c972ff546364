"""Usage: guarded-bert check FLAGS

Gives the verdict that the trainer would give, without training and, for local files, without
TensorFlow. Paste a training command's flags, or give only what you want checked. With --do_train
or --do_eval the trainer's defaults apply to omitted lengths; without, they come from the data.

  guarded-bert check --input_file='data/*.tfrecord' --max_seq_length=128
  guarded-bert check --init_checkpoint=bert_model.ckpt --bert_config_file=bert_config.json
"""

from __future__ import annotations

import gc
import itertools
import json
import re
from typing import Any, Sequence

from ..families.layouts import CANDIDATES, DEFAULT_SIZES, LAYOUTS
from ..findings import ERROR, WARNING, Flags, Report
from ..jobs.description import Job
from ..jobs.ignored_words import check_leftovers
from ..jobs.whole_check import check_job
from ..storage.compression import COMPRESSIONS
from ..storage.limits import BeyondLimit
from ..storage.text_files import read_json
from . import scanning, training_flags
from .arguments import Arguments
from .terminal import ERRORS_FOUND, OK, UsageError, show

_PROGRAM = re.compile(r"(.*/)?(python[\d.]*|[\w-]+\.py|guarded-bert|pretrain)")


def main(words: Sequence[str]) -> int:
    gc.set_threshold(100_000)  # Summaries of many files make many small objects, and no cycles.
    args = _arguments()
    rest = args.parse(list(itertools.dropwhile(_PROGRAM.fullmatch, words)))
    job, policy = _job(args), training_flags.policy(args, args.ignore)
    named = (
        job.patterns,
        job.manifest,
        job.bert_config,
        job.vocab_file,
        job.init_checkpoint,
        job.output_dir,
    )
    if all(path is None for path in named):
        args.reject_flags(rest)
        raise UsageError("there is nothing to check; pass --input_file, --init_checkpoint or both")
    report = check_job(job, policy, scanning.reading(args, rest))
    report += Report.of(check_leftovers(rest, args.names, only_typos=bool(args.runner)), policy)
    show(report, args.format)
    return ERRORS_FOUND if report.errors or (args.fail_on == WARNING and report.warnings) else OK


def _arguments() -> Arguments:
    args = Arguments(__doc__)
    args.choice("layout", None, list(LAYOUTS), "The records' layout.")
    args.count(CANDIDATES, DEFAULT_SIZES[CANDIDATES], "Candidates in a zeshel record.")
    args.text("hparams", "ELECTRA's JSON, or a file of it, for its max_seq_length.")
    args.text("vocab_file", "The vocabulary, one token to a line.")
    args.choice("compression_type", None, COMPRESSIONS, "What the reader expects; else by content.")
    args.text("manifest", "A manifest to hold the input against.")
    args.text("ignore", "Rule ids to ignore, separated by commas.")
    args.choice("fail_on", ERROR, (ERROR, WARNING), "The severity that makes the exit code 1.")
    args.output_format()
    scanning.define(args)
    training_flags.define(args)
    return args


def _job(args: Arguments) -> Job:
    job = training_flags.job(args)
    sizes = {name: getattr(args, name) for name in DEFAULT_SIZES if args.was_given(name)}
    layout = LAYOUTS.get(args.layout)
    if args.hparams:
        layout = layout or next(each for each in LAYOUTS.values() if each.json_flag == "hparams")
        sizes.update(
            {name: size for name, size in _hparams(args.hparams).items() if name in DEFAULT_SIZES}
        )
    if CANDIDATES in sizes:
        layout = layout or next(each for each in LAYOUTS.values() if CANDIDATES in each.size_names)
    if job.mode:
        layout, sizes = layout or job.layout, {**DEFAULT_SIZES, **sizes}
    return job._replace(
        layout=layout,
        sizes=sizes,
        compression=args.compression_type,
        manifest=args.manifest or job.manifest,
        vocab_file=args.vocab_file,
        flags=Flags({"hparams": args.hparams}) if args.hparams else Flags(),
    )


def _hparams(given: str) -> dict[str, Any]:
    try:
        values = read_json(given) if given.endswith(".json") else json.loads(given)
    except (OSError, ValueError, BeyondLimit) as error:
        raise UsageError(f"--hparams is not JSON: {error}") from error
    if not isinstance(values, dict) or not all(
        isinstance(values[name], int) and values[name] > 0
        for name in DEFAULT_SIZES
        if name in values
    ):
        raise UsageError("--hparams must be a JSON object, with whole numbers above 0 for lengths")
    return values
