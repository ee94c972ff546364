"""`guarded-bert check`, as a whole process, beside tf.data and a bare read with a CRC.

Usage: python benchmarks/scan_speed.py   (needs TensorFlow 2, and 11 GB of temporary space)
"""

from __future__ import annotations

import functools
import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Sequence

import tensorflow as tf
from corpus import VOCAB_SIZE, make_frames, predictions_for, write_shards
from measuring import Work, medians, peak_megabytes, process

from guarded_bert.storage import accelerator, parallel

GB = 10**9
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
    threads = parallel.threads_for([])

    def read(thread: int) -> None:
        buffer = bytearray(1 << 20)
        for path in paths:
            share = path.stat().st_size // threads
            with open(path, "rb", buffering=0) as file:
                file.seek(thread * share)
                while share > 0:
                    count = file.readinto(memoryview(buffer)[:share])
                    accelerator.native.digest(buffer, count, 0, 0)
                    share -= count

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))


def main(scratch: Path) -> None:
    config, folder = scratch / "config.json", scratch / "data"
    config.write_text(json.dumps({"vocab_size": VOCAB_SIZE}))
    frames = {128: make_frames(128, 20_000), 512: make_frames(512, 5_000)}
    check = ["check", f"--input_file={folder}/*", f"--bert_config_file={config}"]
    print(
        f"TensorFlow {tf.__version__}, {parallel.threads_for([])} threads, "
        f"{accelerator.native.CRC}\n"
    )
    print("| 1 GB of records | `check` | tf.data | Speed-up | Time over read + CRC | Peak memory |")
    print("|---|---|---|---|---|---|")
    for name, length, shards, packed in CASES:
        paths = write_shards(folder, frames[length], shards, GB, packed)
        words = [*check, f"--max_seq_length={length}"]
        ours, bare, *theirs = medians(
            [
                process(words),
                functools.partial(read_and_crc, paths),
                *tf_data_readers(paths, length, packed),
            ]
        )
        best, floor = min(theirs), "" if packed else f"{ours / bare:.1f}x"
        print(
            f"| {name} | {ours:.2f} s | {best:.2f} s | {best / ours:.1f}x | {floor} | "
            f"{peak_megabytes(words):.0f} MB |",
            flush=True,
        )
        shutil.rmtree(folder)
    print(
        "\n| Length 128, 8 files | `check` | With a wrong length | Peak memory |\n|---|---|---|---|"
    )
    for gigabytes in (1, 10):
        write_shards(folder, frames[128], 8, gigabytes * GB)
        right, wrong = medians([process(check), process([*check, "--max_seq_length=74"], 1)])
        print(
            f"| {gigabytes} GB | {right:.2f} s | {wrong:.2f} s | {peak_megabytes(check):.0f} MB |"
        )
        shutil.rmtree(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
