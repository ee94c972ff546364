"""TPUStrategy's real traces, with no TPU and no resolver that could leave this machine.

Usage: tpu_strategy.py KERAS. It prints the outcome of each loop, input and fault.
"""

import importlib
import json
import sys
import types

import numpy as np
import tensorflow as tf
from tensorflow.python.distribute import tpu_strategy

import guarded_bert
from guarded_bert.integrations.compat import versions

CORES = [f"/job:localhost/replica:0/task:0/device:TPU:{n}" for n in range(2)]
launches = []


class Resolver(tf.distribute.cluster_resolver.SimpleClusterResolver):
    def get_tpu_system_metadata(self):
        devices = [types.SimpleNamespace(name=name) for name in CORES]
        return tf.tpu.experimental.TPUSystemMetadata(2, 1, 2, None, devices)


def stub_the_device():
    """Soft placement keeps a core's variables on the CPU. A TPU's program gives zeros."""
    tf.config.set_soft_device_placement(True)
    tpu_strategy.atexit = types.SimpleNamespace(register=lambda _: None)
    function = next(filter(None, map(sys.modules.get, versions.CONCRETE_FUNCTION))).ConcreteFunction
    call = function._call_flat

    def zeros(output):
        return tf.zeros([size or 1 for size in output.shape], output.dtype)

    def launch(self, *args, **kwargs):
        if not tf.executing_eagerly() or "TPUReplicateMetadata" not in str(
            self.graph.as_graph_def()
        ):
            return call(self, *args, **kwargs)
        launches.append("PyFunc" in str(self.graph.as_graph_def()))
        outputs = self.graph.structured_outputs
        return tf.nest.map_structure(lambda o: o if o is None else zeros(o), outputs)

    function._call_flat = launch


def rows(source, fault):
    ids, labels = (
        np.arange(256, dtype="int32").reshape(32, 8) % 50,
        np.arange(32, dtype="int32") % 3,
    )
    ids[30, 0], labels[30] = 50 * (fault == "id"), 3 * (fault == "label")
    if source == "arrays":
        return tf.data.Dataset.from_tensor_slices((ids, labels)).batch(4, True)
    with tf.io.TFRecordWriter(fault) as writer:
        for row, label in zip(ids, labels):
            example = tf.train.Example()
            example.features.feature["ids"].int64_list.value.extend(row)
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
    spec = {
        "ids": tf.io.FixedLenFeature([8], tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    parsed = tf.data.TFRecordDataset(fault).map(lambda r: tf.io.parse_single_example(r, spec))
    return parsed.map(lambda r: (tf.cast(r["ids"], tf.int32), tf.cast(r["label"], tf.int32))).batch(
        4, True
    )


def fit(strategy, model, dataset):
    with strategy.scope():
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("sgd", loss, steps_per_execution=4)
    model.fit(dataset.repeat(), steps_per_epoch=8, verbose=0)


def own_loop(strategy, model, dataset):
    def step(ids, labels):
        with tf.GradientTape() as tape:
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(ids))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    @tf.function
    def steps(iterator):
        for _ in tf.range(4):
            strategy.run(step, next(iterator))

    with strategy.scope():
        optimizer, weights = keras.optimizers.SGD(), model.trainable_variables
        optimizer.build(weights)
    iterator = iter(strategy.experimental_distribute_dataset(dataset))
    steps(iterator), steps(iterator)


def outcome(strategy, loop, source, fault):
    launches.clear()
    layers = keras.layers
    with strategy.scope():
        parts = [layers.Embedding(50, 4), layers.Flatten(), layers.Dense(3)]
        model = keras.Sequential([keras.Input([8], dtype="int32"), *parts])
    try:
        loop(strategy, model, rows(source, fault))
        found = []
    except guarded_bert.GuardError as error:
        found = [[finding.rule, finding.record] for finding in error.report.findings]
    return {"found": found, "launches": len(launches), "calls_python": any(launches)}


if __name__ == "__main__":
    keras = importlib.import_module(sys.argv[1])
    stub_the_device()
    guarded_bert.install()
    strategy = tf.distribute.TPUStrategy(Resolver(tf.train.ClusterSpec({})))
    outcomes = [
        [loop.__name__, source, fault, outcome(strategy, loop, source, fault)]
        for loop in (fit, own_loop)
        for source in ("records", "arrays")
        for fault in ("none", "id", "label")
    ]
    print(json.dumps(outcomes))
