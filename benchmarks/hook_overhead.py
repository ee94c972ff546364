"""What GuardHook adds to a training step, on a model small enough to show it.

Three sessions run the same graph: one guarded and two not. They take turns in short bursts, so
that the machine's drift cancels, and the two unguarded ones against each other give the noise.

Usage: python benchmarks/hook_overhead.py [BATCH_SIZE]
"""

from __future__ import annotations

import contextlib
import functools
import random
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

from corpus import make_frames, write_shards
from measuring import seconds

import guarded_bert
from guarded_bert.adapters.compat import tf

BATCH_SIZE = int(sys.argv[1]) if sys.argv[1:] else 8
ROUNDS, BURST, SESSION_SETS = 100, 10, 20


def open_session(
    paths: list[str], guarded: bool, stack: contextlib.ExitStack
) -> Callable[[], None]:
    with tf.Graph().as_default():
        dataset = guarded_bert.input_fn_builder(paths, 128, 20, False)({"batch_size": BATCH_SIZE})
        features = tf.data.make_one_shot_iterator(dataset).get_next()
        rows = tf.gather(tf.get_variable("table", [64, 32]), features["input_ids"] % 64)
        loss = tf.reduce_mean(
            tf.square(tf.tanh(tf.matmul(rows, tf.get_variable("kernel", [32, 32]))))
        )
        step = tf.train.GradientDescentOptimizer(0.01).minimize(loss, tf.train.create_global_step())
        hooks: list[Any] = [tf.train.NanTensorHook(loss), tf.train.StopAtStepHook(last_step=10**9)]
        session = tf.train.MonitoredTrainingSession(
            hooks=hooks + [guarded_bert.GuardHook()] * guarded
        )
    stack.callback(session.close)

    def burst() -> None:
        for _ in range(BURST):
            session.run(step)

    return burst


def measure(paths: list[str], rng: random.Random) -> tuple[float, float, float]:
    """An unguarded step's seconds, and the guarded and the control session relative to it."""
    with contextlib.ExitStack() as stack:
        order = rng.sample(range(3), 3)
        bursts = {which: open_session(paths, which == 1, stack) for which in order}
        rounds = [
            {which: seconds(bursts[which]) for which in rng.sample(range(3), 3)}
            for _ in range(ROUNDS)
        ]
    ratio = functools.partial(_median_ratio, rounds)
    return statistics.median(times[0] for times in rounds) / BURST, ratio(1), ratio(2)


def _median_ratio(rounds: list[dict[int, float]], which: int) -> float:
    return statistics.median(times[which] / times[0] - 1 for times in rounds)


def main(scratch: Path) -> None:
    paths = [str(path) for path in write_shards(scratch / "data", make_frames(128, 2000), 2, 10**6)]
    rng = random.Random(0)
    steps, guarded, control = zip(*(measure(paths, rng) for _ in range(SESSION_SETS)))
    print(f"TensorFlow {tf.VERSION}: an unguarded step takes {statistics.mean(steps) * 1e3:.2f} ms")
    for name, ratios in (("guarded", guarded), ("a second unguarded session", control)):
        error = statistics.stdev(ratios) / len(ratios) ** 0.5
        print(f"{name}: {statistics.mean(ratios):+.2%} (standard error {error:.2%})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
