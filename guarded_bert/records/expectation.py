"""What the program that reads some records expects of them."""

from __future__ import annotations

import dataclasses
import functools
import json
import operator
import re
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from ..families.layouts import (
    ALWAYS,
    CANDIDATES,
    IN_TRAINING,
    LAYOUTS,
    LENGTH,
    NEVER,
    PREDICTIONS,
    Layout,
    Slot,
    core,
    layout_with,
)
from ..findings.text import flag, listing, quote

TRAIN, EVALUATE, PREDICT = "train", "evaluate", "predict"

_FLAG_WORDS = {LENGTH: "seq|len", PREDICTIONS: "pred", CANDIDATES: "cand"}


class Parsed(NamedTuple):
    """One entry of a pipeline's parse spec. A feature of variable length has no shape."""

    name: str
    kind: str
    shape: tuple[int, ...] | None
    required: bool


class Wanted(NamedTuple):
    slot: Slot
    length: int | None
    required: bool

    @property
    def name(self) -> str:
        return self.slot.name


@dataclasses.dataclass(frozen=True)
class Expectation:
    """Whatever is left out is not held against the records, or is learned from them."""

    layout: Layout | None = None
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    wanted: tuple[Wanted, ...] | None = None  # None: what the layout has.
    mode: str | None = None  # TRAIN, EVALUATE or PREDICT, if that is known.
    shuffle_buffer: int | None = None  # How many records the reader mixes; 1 if it mixes none.
    inferred: tuple[str, ...] = ()  # The sizes that came from the records.
    compression: str | None = None  # None: it goes by content.
    least_records: int = 1  # With fewer, no batch comes out.
    parses: bool = True  # False: the payloads may be anything.
    casts_to_int32: bool = True
    may_skip: str | None = None  # The step of the pipeline behind which a record may go unread.
    tensorflow_1: bool = False
    flags: Mapping[str, Any] | None = None  # The program's own. None: the layout's.

    def with_sizes(self, layout: Layout, sizes: Mapping[str, int]) -> Expectation:
        """This reader, wanting the layout's features at these sizes."""
        needed = (ALWAYS, IN_TRAINING) if self.mode == TRAIN else (ALWAYS,)
        wanted = tuple(
            Wanted(slot, _length(slot.dims, sizes), slot.read in needed)
            for slot in layout.slots
            if slot.read != NEVER
        )
        return dataclasses.replace(self, layout=layout, sizes=sizes, wanted=wanted)

    def with_spec(self, spec: Sequence[Parsed]) -> Expectation:
        """This reader, wanting what a pipeline parses. Names that a layout knows get its bounds."""
        shapes = {entry.name: entry.shape for entry in spec}
        layout = layout_with(shapes)
        if layout and not all(_fits(slot, shapes[slot.name]) for slot in layout.required):
            layout = None
        known = {slot.name: slot for slot in (layout.slots if layout else core(LENGTH))}
        sizes: dict[str, int] = {}
        wanted = []
        for name, kind, shape, required in sorted(
            spec, key=lambda entry: entry.name != "input_ids"
        ):
            slot = known.get(name, Slot(name))._replace(kinds=(kind,))
            bound = zip(slot.dims, shape or ()) if _fits(slot, shape) else None
            if bound is None or any(
                sizes.setdefault(dim, size) != size for dim, size in bound if isinstance(dim, str)
            ):
                slot = slot._replace(dims=())
            wanted.append(Wanted(slot, None if shape is None else _length(shape, {}), required))
        return dataclasses.replace(self, layout=layout, sizes=sizes, wanted=tuple(wanted))

    def advice(self, sizes: Mapping[str, int]) -> str:
        """How to set these sizes, in the spelling of the program that reads the records."""
        json_flag = self.layout.json_flag if self.layout else None
        settings = listing(f"{name} to {value}" for name, value in sizes.items())
        if json_flag:
            given = (self.flags or {}).get(json_flag) or "{}"
            try:
                words = f"--{json_flag} {quote(json.dumps({**json.loads(given), **sizes}))}"
            except (TypeError, ValueError):
                return f"set {settings} in {quote(str(given))}"
            if self.flags is None or json_flag in self.flags:
                return f"pass {words}"
        else:
            words = " ".join(flag(name, value) for name, value in sizes.items())
        if self.flags is None:
            return f"pass {words}"
        own = {self._flag_for(name): value for name, value in sizes.items()}
        if "" not in own:
            return "pass " + " ".join(flag(name, value) for name, value in own.items())
        return f"set {settings} (probably with {words})"

    def writer_flags(self, names: Iterable[str]) -> str:
        """The flags with which the layout's writer would match this reader."""
        dash = (self.layout or LAYOUTS["bert"]).writer_dash
        return " ".join(flag(name.replace("_", dash), self.sizes[name]) for name in names)

    def _flag_for(self, size: str) -> str:
        """The program's flag that holds this size now, if there is just one."""
        holding = [
            name
            for name, value in (self.flags or {}).items()
            if value == self.sizes.get(size) and re.search(_FLAG_WORDS.get(size, size), name)
        ]
        if size in holding:
            return size
        return holding[0] if len(holding) == 1 else ""


def _fits(slot: Slot, shape: tuple[int, ...] | None) -> bool:
    if shape is None:
        return False
    if not any(isinstance(dim, str) for dim in slot.dims):
        return _length(slot.dims, {}) == _length(shape, {})
    return len(shape) == len(slot.dims)


def _length(dims: Sequence[str | int], sizes: Mapping[str, int]) -> int | None:
    if any(isinstance(dim, str) and dim not in sizes for dim in dims):
        return None
    return functools.reduce(operator.mul, (sizes[d] if isinstance(d, str) else d for d in dims), 1)
