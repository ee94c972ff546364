"""Usage: guarded-bert inspect PATH

Shows what record files hold: features, the flags that fit, and histograms of labels and lengths.
With a vocabulary, also rows as text: a line for each segment, [MASK]{answer} for a prediction, and
<<an answer span>>. For a checkpoint: its tensors, its step, and the config that fits. PATH may be
a glob or a folder.

  guarded-bert inspect data/part-0.tfrecord --vocab_file=vocab.txt --record=7
"""

from __future__ import annotations

import os
import re
from typing import Sequence

from ..checkpoints.damage import DataCheck
from ..checkpoints.format.state_file import prefixes_in
from ..checkpoints.keras_files import SUFFIXES
from ..checkpoints.locate import open_checkpoint
from ..findings import Policy, Report
from ..findings.text import printable
from ..jobs.model_config import load_vocabulary
from ..records.expectation import Expectation
from ..records.input_check import InputCheck
from ..records.rules.input_paths import as_patterns
from ..records.texts import Vocabulary
from ..storage import files
from .arguments import Arguments
from .describe_checkpoint import describe_checkpoint, describe_keras_file
from .describe_records import describe_records
from .describe_rows import describe_rows
from .terminal import ERRORS_FOUND, OK, UsageError, emit, progress_bar

_CHECKPOINT_FILE = re.compile(r"(.+)\.(index|meta|data-\d+-of-\d+)")


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.text("vocab_file", "With a vocabulary, records are shown as text.")
    args.count("record", None, "The first record to show, counted from 0 over the files.", least=0)
    args.count("rows", None, "How many records to show. Default: 3, or 1 with --record.")
    (path,) = args.parse_strictly(words, "PATH")
    try:
        part = _CHECKPOINT_FILE.fullmatch(path)
        is_checkpoint = part or files.exists(path + ".index") or prefixes_in(path)
        if not is_checkpoint and files.is_folder(path):
            path = os.path.join(path, "*")
    except OSError as error:
        raise UsageError(f"cannot open the path: {files.reason(error)}") from error
    if path.endswith(SUFFIXES) and not is_checkpoint:
        lines, report = describe_keras_file(path)
    elif is_checkpoint:
        lines, report = _checkpoint(part.group(1) if part else path)
    else:
        lines, report = _records(path, args)
    emit("\n\n".join(filter(None, ["\n".join(map(printable, lines)), str(report)])))
    return OK if report.ok else ERRORS_FOUND


def _checkpoint(path: str) -> tuple[list[str], Report]:
    checkpoint, problems = open_checkpoint(path)
    if checkpoint is None:
        return [], Report.of(problems)
    return list(describe_checkpoint(checkpoint)), Report.of(DataCheck(checkpoint).findings())


def _records(path: str, args: Arguments) -> tuple[list[str], Report]:
    tokens, problems = load_vocabulary(args.vocab_file, None) if args.vocab_file else ([], [])
    if problems and not tokens:
        raise UsageError(problems[0].message)
    vocabulary = Vocabulary.of(args.vocab_file or "", tokens)
    check = InputCheck(as_patterns(path), Expectation(), Policy(), vocabulary=vocabulary)
    with progress_bar() as progress:
        check.read_all(progress)
    report = check.report()
    if not report.coverage.records:
        return [], report
    lines = list(describe_records(check))
    if tokens or args.rows or args.record is not None:
        lines += describe_rows(
            check, args.record or 0, args.rows or (3 if args.record is None else 1)
        )
    return lines, report
