"""A command imports what it uses."""

import pytest
from support import data
from support.commands import python

from guarded_bert.storage import accelerator

_PROGRAM = """if True:
    import sys
    before = set(sys.modules)
    from guarded_bert.cli.main import main
    assert main(sys.argv[1:]) == 0
    print(*set(sys.modules) - before)
"""


def imported_by(*words):
    result = python("-c", _PROGRAM, *words)
    assert result.code == 0, result.err
    return set(result.out.splitlines()[-1].split())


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
    assert "ahocorasick_rs" not in imported_by("run", data.save("job.py", "pass"))
