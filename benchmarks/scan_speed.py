"""`guarded-bert check`, as a whole process, beside tf.data and the least that a scan must do.

Usage: python benchmarks/scan_speed.py   (needs TensorFlow 2, and 11 GB of temporary space)

Install the package with pip, and not as editable: that slows the start of every Python.
"""

from __future__ import annotations

import functools
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Sequence

import tensorflow as tf
from corpus import VOCAB_SIZE, make_frames, predictions_for, write_shards
from measuring import Work, medians, peak_megabytes, process
from zlib_ng import zlib_ng

from guarded_bert.records.format.tfrecord import MARGIN
from guarded_bert.records.scan.file_set import FileSet
from guarded_bert.storage import accelerator, parallel

GB = 10**9
ROUNDS = 5
THREADS = parallel.threads_for([])
CASES = [  # A name, the length, the number of files, and whether they are gzipped.
    ("length 128, 8 files", 128, 8, False),
    ("length 128, 1 file", 128, 1, False),
    ("length 512, 8 files", 512, 8, False),
    ("length 128, 1,000 files", 128, 1000, False),
    ("length 128, 8 gzip files", 128, 8, True),
]


def tf_data_readers(paths: Sequence[Path], length: int, packed: bool) -> list[Work]:
    """The two quickest pipelines that parse every record. TensorFlow has started already."""
    sizes = dict.fromkeys(["input_ids", "input_mask", "segment_ids"], length)
    sizes.update(dict.fromkeys(["masked_lm_positions", "masked_lm_ids"], predictions_for(length)))
    spec = {
        name: tf.io.FixedLenFeature([size], tf.int64)
        for name, size in {**sizes, "next_sentence_labels": 1}.items()
    }
    spec["masked_lm_weights"] = tf.io.FixedLenFeature([predictions_for(length)], tf.float32)

    def batches(path: Any) -> Any:
        return tf.data.TFRecordDataset(path, "GZIP" if packed else "").batch(1024)

    def parse(batch: Any) -> Any:
        return tf.io.parse_example(batch, spec)

    def drain(pipeline: Any) -> None:
        pipeline.reduce(0, lambda count, _: count + 1).numpy()

    names = tf.data.Dataset.from_tensor_slices([str(path) for path in paths])
    loose = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
    pipelines = [
        names.interleave(lambda path: batches(path).map(parse), **loose),
        names.interleave(batches, **loose).map(parse, **loose),
    ]
    return [functools.partial(drain, pipeline) for pipeline in pipelines]


def read_and_crc(paths: Sequence[Path]) -> None:
    """The floor: every byte read and checksummed on all cores, with no start-up."""

    def read(thread: int) -> None:
        buffer = bytearray(1 << 20)
        for path in paths:
            share = path.stat().st_size // THREADS
            with open(path, "rb", buffering=0) as file:
                file.seek(thread * share)
                while share > 0:
                    count = file.readinto(memoryview(buffer)[MARGIN : MARGIN + share])
                    accelerator.native.digest(buffer, MARGIN + count, 0, 0)
                    share -= count

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(read, range(THREADS)))


def inflate_alone(paths: Sequence[Path]) -> None:
    """The floor with gzip: the library that `check` uses, on all cores, with no start-up."""

    def inflate(path: Path) -> None:
        stream = zlib_ng.decompressobj(31)
        with open(path, "rb") as file:
            while not stream.eof:
                stream.decompress(stream.unconsumed_tail or file.read(32 << 10), 120 << 10)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(inflate, paths))


def scan_alone(paths: Sequence[Path]) -> None:
    """What `check` does between its start-up and its rules."""
    files = FileSet(list(map(str, paths)))
    files.look_up()
    files.read(files.unfinished())
    assert not files.unfinished()


def python(program: str) -> Work:
    return functools.partial(subprocess.run, [sys.executable, "-c", program], check=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def start_up(check: Sequence[str], folder: Path, frames: list[bytes]) -> None:
    write_shards(folder, frames[:1], 1, 1)
    works = {
        "An empty Python": python("pass"),
        "Importing `dataclasses`, `json` and `typing`": python("import dataclasses, json, typing"),
        "`check` on one record": process(check),
    }
    times = medians(list(works.values()), 41)
    table("Start-up", "Time", "Over an empty Python")
    for name, took in zip(works, times):
        row(name, f"{took * 1000:.0f} ms", f"{took / times[0]:.1f}x")
    shutil.rmtree(folder)


def speed(check: Sequence[str], folder: Path, frames: dict[int, list[bytes]]) -> None:
    table(
        *("1 GB of records", "`check`", "tf.data", "Speed-up", "Scan alone"),
        *("Floor", "`check` over floor", "Peak memory"),
    )
    for name, length, shards, packed in CASES:
        paths = write_shards(folder, frames[length], shards, GB, packed)
        words = [*check, f"--max_seq_length={length}"]
        works: list[Work] = [
            process(words),
            functools.partial(scan_alone, paths),
            functools.partial(inflate_alone if packed else read_and_crc, paths),
            *tf_data_readers(paths, length, packed),
        ]
        ours, scan, floor, *theirs = medians(works, ROUNDS)
        row(
            *(name, f"{ours:.2f} s", f"{min(theirs):.2f} s", f"{min(theirs) / ours:.1f}x"),
            *(f"{scan:.2f} s", f"{floor:.2f} s", f"{ours / floor:.2f}x"),
            f"{peak_megabytes(words):.0f} MB",
        )
        shutil.rmtree(folder)


def growth(check: Sequence[str], folder: Path, frames: list[bytes]) -> None:
    table("Length 128, 8 files", "`check`", "With a wrong length", "Peak memory")
    for gigabytes in (1, 10):
        write_shards(folder, frames, 8, gigabytes * GB)
        times = medians([process(check), process([*check, "--max_seq_length=74"], 1)], ROUNDS)
        row(f"{gigabytes} GB", *(f"{t:.2f} s" for t in times), f"{peak_megabytes(check):.0f} MB")
        shutil.rmtree(folder)


def main(scratch: Path) -> None:
    config, folder = scratch / "config.json", scratch / "data"
    config.write_text(json.dumps({"vocab_size": VOCAB_SIZE}))
    frames = {128: make_frames(128, 20_000), 512: make_frames(512, 5_000)}
    check = ["check", f"--input_file={folder}/*", f"--bert_config_file={config}"]
    versions = f"TensorFlow {tf.__version__}, Python {platform.python_version()}"
    print(f"{versions}, {THREADS} threads, {accelerator.native.CRC}, median of {ROUNDS}")
    start_up(check, folder, frames[128])
    speed(check, folder, frames)
    growth(check, folder, frames[128])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
