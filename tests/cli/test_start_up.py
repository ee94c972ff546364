"""A command imports what it uses."""

import pytest
from support import data
from support.commands import process

from guarded_bert.storage import accelerator


def imported_by(*words):
    """The variable also reaches the Python that `run` starts."""
    result = process(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.code == 0, result.err
    return {line.rpartition("|")[2].strip() for line in result.err.splitlines()}


@pytest.mark.skipif(accelerator.native is None, reason="the C scanner was not built")
def test_a_check_of_records():
    found = imported_by("check", f"--input_file={data.write('a', data.records(1))}")
    libraries = {"absl", "ahocorasick_rs", "concurrent", "logging", "numpy", "rich", "wrapt"}
    ours = ("checkpoints", "diagnose", "probes", "records.manifest", "records.rules.damage_budget")
    assert "guarded_bert.records.scan" in found
    assert not found & {*libraries, *(f"guarded_bert.{name}" for name in ours)}


def test_only_a_diagnosis_loads_the_log_matcher():
    log = data.save("job.log", "DataLossError: truncated record at 10035180")
    assert "ahocorasick_rs" in imported_by("diagnose", log)
    in_a_job = imported_by("run", data.save("job.py", "import colorsys"))
    assert "colorsys" in in_a_job and "ahocorasick_rs" not in in_a_job
