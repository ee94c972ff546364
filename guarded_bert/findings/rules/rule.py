"""The shape of a registry entry."""

from __future__ import annotations

from typing import NamedTuple


class Rule(NamedTuple):
    id: str
    severity: str
    summary: str
    meaning: str
    fix: str
    switch_off: str  # When ignoring the rule is right.
    symptoms: tuple[str, ...] = ()  # TensorFlow's own words; none for a silent fault.
    stands_for: tuple[str, ...] = ()  # The exception classes of the unguarded failure.
