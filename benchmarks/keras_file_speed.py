"""Reading a .keras file: `inspect` beside a plain read, and the check that follows load_weights.

Usage: python benchmarks/keras_file_speed.py [--scale=10] [--skip_load]   (needs TensorFlow 2)
"""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import tempfile
import zipfile
from typing import Any

import tensorflow as tf
from measuring import medians, peak_megabytes, process

from guarded_bert.checkpoints.keras_files import read_keras_file


def saved_model(path: str, tensors: int) -> Any:
    """Half a megabyte for each tensor. They are constant, so that deflate shrinks them."""
    dense = functools.partial(tf.keras.layers.Dense, 512, kernel_initializer="ones")
    inputs = tf.keras.Input((512,))
    # Side by side, since Keras cannot build a stack of thousands of layers.
    model = tf.keras.Model(inputs, [dense()(inputs) for _ in range(tensors // 2)])
    model.save(path)
    return model


def deflate(path: str, target: str) -> None:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            with old.open(name) as source, new.open(name, "w", force_zip64=True) as copy:
                shutil.copyfileobj(source, copy)


def read_members(path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        archive.testzip()


def time_inspect(path: str) -> None:
    words = ["inspect", path]
    works = [lambda: read_members(path), lambda: read_keras_file(path), process(words)]
    plain, ours, whole = medians(works, 5)
    print(
        f"{os.path.basename(path)}, {os.path.getsize(path) / 1e6:.1f} MB: zipfile reads it in "
        f"{plain:.2f} s, read_keras_file in {ours:.2f} s; "
        f"inspect, whole process: {whole:.2f} s, {peak_megabytes(words):.0f} MB"
    )


def time_load(path: str, tensors: int) -> None:
    model = saved_model(path, tensors)
    works = [lambda: model.load_weights(path), lambda: read_keras_file(path, values=False)]
    load, check = medians(works, 5)
    print(
        f"load_weights of {os.path.getsize(path) / 1e6:.0f} MB: {load:.3f} s, "
        f"and {check:.3f} s to check the file: {1 + check / load:.2f}x"
    )


def main(folder: str, scale: int, skip_load: bool) -> None:
    print(f"TensorFlow {tf.__version__}")
    stored, deflated = f"{folder}/stored.keras", f"{folder}/deflated.keras"
    saved_model(stored, 400 * scale)
    deflate(stored, deflated)
    time_inspect(stored)
    time_inspect(deflated)
    if not skip_load:
        time_load(stored, 200 * scale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="times 210 MB in 400 tensors")
    parser.add_argument("--skip_load", action="store_true", help="load_weights can take minutes")
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary, **vars(parser.parse_args()))
