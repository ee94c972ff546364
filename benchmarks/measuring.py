"""Timing, shared by the benchmarks."""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Sequence

Work = Callable[[], object]

COMMAND = shutil.which("guarded-bert", path=str(Path(sys.executable).parent)) or "guarded-bert"

# A child starts with its parent's peak memory, so a small go-between does the measuring.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(works: Sequence[Work], rounds: int = 7) -> list[float]:
    """Each one's median seconds. They take turns, so that the machine's drift hits all alike."""
    works[0]()  # Fills the page cache.
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def process(words: Sequence[str], exit_code: int = 0) -> Work:
    """A whole `guarded-bert` process."""

    def run() -> None:
        done = subprocess.run([COMMAND, *words], capture_output=True, text=True)
        if done.returncode != exit_code:
            raise RuntimeError(done.stdout + done.stderr)

    return run


def peak_megabytes(words: Sequence[str]) -> float:
    """On Linux."""
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, COMMAND, *words])) * 1024 / 1e6
