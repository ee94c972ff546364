"""To a script, `guarded-bert run` is Python: in what it sees, and until its last process ends."""

import json
import os
import signal
from pathlib import Path

import pytest
from support import data
from support.commands import process, python

MIRROR = """
import atexit, os, pickle, sys, threading
class Own: pass
main = sys.modules["__main__"]
print(main.__dict__ is globals(), sys.argv, sys.path, sys.flags, os.getcwd(), sys.executable)
print({k: v for k, v in vars(main).items() if isinstance(v, (str, type(None)))}, sorted(vars(main)))
print(type(__loader__), __spec__ and __spec__.name, sorted(os.environ.items()))
print(sorted({"numpy", "tensorflow"} & set(sys.modules)), threading.active_count())
atexit.register(lambda: print(len(pickle.dumps(Own()))))
sys.exit(7)
"""


@pytest.mark.parametrize("env", [{}, {"PYTHONSAFEPATH": "1", "PYTHONPATH": ".:other"}])
@pytest.mark.parametrize("target", [["my job/a.py"], ["-m", "job"], ["my job"], ["link.py"]])
def test_a_script_sees_what_python_would_show_it(target, env):
    for path in ("my job/a.py", "my job/__main__.py", "job.py"):
        data.save(path, MIRROR)
    os.symlink("my job/a.py", "link.py")
    plain = python(*target, "--help", "a b", env=env)
    assert plain.code == 7 and process("run", *target, "--help", "a b", env=env) == plain


def test_the_users_own_sitecustomize_still_runs():
    data.save("own/sitecustomize.py", "print('mine')")
    result = process("run", data.save("job.py", ""), env={"PYTHONPATH": "own"})
    assert result.out == "mine\nmine\n"  # The launcher's Python, and the script's.


def test_a_forked_childs_exit_is_not_the_jobs():
    script = "import os, sys\nos.fork() or sys.exit(0)\nos.wait()\nos.kill(os.getpid(), 9)"
    assert process("run", "--report=r.json", data.save("job.py", script)).code == -signal.SIGKILL
    assert json.loads(Path("r.json").read_text())["exit_code"] is None


TRAINS = """
import multiprocessing, threading
import concurrent.futures.thread  # TensorFlow may import it, which fails once the main thread ends.

def train():
    import tensorflow.compat.v1 as tf
    with tf.Graph().as_default(), tf.Session() as session:
        ids = tf.placeholder(tf.int32, [1])
        loss = tf.reduce_sum(tf.gather(tf.get_variable("table", [3, 2]), ids))
        step, saver = tf.train.GradientDescentOptimizer(0.1).minimize(loss), tf.train.Saver()
        session.run(tf.global_variables_initializer())
        session.run(step, {ids: [%d]})
        saver.save(session, "out/model")
        session.run(loss, {ids: [0]})

if __name__ == "__main__":
    %s(target=train).start()
"""
WORKERS = ["threading.Thread", "multiprocessing.get_context('spawn').Process"]


@pytest.mark.slow
@pytest.mark.parametrize("worker", WORKERS)
def test_the_guard_outlasts_the_main_thread(worker):
    pytest.importorskip("tensorflow")
    result = process("run", "--dry_run", data.save("job.py", TRAINS % (0, worker)))
    assert result.code == 0 and not Path("out").exists(), result.err
    result = process("run", data.save("job.py", TRAINS % (3, worker)))
    assert "error[value-out-of-range]" in result.err


@pytest.mark.slow
def test_a_dry_run_cannot_read_back_what_it_skipped():
    pytest.importorskip("tensorflow")
    script = TRAINS.replace("session.run(step", "saver.restore(session, saver.save(session, 'a'))#")
    result = process("run", "--dry_run", data.save("job.py", script % (0, WORKERS[0])))
    assert result.code == 2 and "could not go on" in result.err and "error[" not in result.err
