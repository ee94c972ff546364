"""Writing a manifest, of healthy data only."""

from __future__ import annotations

import os
from typing import Callable, Sequence

from ..checks.reader import Reader
from ..checks.records import InputCheck
from ..findings import Policy, Report
from ..formats import files
from ..formats.manifest import dump_manifest
from ..formats.parallel import ordered_map, threads_for
from ..formats.record_file import with_edges


def write_manifest(
    patterns: Sequence[str], path: str, read: Callable[[InputCheck], None]
) -> Report:
    """Writes nothing unless the report is ok and complete. Raises FileExistsError."""
    check = InputCheck(patterns, Reader(), Policy())
    read(check)
    report = check.report()
    if report.ok and report.coverage.complete:
        scanned = check.survey.files.values()
        shards = list(ordered_map(with_edges, scanned, threads_for(check.paths)))
        files.make_folder(os.path.dirname(path))
        with files.write_atomically(path) as file:
            file.write(dump_manifest(path, shards))
    return report
