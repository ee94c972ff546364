"""Usage: guarded-bert manifest --input_file=PATTERN --manifest=FILE

Reads every record and, if the data is healthy, writes each shard's size, record count, checksum
and features to a new JSON file. Paths are relative to it, so the data can move. Give the file to
`check --manifest`, or to the trainer as --guard_manifest.
"""

from __future__ import annotations

from typing import Sequence

from ..findings.text import printable, quote
from ..records.rules.input_paths import as_patterns
from ..records.write_manifest import write_manifest
from ..storage import files
from . import scanning
from .arguments import Arguments
from .terminal import ERRORS_FOUND, OK, UsageError, show


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.text("input_file", "Record files: globs, separated by commas.")
    args.text("manifest", "The file to write.")
    args.output_format()
    scanning.define(args)
    rest = args.parse(words)
    if rest and not args.runner:
        args.parse_strictly(rest)
    args.require("input_file", "manifest")
    try:
        if files.exists(args.manifest):
            raise UsageError(f"{quote(args.manifest)} exists; remove it, or choose another name")
        report = write_manifest(
            as_patterns(args.input_file), args.manifest, scanning.reading(args, rest)
        )
    except OSError as error:
        raise UsageError(f"cannot write {quote(args.manifest)}: {files.reason(error)}") from error
    written = report.ok and report.coverage.complete
    verdict = f"wrote {args.manifest}: {report.coverage}" if written else "no manifest was written"
    return show(report, args.format, printable(verdict)) or (OK if written else ERRORS_FOUND)
