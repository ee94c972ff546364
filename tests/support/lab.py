"""Data for lab_trainer.py, and running it in this process, where TensorFlow is imported once."""

import contextlib
import io
import random
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from . import data, flow
from .commands import command
from .launcher import as_a_new_process

SCRIPT = str(Path(__file__).with_name("lab_trainer.py"))
LOOPS = ["plain", "monitored", pytest.param("estimator", marks=flow.needs_estimator)]


def rows(folder="rows", width=16, **last_row):
    rng = random.Random(0)
    made = [
        {"syms": [rng.randrange(100) for _ in range(width)], "kind": [rng.randrange(3)]}
        for _ in range(48)
    ]
    made[-1].update(last_row)
    return [data.write(f"{folder}/{n}.rec", made[12 * n : 12 * n + 12]) for n in range(4)]


def start(prefix="start/ckpt", net="net", stage="stage", depth=2, units=6, kinds=None):
    shapes = {f"{net}/lookup": [100, units], f"{net}/places": [1, 1, units]}
    for number in range(depth):
        shapes[f"{net}/{stage}_{number}/mix"] = [units, units]
        shapes[f"{net}/{stage}_{number}/shift"] = [units]
    shapes.update({"judge/w": [units, kinds], "judge/b": [kinds]} if kinds else {})
    rng = np.random.RandomState(0)
    values = {name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    return flow.save(prefix, {**values, "global_step": np.int64(0)})


def guarded(*words, script=SCRIPT):
    return command("run", script, *words)


def unguarded(*words, script=SCRIPT):
    """What it prints."""
    with as_a_new_process(script, *words), contextlib.redirect_stdout(io.StringIO()) as out:
        runpy.run_path(script, run_name="__main__")
    return out.getvalue()


def complaints(result):
    return re.findall(r"^(?:error|warning)\[[\w-]+\]", result.err, re.MULTILINE)


def stopped(result, rule):
    """The text of the one error."""
    assert result.code == 1 and "Traceback" not in result.err, result.err
    assert [c for c in complaints(result) if c[0] == "e"] == [f"error[{rule}]"], result.err
    return result.err[result.err.index(f"error[{rule}]") :].strip()


def saved(folder="work"):
    prefix = flow.tf.train.latest_checkpoint(folder)
    names = dict(flow.tf.train.list_variables(prefix))
    return {name: flow.tf.train.load_variable(prefix, name) for name in names}
