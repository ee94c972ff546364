"""How long `guarded-bert diagnose` takes, start-up included, on 200 MB logs of several kinds.

Usage: python benchmarks/diagnose_speed.py
"""

from __future__ import annotations

import random
import string
import tempfile
from pathlib import Path
from typing import Callable

from measuring import medians, process

SIZE = 200 * 10**6
FAILURE = "DataLossError: truncated record at 10035180\n"


def estimator(step: int, rng: random.Random) -> str:
    stamp = f"I0612 {step % 24:02}:{step % 60:02}:07.{rng.randrange(10**6):06} 1401 hooks.py:260]"
    saved = f"{stamp} Saving checkpoints for {step} into out/model.ckpt.\n" * (step % 100 == 0)
    return (
        f"{stamp} global_step/sec: {rng.random():.5f}\n"
        f"{stamp} loss = {rng.random():.7f}, step = {step} ({rng.random():.3f} sec)\n{saved}"
    )


def keras(step: int, rng: random.Random) -> str:
    bar = f"\x1b[32m{'━' * (step % 20)}\x1b[0m\x1b[37m{'━' * (20 - step % 20)}\x1b[0m"
    scores = f"accuracy: {rng.random():.4f} - loss: {rng.random():.4f}"
    return f"\r\x1b[1m{step}/900000\x1b[0m {bar} \x1b[1m9s\x1b[0m 5ms/step - {scores}"


def no_two_lines_alike(step: int, rng: random.Random) -> str:
    return (
        f"INFO:tensorflow:tokens: {''.join(rng.choices(string.ascii_lowercase + ' ' * 6, k=90))}\n"
    )


def write_log(path: Path, lines: Callable[[int, random.Random], str]) -> None:
    rng = random.Random(0)
    block = "".join(lines(step, rng) for step in range(50_000)).encode()
    path.write_bytes((block * (SIZE // len(block) + 1))[:SIZE] + FAILURE.encode())


def main(log: Path) -> None:
    for lines in (estimator, keras, no_two_lines_alike):
        write_log(log, lines)
        (taken,) = medians([process(["diagnose", str(log)])], rounds=3)
        print(f"{lines.__name__.replace('_', ' ')}: {taken:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary) / "job.log")
