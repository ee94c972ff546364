"""Verifying a checkpoint of BERT-Base's size, beside TensorFlow's get_tensor on all of it.

Usage: python benchmarks/checkpoint_speed.py   (needs TensorFlow 2)
"""

from __future__ import annotations

import os
import tempfile

import tensorflow as tf
from measuring import medians, peak_megabytes, process

import guarded_bert
from guarded_bert.families.config import BertConfig
from guarded_bert.families.layouts import LAYOUTS
from guarded_bert.families.variables import model_variables


def main(prefix: str) -> None:
    variables = model_variables(BertConfig(30522, type_vocab_size=2), LAYOUTS["bert"])
    names, tensors = [v.name for v in variables], [tf.random.normal(v.shape) for v in variables]
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
    )

    os.sync()

    def get_tensors() -> None:
        reader = tf.train.load_checkpoint(prefix)
        for name in names:
            reader.get_tensor(name)

    words = ["check", f"--init_checkpoint={prefix}"]
    print(f"TensorFlow {tf.__version__}, {sum(4 * int(tf.size(t)) for t in tensors) / 1e6:.0f} MB")
    theirs, ours, whole = medians(
        [
            get_tensors,
            lambda: guarded_bert.check_checkpoint(prefix).raise_for_errors(),
            process(words),
        ],
        15,
    )
    print(f"get_tensor, in process:       {theirs:.3f} s")
    print(f"check_checkpoint, in process: {ours:.3f} s")
    print(f"check, whole process:         {whole:.3f} s, {peak_megabytes(words):.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(f"{temporary}/model.ckpt")
