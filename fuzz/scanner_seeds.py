"""Writes starting inputs for scanner_fuzzer.c into a folder."""

import sys
from pathlib import Path

from guarded_bert.records.format.example import BYTES, FLOAT, INT64, encode, encode_feature
from guarded_bert.records.format.tfrecord import frame


def payload(length: int) -> bytes:
    return encode(
        {
            "input_ids": encode_feature(INT64, [at * 977 for at in range(length)]),
            "mask": encode_feature(INT64, [1] * length),
            "masked_lm_weights": encode_feature(FLOAT, [0.5] * (length % 5)),
            "text": encode_feature(BYTES, [b"ab"] * (length % 3)),
        }
    )


SEEDS = {
    "framed": frame(payload(3)) * 2,
    "repeated": b"\xfe\xfe".join([payload(40)] * 3),
    "many-lengths": b"\xfe\xfe".join(
        encode({"a": encode_feature(INT64, [1] * n)}) for n in range(40)
    ),
    "many-names": encode({str(n): encode_feature(INT64, [n]) for n in range(130)}),
}

for name, seed in SEEDS.items():
    Path(sys.argv[1], name).write_bytes(seed)
