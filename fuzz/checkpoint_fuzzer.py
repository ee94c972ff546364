"""Mutates checkpoint indexes, keeping their checksums valid so that the parser is reached.

Usage: python fuzz/checkpoint_fuzzer.py SECONDS [SEED]
"""

from __future__ import annotations

import collections
import itertools
import random
import struct
import sys
import tempfile
import time
from pathlib import Path

import guarded_bert
from guarded_bert.checkpoints.format import sstable
from guarded_bert.storage.crc import masked_crc
from guarded_bert.storage.wire import delimited, varint

DATA = struct.pack("<6f", *range(6))


def entry(dtype: int, shape: list[int], sliced: bool = False) -> bytes:
    dims = b"".join(delimited(2, b"\x08" + varint(size)) for size in shape)
    place = b"\x28" + varint(len(DATA)) + b"\x35" + struct.pack("<I", masked_crc(DATA))
    return b"\x08" + varint(dtype) + delimited(2, dims) + (delimited(7, b"") if sliced else place)


ITEMS = [
    (b"", b"\x08\x01"),
    (b"\0parts\0\x01\x01", entry(1, [6])),
    (b"bert/embeddings/word_embeddings", entry(1, [2, 3])),
    (b"bert/encoder/layer_0/output/dense/bias", entry(1, [6])),
    (b"global_step", entry(9, [])),
    (b"parts", entry(1, [6], sliced=True)),
    (b"strings", entry(7, [2])),
]


def mutated(rng: random.Random, data: bytes, chance: float) -> bytes:
    while rng.random() < chance:
        at = rng.randrange(len(data) + 1)
        insert = rng.choice(
            [b"", bytes([rng.randrange(256)]), varint(-1), varint(1 << rng.randrange(64))]
        )
        data = data[:at] + insert + data[at + rng.randrange(3) :]
    return data


def block(rng: random.Random, items: list[tuple[bytes, bytes]]) -> bytes:
    body = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in items)
    body, kind = body + struct.pack("<II", 0, 1), b"\0"
    if rng.random() < 0.2:  # As one Snappy literal.
        body, kind = varint(len(body)) + b"\xf4" + struct.pack("<H", len(body) - 1) + body, b"\x01"
    body = mutated(rng, body, 0.15) + kind
    return body + struct.pack("<I", masked_crc(body))


def index(rng: random.Random) -> bytes:
    first = block(
        rng, [(mutated(rng, key, 0.03), mutated(rng, value, 0.1)) for key, value in ITEMS]
    )
    second = block(rng, [(b"~", b"\0" + varint(len(first) - 5))])
    handles = mutated(rng, b"\0\0" + varint(len(first)) + varint(len(second) - 5), 0.05)
    return first + second + handles.ljust(40, b"\0") + sstable.MAGIC


def main(seconds: float, seed: int, folder: Path) -> None:
    (folder / "model.data-00000-of-00001").write_bytes(DATA)
    deadline = time.monotonic() + seconds
    verdicts: collections.Counter[str] = collections.Counter()
    for case in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(seed)):
        (folder / "model.index").write_bytes(index(random.Random(case)))
        config = {"vocab_size": 2, "num_hidden_layers": 1} if case % 2 else None
        report = guarded_bert.check_checkpoint(folder / "model", bert_config=config)
        if "the guard failed" in str(report):
            sys.exit(f"seed {case}:\n{report}")
        verdicts[report.findings[0].rule if report.findings else "ok"] += 1
    print(f"{sum(verdicts.values()):,} indexes, no crash: {dict(verdicts)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, Path(temporary))
