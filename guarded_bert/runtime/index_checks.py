"""Ids and labels against the ops that take them, by evaluating the index on the host."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy

from ..families.flags import COUNTS
from ..findings import ERROR, Finding, Flags
from ..findings.advice import Change
from ..findings.text import clip, listing
from ..records.rules.values import CLASSES, ROWS, size_help
from .events import CROSS_ENTROPY, GATHER, ONE_HOT, SLICE, Array, Element, Feed, IndexOp, Source

_ROLES = {
    GATHER: "it is looked up in {}",
    ONE_HOT: "it is the index of a one-hot",
    CROSS_ENTROPY: "it is the label of a sparse cross-entropy",
}


class Violation(NamedTuple):
    op: IndexOp
    position: int  # The index that the op gets.
    size: int
    component: int = 0
    value: int = 0  # As the batch holds it.

    @property
    def doubt(self) -> str | None:
        """Why the job may be right all the same."""
        if self.op.kind == SLICE:
            return "a slice may end beyond its table"
        if self.position < 0 and self.op.allows_negative:
            return "a one-hot gives all zeros there, which may be meant"
        is_masked = self.op.kind == ONE_HOT and self.op.may_be_masked()
        return "the loss may mask that position" if is_masked else None


def violations(feed: Feed, element: Element) -> list[Violation]:
    batch = feed.batch(element)
    return [
        _traced(Violation(op, index, size), feed, batch)
        for op, low, high, size in feed.indices.evaluate(batch)
        for high in [high - (op.kind == SLICE)]  # A slice stops before its end.
        for index in [high] * (high >= size) + [low] * (low < 0 and bool(op.sources))
    ]


def _traced(violation: Violation, feed: Feed, batch: Mapping[Source, Array]) -> Violation:
    """With the value that is the index, or else the extreme that the step turns into it."""
    op, index = violation.op, violation.position
    if not op.sources:
        return violation
    pick = min if index < 0 else max
    candidates = [
        (index if (array == index).any() else pick(array.min(), array.max()), source)
        for source in op.sources
        for array in [numpy.asarray(batch[source])]
        if array.size and array.dtype.kind in "iuf"
    ]
    exact = [candidate for candidate in candidates if candidate[0] == index]
    value, source = pick(exact or candidates or [(index, op.sources[0])])
    return violation._replace(component=feed.components[source], value=int(value))


def findings_of(
    found: Sequence[tuple[Violation, Finding]], flags: Flags, keys: Mapping[str, object] = {}
) -> Iterator[Finding]:
    """One for each cause. Each violation comes with a finding that holds its name and place.

    `keys` are the config keys that bound the features of a known layout.
    """
    causes: dict[object, list[tuple[Violation, Finding]]] = {}
    for violation, place in found:
        side = "negative" if violation.position < 0 else violation.size
        causes.setdefault((side, violation.doubt), []).append((violation, place))
    for alike in causes.values():
        # The largest value tells what the size would have to be.
        violation, place = max(alike, key=lambda each: abs(each[0].position))
        others = dict.fromkeys(other.name for _, other in alike if other.name != place.name)
        finding = _finding(violation, place, flags, keys.get(place.name or ""))
        finding = finding.noting(f"so does {listing(others)}" if others else "")
        yield finding.softened(violation.doubt) if violation.doubt else finding


def at(name: str, where: str = "", **place: Any) -> Finding:
    """A finding that says only where a value is."""
    return dataclasses.replace(Finding("value-out-of-range", where, name=name), **place)


def _finding(violation: Violation, place: Finding, flags: Flags, key: object) -> Finding:
    op, index, size, _, value = violation
    if not op.sources:
        return dataclasses.replace(
            place,
            rule="sequence-too-long",
            severity=ERROR,
            message=f"sequences have {index + 1} positions{place.message}, "
            f"but {op.table} has {size}",
            expected=size,
            found=index + 1,
            help=f"cut the sequences to {size} tokens, special tokens included, or train a model "
            "with more positions",
        )
    unit = ROWS if op.kind == GATHER else CLASSES
    complaint = "it cannot be negative" if index < 0 else f"{op.table} has {size} {unit}"
    change = Change(COUNTS[unit], size, index + 1)
    help = (
        size_help(key, size, index + 1, flags)
        or f"if the data is right, {flags.advise(change)} or more"
    )
    if index < 0 and op.kind == GATHER:
        help = "pad with the tokenizer's padding id, and give unknown tokens an id of their own"
    elif index < 0 and op.kind == ONE_HOT:
        help = f"if {value} marks padding, make sure that the loss masks those positions"
    elif index < 0:
        help = f"{value} marks padding: give the loss ignore_class={value}, or mask those positions"
    elif key is None:
        fix = "make the ids with the model's vocabulary" if unit == ROWS else "count labels from 0"
        help = f"{fix}; or, {help}"
    return dataclasses.replace(
        place,
        message=f"{clip(place.name or '')} holds {value}{place.message}, but {complaint}",
        expected=0 if index < 0 else size,
        found=value,
        notes=(
            _ROLES[op.kind].format(op.table),
            f"the step turns it into {index}" if value != index else "",
            *place.notes,
        ),
        help=help,
    )
