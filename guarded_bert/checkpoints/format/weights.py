"""What the readers of HDF5, .keras and safetensors files have in common."""

from __future__ import annotations

from typing import NamedTuple

from ...families.variables import Variable


class FileContents(NamedTuple):
    tensors: list[Variable]
    not_finite: list[str]  # Names. Empty if the values were not read.


class Truncated(Exception):
    def __init__(self, found: int, expected: int | None = None) -> None:
        super().__init__(found, expected)
        self.found, self.expected = found, expected
