"""The guard's own time in each training step.

Each patch is timed whole, less the time of the call that it wraps. The clock is the thread's CPU
time, which other work on the machine hardly changes. Its own cost is included, so this is an upper
bound.

Usage: python benchmarks/step_cost.py   (needs TensorFlow 2)
"""

from __future__ import annotations

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import keras
from corpus import VOCAB_SIZE, make_frames, write_shards

import guarded_bert
from guarded_bert.integrations import patching
from guarded_bert.integrations.compat import datasets, tf

STEPS, WARM_UP, BURST = 3100, 100, 100
own = [0.0]
Loop = Callable[[list[str], Callable[..., None]], None]


def clocked(function: Callable[..., Any], sign: int) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            own[0] += sign * (time.thread_time() - start)

    return timed


def put_clocks_on_patches() -> None:
    wrapped = patching.Patcher._wrapped

    def with_clocks(patcher: Any, original: Callable[..., Any], patch: patching.Patch) -> Any:
        if patch.attribute.endswith(("fit", "__init__")):  # These read their own signatures.
            return wrapped(patcher, original, patch)
        return datasets.unconverted(clocked(wrapped(patcher, clocked(original, -1), patch), 1))

    patching.Patcher._wrapped = with_clocks  # type: ignore[method-assign,assignment]


def rows(paths: list[str]) -> Any:
    batches = guarded_bert.input_fn_builder(paths, 128, 20, False)({"batch_size": 8})
    return batches.map(lambda row: (row["input_ids"], row["next_sentence_labels"]))


def classifier() -> Any:
    layers = [keras.layers.Embedding(VOCAB_SIZE, 2), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input([128], dtype="int32"), *layers])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def session(paths: list[str], note: Callable[..., None]) -> None:
    with tf.Graph().as_default():
        ids = tf.data.make_one_shot_iterator(rows(paths)).get_next()[0]
        loss = tf.reduce_mean(tf.gather(tf.get_variable("table", [VOCAB_SIZE, 2]), ids) ** 2)
        step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
        with tf.train.MonitoredSession(hooks=[tf.train.NanTensorHook(loss)]) as monitored:
            for _ in range(STEPS):
                note(monitored.run(step))


def fit(paths: list[str], note: Callable[..., None]) -> None:
    callback = keras.callbacks.Callback()
    callback.on_train_batch_begin = note
    classifier().fit(rows(paths), steps_per_epoch=STEPS, verbose=0, callbacks=[callback])


def own_loop(paths: list[str], note: Callable[..., None]) -> None:
    step = tf.function(classifier().train_step)
    for batch in rows(paths).take(STEPS):
        note(step(batch))


def measure(loop: Loop, paths: list[str]) -> None:
    marks: list[tuple[float, float]] = []
    loop(paths, lambda *_, **__: marks.append((own[0], time.perf_counter())))
    ends = marks[WARM_UP::BURST]
    ours, whole = ([(b[n] - a[n]) / BURST * 1e6 for a, b in zip(ends, ends[1:])] for n in (0, 1))
    error = statistics.stdev(ours) / len(ours) ** 0.5
    step = statistics.median(whole)
    print(f"{loop.__name__}: {statistics.mean(ours):.1f} ± {error:.1f} µs of a {step:.0f} µs step")


if __name__ == "__main__":
    put_clocks_on_patches()
    guarded_bert.install()
    with tempfile.TemporaryDirectory() as scratch:
        shards = write_shards(Path(scratch) / "data", make_frames(128, 2000), 2, 10**6)
        for each in (session, fit, own_loop):
            measure(each, list(map(str, shards)))
