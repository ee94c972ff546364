"""What init checkpoints load into a model, and what they leave random."""

from __future__ import annotations

import collections
import dataclasses
import fnmatch
import json
from typing import Collection, Iterator, Mapping, Sequence

from ..families.variables import Variable, encoder_part, is_slot
from ..findings import WARNING, Finding
from ..findings.text import fold_names, listing, nearest, number_ranges, plural
from .fit import Pair
from .format.checkpoint import OBJECT_GRAPH, Checkpoint


@dataclasses.dataclass
class Source:
    """An init checkpoint, and the tensor that each variable takes from it."""

    prefix: str
    checkpoint: Checkpoint | None  # None if it cannot be seen into.
    loads: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def tensors(self) -> Mapping[str, object]:
        return self.checkpoint.tensors if self.checkpoint else {}


@dataclasses.dataclass
class Assignment:
    """Pairs of a variable and a tensor, sorted by what is to become of them."""

    whole: list[Pair]
    grown: list[Pair]

    @classmethod
    def of(cls, pairs: Sequence[Pair], *, fresh_head: bool, grow_vocab: bool) -> Assignment:
        grown = [pair for pair in pairs if grow_vocab and pair.has_grown_vocabulary]
        rest = [pair for pair in pairs if pair not in grown]
        return cls([pair for pair in rest if not (fresh_head and pair.is_resized_head)], grown)

    @property
    def loads(self) -> dict[str, str]:
        return {variable.name: tensor.name for variable, tensor in self.whole + self.grown}


def is_allowed(name: str, patterns: Collection[str]) -> bool:
    """Whether a name, a scope or a wildcard pattern covers the variable."""
    return any(
        fnmatch.fnmatchcase(name, pattern) or name.startswith(pattern.rstrip("/") + "/")
        for pattern in patterns
    )


def unloaded(variables: Sequence[Variable], sources: Sequence[Source]) -> list[Variable]:
    return [
        variable
        for variable in variables
        if variable.trainable and not any(variable.name in source.loads for source in sources)
    ]


def folded(some: Sequence[Variable], variables: Sequence[Variable], most: int = 4) -> str:
    weights = [variable.name for variable in variables if variable.trainable]
    return listing(fold_names((variable.name for variable in some), weights), most)


def summary_line(variables: Sequence[Variable], sources: Sequence[Source]) -> str:
    loaded = listing(f"{plural(len(s.loads), 'variable')} from {s.prefix}" for s in sources)
    fresh = unloaded(variables, sources)
    which = f"{len(fresh)} fresh: {folded(fresh, variables, 6)}" if fresh else "none fresh"
    return f"loaded {loaded}; {which}"


def check_loaded(
    variables: Sequence[Variable],
    sources: Sequence[Source],
    allow_missing: Collection[str] = (),
    *,
    final: bool = True,
) -> Iterator[Finding]:
    """Unless `final`, more calls may follow, so only what none of them could supply counts."""
    if not sources:
        return
    fresh = [v for v in unloaded(variables, sources) if not is_allowed(v.name, allow_missing)]
    loaded = [name for source in sources for name in source.loads]
    if not loaded:
        if fresh:
            yield _nothing_loaded(fresh, variables, sources[-1])
        return
    parts = {v.name: encoder_part(v.name) for v in fresh}
    missing = [(v, part) for v, part in zip(fresh, parts.values()) if part and v.start != "data"]
    if not final:
        if not all(source.checkpoint for source in sources):
            return
        available = {p.part for s in sources for p in map(encoder_part, s.tensors) if p}
        missing = [(variable, part) for variable, part in missing if part.part not in available]
    scopes = {part.scope for part in map(encoder_part, loaded) if part}
    # A second encoder with nothing loaded may be a student or a generator, fresh by design.
    fatal = [
        v for v, part in missing if not part.is_pooler and (part.scope in scopes or not scopes)
    ]
    if fatal and (scopes or final):
        yield stays_random(fatal, variables, sources[-1], len(loaded))
    elif missing and final:
        finding = stays_random([v for v, _ in missing], variables, sources[-1], len(loaded))
        yield dataclasses.replace(finding, severity=WARNING)
    for source in sources:
        yield from _dropped_layers(variables, source)


