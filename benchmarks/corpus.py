"""Synthetic pretraining records with the sizes and id widths of real ones."""

from __future__ import annotations

import gzip
import itertools
import math
import os
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from guarded_bert.records.format import example, tfrecord

VOCAB_SIZE = 30522


def predictions_for(length: int) -> int:
    return length * 20 // 128


def make_frames(length: int, count: int) -> list[bytes]:
    rng = random.Random(0)
    return [_frame(rng, length) for _ in range(count)]


def write_shards(
    folder: Path, frames: list[bytes], shards: int, size: int, packed: bool = False
) -> list[Path]:
    """`size` bytes of records in all, cycling through the frames."""
    folder.mkdir()
    paths = [folder / f"part-{number}.tfrecord" for number in range(shards)]
    count = math.ceil(size / shards / statistics.mean(map(len, frames)))

    def write(number: int) -> None:
        path, first = paths[number], number * count % len(frames)
        own = itertools.islice(itertools.cycle(frames), first, first + count)
        with gzip.open(path, "wb", 6) if packed else open(path, "wb") as file:
            while file.write(b"".join(itertools.islice(own, 1000))):
                pass

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(shards)))
    os.sync()  # Writing back would compete with what is measured next.
    return paths


def _frame(rng: random.Random, length: int) -> bytes:
    real = length if rng.random() < 0.9 else rng.randrange(8, length)
    slots, first = predictions_for(length), rng.randrange(2, real)
    masked = sorted(rng.sample(range(1, real), min(slots, round(real * 0.15))))

    def token() -> int:  # Roughly Zipf's law, above the unused ids.
        return 999 + int((VOCAB_SIZE - 1000) ** rng.random() ** 0.5)

    def padded(values: list[Any], size: int) -> list[Any]:
        return values + [0] * (size - len(values))

    ids = [101, *(103 if at in masked else token() for at in range(1, real - 1)), 102]
    features = [
        ("input_ids", padded(ids, length)),
        ("input_mask", padded([1] * real, length)),
        ("segment_ids", padded([0] * first + [1] * (real - first), length)),
        ("masked_lm_positions", padded(masked, slots)),
        ("masked_lm_ids", padded([token() for _ in masked], slots)),
        ("masked_lm_weights", padded([1.0] * len(masked), slots)),
        ("next_sentence_labels", [rng.randrange(2)]),
    ]
    rng.shuffle(features)  # TensorFlow 1.15 writes them in a new order each time.
    encoded = {
        name: example.encode_feature(example.FLOAT if "weights" in name else example.INT64, values)
        for name, values in features
    }
    return tfrecord.frame(example.encode(encoded))
