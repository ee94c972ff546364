"""What GuardHook adds to a session's step, or `guard` to a step of Keras's fit.

The model is small enough to show it. Three jobs run it: one guarded and two not. They take turns in
short bursts, so that the machine's drift cancels, and the two unguarded ones against each other
give the noise.

Usage: python benchmarks/hook_overhead.py [session|keras|tf_keras] [BATCH_SIZE]
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import random
import statistics
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, Callable

from corpus import VOCAB_SIZE, make_frames, write_shards
from measuring import seconds

import guarded_bert
from guarded_bert.adapters.compat import tf

KIND = next((word for word in sys.argv[1:] if not word.isdigit()), "session")
BATCH_SIZE = next((int(word) for word in sys.argv[1:] if word.isdigit()), 8)
ROUNDS, BURST, SESSION_SETS = (100, 10, 20) if KIND == "session" else (40, 10, 8)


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


def open_fit(paths: list[str], guarded: bool, stack: contextlib.ExitStack) -> Callable[[], None]:
    """One long fit on a thread of its own, which its callback holds between bursts."""
    keras = importlib.import_module(KIND)
    rows = guarded_bert.input_fn_builder(paths, 128, 20, False)({"batch_size": BATCH_SIZE})
    dataset = rows.map(lambda row: (row["input_ids"], row["next_sentence_labels"]))
    layers = [keras.layers.Embedding(VOCAB_SIZE, 8), keras.layers.Dense(64, "tanh")]
    layers += [keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(2, "softmax")]
    model = keras.Sequential(layers)
    model.compile("sgd", "sparse_categorical_crossentropy")
    go, done = threading.Semaphore(0), threading.Semaphore(0)

    def hold(step: int, logs: object) -> None:
        if step % BURST == 0 and not model.stop_training:
            done.release()
            go.acquire()

    holder = keras.callbacks.Callback()
    holder.on_train_batch_begin = hold
    options = {"steps_per_epoch": (ROUNDS + 1) * BURST, "verbose": 0, "callbacks": [holder]}
    fit = (guarded_bert.guard(model) if guarded else model).fit
    thread = threading.Thread(target=fit, args=[dataset], kwargs=options)
    thread.start()
    done.acquire()
    stack.callback(thread.join)
    stack.callback(go.release)

    def burst() -> None:
        go.release()
        done.acquire()

    return burst


def measure(paths: list[str], rng: random.Random) -> tuple[float, float, float]:
    """An unguarded step's seconds, and the guarded and the control session relative to it."""
    with contextlib.ExitStack() as stack:
        order = rng.sample(range(3), 3)
        open_job = open_session if KIND == "session" else open_fit
        bursts = {which: open_job(paths, which == 1, stack) for which in order}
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
    for name, ratios in (("guarded", guarded), ("a second unguarded job", control)):
        error = statistics.stdev(ratios) / len(ratios) ** 0.5
        print(f"{name}: {statistics.mean(ratios):+.2%} (standard error {error:.2%})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