def _nothing_loaded(
    fresh: Sequence[Variable], variables: Sequence[Variable], source: Source
) -> Finding:
    if OBJECT_GRAPH in source.tensors:
        example = next((name for name in source.tensors if name != OBJECT_GRAPH), "")
        return Finding(
            "checkpoint-format",
            "this is an object-based checkpoint, but the model loads its variables by name",
            path=source.prefix,
            found="an object-based checkpoint",
            notes=(f"its tensors have names such as {listing([example])}, so nothing would load",),
            help="use the model's TensorFlow 1 checkpoint, or map each tensor to its variable",
        )
    finding = stays_random(fresh, variables, source, 0)
    message = f"nothing loads from the checkpoint, so all {len(fresh)} variables stay random"
    return dataclasses.replace(finding, message=message)


def stays_random(
    missing: Sequence[Variable], variables: Sequence[Variable], source: Source, loaded: int
) -> Finding:
    unused = [n for n in source.tensors if n not in source.loads.values() and not is_slot(n)]
    notes = [f"{plural(loaded, 'variable')} loaded; not loaded: {folded(missing, variables)}"]
    if unused:
        weights = (name for name in source.tensors if not is_slot(name))
        notes.append(f"unused in the checkpoint: {listing(fold_names(unused, weights))}")
    return Finding(
        "weights-not-loaded",
        f"{plural(len(missing), 'encoder variable')} would stay random",
        path=source.prefix,
        name=missing[0].name,
        expected=loaded + len(missing),
        found=loaded,
        count=len(missing),
        notes=tuple(notes),
        help=_how_to_match(missing, unused, source),
    )


def _how_to_match(missing: Sequence[Variable], unused: Sequence[str], source: Source) -> str:
    if any(variable.name in unused for variable in missing):
        return "the checkpoint has these names; add them to the assignment map"
    renames = collections.Counter(
        rename for variable in missing for rename in _scope_renames(variable.name, unused)
    )
    if renames:
        (theirs, ours), count = renames.most_common(1)[0]
        mapping = json.dumps({theirs or "/": ours or "/"})
        return f"the scopes differ: the assignment map {mapping} matches {count} of them"
    layers = [part.layer for part in map(encoder_part, source.tensors) if part]
    depth = max((layer + 1 for layer in layers if layer is not None), default=0)
    wanted = [encoder_part(variable.name) for variable in missing]
    if depth and all(part and (part.layer or 0) >= depth for part in wanted):
        return (
            f'the checkpoint has {plural(depth, "layer")}: set "num_hidden_layers": {depth}, '
            "or name the new layers in allow_missing"
        )
    tensors = source.checkpoint.tensors if source.checkpoint else {}
    alike = [name for name in unused if tensors[name].shape == missing[0].shape]
    guess = nearest(missing[0].name, alike[:2000], 0.6)
    if guess:
        return f"the names differ: probably map {guess} to {missing[0].name}, and the rest likewise"
    return "use a checkpoint of this model, or name what should start fresh in allow_missing"


def _scope_renames(name: str, tensors: Sequence[str]) -> set[tuple[str, str]]:
    """The (checkpoint's, model's) leading scopes whose exchange makes the names equal."""
    part = encoder_part(name)
    tail = part.part if part else name.partition("/")[2] or name
    renames = set()
    for tensor in tensors:
        if tensor == tail or tensor.endswith("/" + tail):
            renames.add((tensor[: -len(tail)], name[: -len(tail)]))
    return renames


def _dropped_layers(variables: Sequence[Variable], source: Source) -> Iterator[Finding]:
    used = {(p.scope, p.layer) for p in map(encoder_part, source.loads.values()) if p}
    scopes = {scope for scope, layer in used if layer is not None}
    built = {part.layer for part in (encoder_part(v.name) for v in variables) if part}
    dropped = {
        part.layer
        for part in map(encoder_part, source.tensors)
        if part and part.layer is not None and part.scope in scopes
        if part.layer not in built and (part.scope, part.layer) not in used
    }
    if dropped:
        which = ",".join(number_ranges(dropped))
        yield Finding(
            "weights-unused",
            f"the model drops {plural(len(dropped), 'encoder layer')} of the checkpoint: "
            + (f"layer_{{{which}}}" if len(dropped) > 1 else f"layer_{which}"),
            path=source.prefix,
            expected=len(built - {None}),
            found=max(dropped) + 1,
            count=len(dropped),
            help=f'to use them all, set "num_hidden_layers": {max(dropped) + 1}',
        )
