"""The scan on Apache Beam gives the same results as the local one."""

import gzip
import importlib.util
import json
from pathlib import Path

import pytest
from support import data
from support.commands import command, process

HAS_BEAM = importlib.util.find_spec("apache_beam") is not None
needs_beam = pytest.mark.skipif(not HAS_BEAM, reason="needs the [beam] extra")

# The runner is named, because Beam's default one may download a binary.
TWO_WORKERS = [
    "--runner=FnApiRunner",
    "--direct_num_workers=2",
    "--direct_running_mode=multi_processing",
]


@needs_beam
def test_the_report_is_the_local_one():
    files = data.shards(8)
    data.cut(files[1], -5)
    data.flip(files[2], 900)
    data.write(files[3], data.records(length=12))
    data.write(
        files[4], [*data.with_change(3, masked_lm_weights=[float("nan")] * 4), b"hello world"]
    )
    data.save(files[5], gzip.compress(Path(files[5]).read_bytes()))
    data.save(files[6], "only some text")
    words = ["check", "--input_file=data/*", "--format=json"]
    local, on_beam = command(*words), process(*words, *TWO_WORKERS)
    assert (on_beam.code, json.loads(on_beam.out)) == (1, json.loads(local.out))
    assert len(json.loads(local.out)["findings"]) == 7


@needs_beam
def test_the_manifest_is_the_local_one():
    data.shards()
    command("manifest", "--input_file=data/*", "--manifest=local.json")
    process("manifest", "--input_file=data/*", "--manifest=beam.json", *TWO_WORKERS)
    assert Path("beam.json").read_text() == Path("local.json").read_text()


def test_a_runner_that_cannot_run_is_a_usage_error():
    data.shards()
    result = command("check", "--input_file=data/*", "--runner=NoSuchRunner")
    assert result.code == 2 and ("pipeline failed" if HAS_BEAM else "[beam] extra") in result.err
