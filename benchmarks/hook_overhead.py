"""What GuardHook adds to a session's step, or `guard` to a step of Keras's fit.

The model is small enough to show it. Three jobs run it: one guarded and two not. They take turns in
short bursts, so that the machine's drift cancels, and the two unguarded ones against each other
give the noise. Each step is timed whole, and also less its call into TensorFlow, whose time varies
by more than the guard costs.

Usage: python benchmarks/hook_overhead.py [session|keras|tf_keras] [BATCH_SIZE]
"""

from __future__ import annotations

import contextlib
import importlib
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from corpus import VOCAB_SIZE, make_frames, write_shards
from measuring import seconds

import guarded_bert
from guarded_bert.integrations.compat import tf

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


class Step(NamedTuple):
    """In seconds."""

    whole: float
    around: float  # What is not spent in TensorFlow's own call.


def timing_tensorflow() -> Callable[[Callable[[], None]], Step]:
    """Puts a clock on the call that runs a step, and returns a timer for bursts."""
    owner, name = (tf.Session, "run") if KIND == "session" else (type(tf.function(id)), "__call__")
    call, inside = getattr(owner, name), [0.0]

    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = call(*args, **kwargs)
        inside[0] += time.perf_counter() - start
        return result

    def time_burst(burst: Callable[[], None]) -> Step:
        inside[0] = 0
        whole = seconds(burst)
        return Step(whole / BURST, (whole - inside[0]) / BURST)

    setattr(owner, name, timed)
    return time_burst


def measure(
    paths: list[str], rng: random.Random, time_burst: Callable[[Callable[[], None]], Step]
) -> list[list[Step]]:
    """For each round, a step of the unguarded, the guarded and the control job."""
    with contextlib.ExitStack() as stack:
        open_job = open_session if KIND == "session" else open_fit
        bursts = {which: open_job(paths, which == 1, stack) for which in rng.sample(range(3), 3)}
        rounds = [
            {which: time_burst(bursts[which]) for which in rng.sample(range(3), 3)}
            for _ in range(ROUNDS)
        ]
    return [[steps[which] for which in range(3)] for steps in rounds]


def main(scratch: Path) -> None:
    paths = [str(path) for path in write_shards(scratch / "data", make_frames(128, 2000), 2, 10**6)]
    rng, time_burst = random.Random(0), timing_tensorflow()
    sets = [measure(paths, rng, time_burst) for _ in range(SESSION_SETS)]

    def estimate(figure: Callable[[Step, Step], float], which: int) -> str:
        each = [statistics.median(figure(s[which], s[0]) for s in rounds) for rounds in sets]
        return f"{statistics.mean(each):+.2f} ± {statistics.stdev(each) / len(each) ** 0.5:.2f}"

    step = statistics.median(steps[0].whole for rounds in sets for steps in rounds)
    print(f"TensorFlow {tf.VERSION}: an unguarded step takes {step * 1e3:.2f} ms")
    for which, name in ((1, "guarded"), (2, "a second unguarded job")):
        whole = estimate(lambda job, plain: 100 * (job.whole / plain.whole - 1), which)
        around = estimate(lambda job, plain: 1e6 * (job.around - plain.around), which)
        print(f"{name}: whole step {whole} %; around TensorFlow's call {around} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
