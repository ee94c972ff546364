"""The commands of docs/getting-started.md work. Its last step is tested in tests/libraries."""

import os
from pathlib import Path

import pytest
from support import data, hub
from support.walkthrough import CI_JOB, EXPORT, SLURM_SCRIPT, TEXT, THREE_COMMANDS, shell

pytestmark = pytest.mark.slow


def test_from_a_download_to_a_job_on_a_cluster_and_back():
    pytest.importorskip("bert")
    data.save("corpus.txt", TEXT)
    hub.download_for(TEXT)
    done = shell("set -e", THREE_COMMANDS, CI_JOB, EXPORT)
    assert done.returncode == 0 and "step 10/10" in done.stderr, done.stderr
    assert "the first step is reached" in done.stderr and "the guard failed" not in done.stderr
    assert not list(Path("model").glob("*ckpt*"))
    before, after = hub.saved_weights("bert-base-uncased"), hub.saved_weights("exported")
    assert set(before) == set(after) and not hub.same_weights(before, after)
    finished = shell(SLURM_SCRIPT)
    assert (finished.returncode, finished.stdout) == (0, "")
    assert os.path.exists("model/model.ckpt-2.index")
    data.cut("corpus.tfrecord", -5)
    doomed = shell(SLURM_SCRIPT)
    assert (doomed.returncode, doomed.stdout) == (1, "")


@pytest.mark.parametrize(
    "status, restarts, requeued",
    [
        (143, 0, True),
        (143, 19, True),
        (143, 20, False),
        (1, 0, False),
        (2, 0, False),
        (139, 0, False),
    ],
)
def test_slurm_requeues_only_after_its_signal(status, restarts, requeued):
    done = shell(f"SLURM_RESTART_COUNT={restarts}", f"srun() {{ return {status}; }}", SLURM_SCRIPT)
    assert (done.returncode, done.stdout) == (status, "requeue 7\n" * requeued)
