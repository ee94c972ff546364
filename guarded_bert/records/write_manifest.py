"""Writing a manifest, of healthy data only."""

from __future__ import annotations

import os
from typing import Callable, Sequence

from ..findings import Policy, Report
from ..storage import files
from ..storage.parallel import ordered_map, threads_for
from .expectation import Expectation
from .input_check import InputCheck
from .manifest.document import dump_manifest
from .scan.record_file import with_edges


def write_manifest(
    patterns: Sequence[str], path: str, read: Callable[[InputCheck], None]
) -> Report:
    """Writes nothing unless the report is ok and complete. Raises FileExistsError."""
    check = InputCheck(patterns, Expectation(), Policy())
    read(check)
    report = check.report()
    if report.ok and report.coverage.complete:
        scanned = check.file_set.files.values()
        shards = list(ordered_map(with_edges, scanned, threads_for(check.paths)))
        files.make_folder(os.path.dirname(path))
        with files.write_atomically(path) as file:
            file.write(dump_manifest(path, shards))
    return report
