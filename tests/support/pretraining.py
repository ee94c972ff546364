"""One seeded pretraining job, and the results that the original script gives for it."""

from pathlib import Path

import pytest

from . import data, flow

EVALUATE = ["--input_file=data/part-0.tfrecord", "--do_eval", "--max_eval_steps=5"]
TRAIN = [
    "--input_file=one",
    "--do_train",
    "--do_eval",
    "--max_eval_steps=1",
    "--num_train_steps=10",
    "--num_warmup_steps=3",
    "--learning_rate=1e-2",
    "--train_batch_size=4",
]
# test_original.py holds these equal to what `bert-tensorflow` computes.
EVALUATED = {
    "global_step": 0.0,
    "loss": 6.697896,
    "masked_lm_accuracy": 0.0,
    "masked_lm_loss": 5.9999485,
    "next_sentence_accuracy": 0.4,
    "next_sentence_loss": 0.6979507,
}
TRAINED = {
    "global_step": 10.0,
    "loss": 2.128528,
    "masked_lm_accuracy": 1.0,
    "masked_lm_loss": 2.0878258,
    "next_sentence_accuracy": 1.0,
    "next_sentence_loss": 0.040703617,
}


def job():
    data.shards()
    data.write("one", data.records(1))
    init = flow.save("init/model.ckpt", flow.weights())
    return [
        f"--bert_config_file={data.config()}",
        f"--init_checkpoint={init}",
        "--output_dir=out",
        *data.LENGTHS,
    ]


def seeded_job():
    """Four steps from random weights, on records whose numbers of predictions differ."""
    records = data.records(40)
    for record in records[::3]:
        record["masked_lm_weights"][1] = 0.0
    data.write("rows/0", records[:20]), data.write("rows/1", records[20:])
    return [
        "--input_file=rows/*",
        f"--bert_config_file={data.config(num_hidden_layers=1, initializer_range=0.2)}",
        *data.LENGTHS,
        "--do_train",
        "--num_train_steps=4",
        "--num_warmup_steps=0",
        "--learning_rate=1e-2",
        "--train_batch_size=8",
        "--random_seed=1",
    ]


def assert_same_moments(folder, other):
    """Adam's first moment is a sum of the gradients, so it shows their scale too."""
    ours, theirs = map(flow.tf.train.load_checkpoint, (folder, other))
    names = [name for name in theirs.get_variable_to_shape_map() if name.endswith("adam_m")]
    assert names
    for name in names:
        flow.np.testing.assert_allclose(ours.get_tensor(name), theirs.get_tensor(name), atol=1e-5)


def results(folder="out"):
    pairs = [
        line.split(" = ") for line in Path(folder, "eval_results.txt").read_text().splitlines()
    ]
    assert pairs == sorted(pairs)
    return {key: float(value) for key, value in pairs}


def close_to(expected):
    return pytest.approx(expected, rel=1e-4)
