"""A small text classifier for each Keras that is installed, and eager input for it."""

import numpy as np
import pytest

from guarded_bert import GuardError

from . import data
from .commands import only
from .flow import IS_TF1
from .flow import tensorflow as tf

if IS_TF1:
    pytest.skip("eager execution is not the default", allow_module_level=True)

IDS = np.arange(4 * data.LENGTH).reshape(4, -1)


def finding_of(call, rule):
    with pytest.raises(GuardError) as raised:
        call()
    return only(raised.value.report.findings, rule)


def is_keras_3(keras):
    return hasattr(keras, "ops")


def encoder(keras, width=8, rows=300):
    class Encoder(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.words = keras.layers.Embedding(rows, width)
            self.mix = keras.layers.Dense(width, "tanh")

        def call(self, ids):
            return tf.reduce_mean(self.mix(self.words(ids)), 1)

    return Encoder()


def classifier(keras, labels=2, built=True, optimizer="adam", compiled={}, **sizes):  # noqa: B006
    class Classifier(keras.Model):
        def __init__(self):
            super().__init__()
            self.encoder = encoder(keras, **sizes)
            self.head = keras.layers.Dense(labels)

        def call(self, features):
            return self.head(self.encoder(features["input_ids"]))

    model = Classifier()
    if built:
        model({"input_ids": IDS})
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, **compiled)
    return model


def functional(keras, width=8, prefix=""):
    ids = keras.Input([data.LENGTH], dtype="int64")
    rows = keras.layers.Embedding(300, width, name=f"{prefix}words")(ids)
    return keras.Model(ids, keras.layers.Dense(2, name=f"{prefix}head")(rows))


def dataset(files, length=data.LENGTH, batch=4):
    spec = {
        "input_ids": tf.io.FixedLenFeature([length], tf.int64),
        "label_ids": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record):
        features = tf.io.parse_single_example(record, spec)
        return {"input_ids": features["input_ids"]}, features["label_ids"]

    return tf.data.TFRecordDataset(files).map(parse).batch(batch)


def records(path="train.tfrecord", **changes):
    """20 records, of which the last has the changes."""
    return data.write(path, data.with_change(19, "classifier", **changes))


def same(one, other):
    return all(np.array_equal(a, b) for a, b in zip(one.get_weights(), other.get_weights()))
