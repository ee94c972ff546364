"""A job's start on 200 shards, with 50 ms added to every call that reaches the storage.

Usage: python benchmarks/storage_speed.py   (needs TensorFlow; it opens only file:// paths)
"""

from __future__ import annotations

import functools
import itertools
import os
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Sequence

import tensorflow as tf
from corpus import make_frames, write_shards
from measuring import seconds

from guarded_bert import Policy
from guarded_bert.records.expectation import Expectation
from guarded_bert.records.input_check import InputCheck
from guarded_bert.records.write_manifest import write_manifest

SHARDS, SHARD_BYTES, LATENCY = 200, 200_000, 0.05
calls = itertools.count()


def slowed(call: Callable[..., Any]) -> Callable[..., Any]:
    def slow(*args: Any, **options: Any) -> Any:
        next(calls)
        time.sleep(LATENCY)
        return call(*args, **options)

    return slow


def start(patterns: Sequence[str], manifest: str | None) -> None:
    check = InputCheck(patterns, Expectation(), Policy(), manifest=manifest, reuse=True)
    check.read_in_time()
    check.report().raise_for_errors()
    if check.unread():
        raise RuntimeError("the scan budget ran out")


def main(folder: Path) -> None:
    paths = write_shards(folder, make_frames(128, 5000), SHARDS, SHARDS * SHARD_BYTES)
    names, manifest = [f"file://{path}" for path in paths], f"file://{folder}.json"
    write_manifest(names, manifest, InputCheck.read_all).raise_for_errors()
    gfile = tf.io.gfile
    for name in ("__init__", "read", "seek"):
        setattr(gfile.GFile, name, slowed(getattr(gfile.GFile, name)))
    for name in ("exists", "stat", "glob", "listdir", "isdir"):
        setattr(gfile, name, slowed(getattr(gfile, name)))
    print(
        f"TensorFlow {tf.__version__}\n\n| Input given as | Time | Calls a shard |\n|---|---|---|"
    )
    for form, patterns, listing in (
        ("a pattern", [f"file://{folder}/*"], None),
        ("a list", names, None),
        ("a list with a manifest", names, manifest),
    ):
        for number, path in enumerate(paths):  # A new version, of which nothing is remembered.
            os.utime(path, (number, path.stat().st_mtime + 10))
        before = next(calls)
        took = seconds(functools.partial(start, patterns, listing))
        print(f"| {form} | {took:.2f} s | {(next(calls) - before - 1) / SHARDS:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary) / "data")
