"""The cost of very many files, and of files that have no feature name in common.

Usage: python benchmarks/many_files.py   (needs 400 MB of temporary space)
"""

from __future__ import annotations

import random
import tempfile
from pathlib import Path

from corpus import make_frames
from measuring import medians, peak_megabytes, process

from guarded_bert.records.format import example, tfrecord

SHARDS = 50_000


def main(scratch: Path) -> None:
    frames, rng = make_frames(128, 2000), random.Random(0)
    for number in range(SHARDS):
        content = b"".join(rng.sample(frames, rng.randrange(3, 12)))
        (scratch / f"part-{number:05}").write_bytes(content)
    shards, manifest = f"--input_file={scratch}/part-*", f"--manifest={scratch}/manifest.json"
    print(f"manifest of {SHARDS:,} shards: {peak_megabytes(['manifest', shards, manifest]):.0f} MB")
    print(f"check against that manifest: {peak_megabytes(['check', manifest]):.0f} MB")
    value = example.encode_feature(example.INT64, [1])
    for count in (1000, 4000):
        for number in range(count):
            features = {f"feature_{number}_{index}": value for index in range(5)}
            (scratch / f"own-{number}").write_bytes(tfrecord.frame(example.encode(features)))
        (took,) = medians([process(["check", f"--input_file={scratch}/own-*"])], 3)
        print(f"check on {count:,} files with five names of their own: {took:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
