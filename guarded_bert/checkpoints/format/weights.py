"""What the readers of HDF5, .keras and safetensors files have in common."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from ...families.variables import Variable
from . import floats


class FileContents(NamedTuple):
    tensors: list[Variable]
    # These two are empty if the values were not read.
    not_finite: list[str]  # Names.
    ends: list[tuple[float, float]]  # The first and the last value of each array of floats.

    def add_values(self, name: str, blocks: Iterable[Any]) -> None:
        """Looks through one tensor's values, which come as a series of arrays."""
        ends: list[float] = []
        for block in blocks:
            if not floats.are_usable(block):
                self.not_finite.append(name)
                return
            ends = [ends[0] if ends else float(block.flat[0].real), float(block.flat[-1].real)]
        if ends:
            self.ends.append((ends[0], ends[1]))


class Truncated(Exception):
    def __init__(self, found: int, expected: int | None = None) -> None:
        super().__init__(found, expected)
        self.found, self.expected = found, expected
