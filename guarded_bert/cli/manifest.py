"""Usage: guarded-bert manifest --input_file=PATTERN --manifest=FILE

Writes a JSON file that lists each record file's size, record count, checksum and features. It reads
every record first, and writes nothing unless the data is healthy.

Pass the file to `check` as --manifest, or to `pretrain` as --guard_manifest. They then notice a
file that has gone missing or changed, and `pretrain` starts without reading all the data. Paths are
stored relative to the manifest, so it can move together with the data.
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
    args.text("input_file", "The record files: paths or patterns, separated by commas.")
    args.text("manifest", "The file to write. It must not exist yet.")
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
