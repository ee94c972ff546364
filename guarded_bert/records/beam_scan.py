"""The per-file scan on Apache Beam. Judging the results stays with the local checks."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Sequence

from ..storage import files
from .format.tfrecord import Damage
from .input_check import InputCheck
from .manifest import document
from .scan.file_set import FileSet
from .scan.record_file import RecordFile

_OUTCOMES = ("foreign", "unreadable", "transient", "transient_error_at", "earlier_sizes")


def scan_on_beam(check: InputCheck, pipeline_args: Sequence[str]) -> None:
    """Results travel through --temp_location, or through a local folder if none is given."""
    import apache_beam as beam
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions

    options = PipelineOptions(list(pipeline_args))
    check.file_set.look_up()
    work = [(path, files.absolute(path)) for path in check.file_set.unfinished()]
    with tempfile.TemporaryDirectory() as local:
        shared = options.get_all_options().get("temp_location") or local
        prefix = FileSystems.join(shared, f"guarded-bert-{os.urandom(8).hex()}")
        with beam.Pipeline(options=options) as pipeline:
            _ = (
                pipeline
                | beam.Create(work, reshuffle=True)
                | beam.MapTuple(scan_to_json)
                | beam.io.WriteToText(prefix)
            )
        written = [found.path for found in FileSystems.match([f"{prefix}*"])[0].metadata_list]
        for path in written:
            with FileSystems.open(path) as results:
                for line in results.read().splitlines():
                    check.file_set.adopt(_from_json(line))
        FileSystems.delete(written)
    if check.file_set.unfinished():
        raise RuntimeError("the workers' results are not all here; pass a shared --temp_location")


def scan_to_json(name: str, path: str) -> str:
    found = FileSet([path])
    found.look_up()
    found.read(found.unfinished())
    file = found.files.get(path) or RecordFile(path).failed(OSError("it is gone"))
    verdicts = {key: getattr(file, key) for key in (*_OUTCOMES, "damage")}
    return json.dumps({"path": name, **document.to_json(file), **verdicts})


def _from_json(line: bytes) -> RecordFile:
    entry = json.loads(line)
    verdicts = {key: entry[key] for key in _OUTCOMES}
    damage = entry["damage"] and Damage(*entry["damage"])
    return document.from_json(entry["path"], entry).but(damage=damage, **verdicts)
