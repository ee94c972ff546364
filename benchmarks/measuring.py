"""Timing, shared by the benchmarks."""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Sequence

COMMAND = shutil.which("guarded-bert", path=str(Path(sys.executable).parent)) or "guarded-bert"

# A child starts with its parent's peak memory, so a small go-between does the measuring.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], runs: int = 7) -> float:
    work()  # Fills the page cache.
    return statistics.median(seconds(work) for _ in range(runs))


def process_seconds(words: Sequence[str], exit_code: int = 0, runs: int = 7) -> float:
    """The wall time of a whole `guarded-bert` process."""

    def run() -> None:
        done = subprocess.run([COMMAND, *words], capture_output=True, text=True)
        if done.returncode != exit_code:
            raise RuntimeError(done.stdout + done.stderr)

    return median_seconds(run, runs)


def peak_megabytes(words: Sequence[str]) -> float:
    """On Linux."""
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, COMMAND, *words])) * 1024 / 1e6
