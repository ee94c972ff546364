"""A script that knows nothing of the guard: it restores and trains in each of many ways.

Usage: loops.py KERAS plain|mirrored CASE... It prints the outcome of each loop on each case.
"""

import importlib
import json
import os
import sys

import tensorflow as tf

keras = importlib.import_module(sys.argv[1])
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
MIRRORED = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
SPEC = {
    "input_ids": tf.io.FixedLenFeature([16], tf.int64),
    "label_ids": tf.io.FixedLenFeature([], tf.int64),
}


def read(path, batch=4):
    rows = tf.data.Dataset.list_files(path).interleave(tf.data.TFRecordDataset)
    rows = rows.map(lambda record: tf.io.parse_single_example(record, SPEC))
    return rows.map(lambda row: (row["input_ids"], row["label_ids"])).batch(batch)


def build(seed):
    keras.utils.set_random_seed(seed)
    ids = keras.Input([16], dtype="int64")
    rows = keras.layers.Flatten()(keras.layers.Embedding(300, 4)(ids))
    model = keras.Model(ids, keras.layers.Dense(2)(rows))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.optimizer.build(model.trainable_variables)
    return model


def stepper(model):
    def step(batch):
        with tf.GradientTape() as tape:
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(batch[1], model(batch[0]))
        gradients = tape.gradient(loss, model.trainable_variables)
        model.optimizer.apply_gradients(zip(gradients, model.trainable_variables))

    return step


def each(step, batches):
    for batch in batches:
        step(batch)


def drawing(step, iterator):
    function = tf.function(lambda iterator: step(next(iterator)))
    for _ in range(5):
        function(iterator)


def replicated(step):
    return lambda batch: MIRRORED.run(step, (batch,))


def distributed(path):
    return MIRRORED.experimental_distribute_dataset(read(path))


def from_function(path):
    return MIRRORED.distribute_datasets_from_function(lambda context: read(path, 2))


def captured(step, rows):
    tf.function(lambda: each(step, rows))()


LOOPS = {
    "fit": lambda model, step, path: model.fit(read(path), verbose=0),
    "eager": lambda model, step, path: each(step, read(path)),
    "batches": lambda model, step, path: each(tf.function(step), read(path)),
    "relabelled": lambda model, step, path: each(
        tf.function(step), ((x, y % 2) for x, y in read(path))
    ),
    "iterator": lambda model, step, path: drawing(step, iter(read(path))),
    "dataset": lambda model, step, path: tf.function(each)(step, read(path)),
    "captured": lambda model, step, path: captured(step, read(path)),
    "until the end": lambda model, step, path: tf.function(each)(step, iter(read(path))),
    "mirrored fit": lambda model, step, path: model.fit(read(path), verbose=0),
    "mirrored batches": lambda model, step, path: each(
        tf.function(replicated(step)), distributed(path)
    ),
    "mirrored dataset": lambda model, step, path: tf.function(each)(
        replicated(step), distributed(path)
    ),
    "mirrored function": lambda model, step, path: drawing(
        replicated(step), iter(from_function(path))
    ),
}


def outcome(name, case):
    with (MIRRORED if "mirrored" in name else tf.distribute.get_strategy()).scope():
        model = build(1)
    root = tf.train.Checkpoint(**{"encoder" if case == "root" else "model": model})
    try:
        root.restore("cut" if case == "cut" else "start").expect_partial()
        LOOPS[name](model, stepper(model), case if os.path.exists(case) else "sound")
        result = {"sum": float(sum(weight.sum() for weight in model.get_weights()))}
    except Exception as error:
        findings = error.report.findings if hasattr(error, "report") else ()
        result = {"rules": [finding.rule for finding in findings] or repr(error)[-300:]}
    return {"steps": int(model.optimizer.iterations.numpy()), **result}


if __name__ == "__main__":
    source = build(0)
    for prefix in ("start", "cut"):
        tf.compat.v1.train.Checkpoint(model=source).write(prefix)
    os.truncate("cut.data-00000-of-00001", 999)
    names = [name for name in LOOPS if ("mirrored" in name) == (sys.argv[2] == "mirrored")]
    print(json.dumps({n: {case: outcome(n, case) for case in sys.argv[3:]} for n in names}))
