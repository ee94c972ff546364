"""The one verdict on a load: whether what stays random was meant to.

What the checkpoint has and the script left out is the script's choice. What the checkpoint lacks
is judged by the model's structure: a head or an added part may be fresh, and a layer may not.
"""

from __future__ import annotations

import dataclasses
import json
from typing import Collection, Iterator, Sequence

from ..families.config import DEPTH
from ..families.variables import Variable, encoder_part, relative_with
from ..findings import WARNING, Finding, Flags
from ..findings.advice import Change, Setting
from ..findings.text import fold_layers, fold_names, listing, nearest, plural
from . import blocks
from .format.checkpoint import OBJECT_GRAPH
from .sources import Source, folded, is_allowed, unloaded

_DEPTH = Setting(DEPTH, "the number of layers")
_MAYBE_MEANT = "the script may mean these to start fresh"


def check_loaded(
    variables: Sequence[Variable],
    sources: Sequence[Source],
    allow_missing: Collection[str] = (),
    flags: Flags = Flags(),
    *,
    final: bool = True,
) -> Iterator[Finding]:
    """Unless `final`, more calls may follow, so only what none of them could supply counts."""
    if not sources:
        return
    load = _Load(variables, sources, flags)
    fresh = [v for v in unloaded(variables, sources) if not is_allowed(v.name, allow_missing)]
    if fresh and not load.loaded:
        yield load.of_nothing(fresh)
        return
    if not all(source.checkpoint for source in sources):
        return
    finding = None if all(s.chosen for s in sources) else load.leaving(fresh, final)
    if finding:
        yield finding
    for source in sources:
        if final and fresh and not source.loads and not finding:
            message = "nothing loads from this checkpoint, though something does from another"
            yield Finding("weights-not-loaded", message, WARNING, path=source.prefix, found=0)
        yield from load.dropped_layers(source)


def is_another_model(variables: Sequence[Variable], source: Source) -> bool:
    """Whether both have a stack of blocks, and none of the one's goes to the other's."""
    ours = blocks.stacked({variable.name: variable.shape for variable in variables})
    theirs = blocks.stacked({name: tensor.shape for name, tensor in source.weights.items()})
    used = set(source.loads.values())
    return (
        bool(ours and theirs) and used.isdisjoint(theirs) and source.loads.keys().isdisjoint(ours)
    )


def another_model(source: Source) -> str:
    relative = relative_with(source.tensors)
    return "the checkpoint is of another model" + (f", probably {relative}" if relative else "")


class _Load:
    def __init__(self, variables: Sequence[Variable], sources: Sequence[Source], flags: Flags):
        self.variables, self.sources, self.flags = variables, sources, flags
        self.source = sources[-1]
        self.shapes = {variable.name: variable.shape for variable in variables}
        # Two models' step counters match, and that means nothing.
        counters = {v.name for v in variables if v.shape == () and not v.trainable}
        self.loaded = {
            name: (source.prefix, tensor)
            for source in sources
            for name, tensor in source.loads.items()
            if name not in counters
        }
        self._renames = [{("", ""), *blocks.scope_changes(s.loads.items())} for s in sources]

    def _on_offer(self, name: str) -> bool:
        """Whether a checkpoint has the variable, under a scope that the script maps it to."""
        return any(
            theirs + name[len(ours) :] in source.tensors
            for source, renames in zip(self.sources, self._renames)
            for ours, theirs in renames
            if name.startswith(ours)
        )

    def leaving(self, fresh: Sequence[Variable], final: bool) -> Finding | None:
        lacking = {v.name: v.shape for v in fresh if not self._on_offer(v.name)}
        certain, likely = self._beside_loaded_twins(lacking, final)
        certain += self._of_the_standard_encoder(lacking, final)
        foreign = final and all(is_another_model(self.variables, s) for s in self.sources)
        strangers = blocks.stacked(lacking) if foreign else []
        if strangers and self._were_meant_to_match(strangers):
            finding = self.staying_random([*certain, *strangers])
            return dataclasses.replace(finding, notes=(*finding.notes, another_model(self.source)))
        if final:
            certain += self._renamed(lacking)
        if certain:
            return self.staying_random(certain)
        likely += [name for name in lacking if encoder_part(name)] + strangers
        left_out = [variable.name for variable in fresh if variable.name not in lacking]
        likely += left_out if len(left_out) > len(self.loaded) else []
        return self.staying_random(likely).softened(_MAYBE_MEANT) if likely and final else None

    def _beside_loaded_twins(
        self, lacking: blocks.Shapes, final: bool
    ) -> tuple[list[str], list[str]]:
        """The variables of layers that are like loaded ones, and of what may be such layers."""
        certain: list[str] = []
        likely: list[str] = []
        loaded = {name: self.shapes.get(name) for name in self.loaded}
        for block, names in blocks.twin_blocks(lacking, loaded).items():
            members = blocks.inside(block, self.shapes)
            kind = blocks.template(names[0])
            tensors = {self.loaded[name] for name in loaded if blocks.template(name) == kind}
            # A checkpoint of one block may yet be loaded into each block, as ALBERT's is.
            if blocks.can_be_stacked(members) and (final or len(tensors) > 1):
                unsure = blocks.is_unnamed(block) or blocks.ends_in_a_head(members)
                (likely if unsure else certain).extend(names)
        return certain, likely

    def _of_the_standard_encoder(self, lacking: blocks.Shapes, final: bool) -> list[str]:
        # A second encoder with nothing loaded may be a student or a generator, fresh by design.
        scopes = {part.scope for part in map(encoder_part, self.loaded) if part}
        offered = {p.part for s in self.sources for p in map(encoder_part, s.tensors) if p}
        return [
            name
            for name, part in zip(lacking, map(encoder_part, lacking))
            if part and not part.is_pooler and (final or part.part not in offered)
            if part.scope in scopes or (final and not scopes)
        ]

    def _were_meant_to_match(self, strangers: Sequence[str]) -> bool:
        """Unlike a model of one's own on borrowed embeddings, they share a scope or their names."""
        idle = list(self.source.unused)
        homes = {name.partition("/")[0] for name in idle if blocks.first_block(name)}
        tails = {name[len(blocks.first_block(name) or "") :] for name in idle}
        return any(name.partition("/")[0] in homes for name in strangers) or all(
            name[len(blocks.first_block(name) or "") :] in tails for name in strangers
        )

    def _renamed(self, lacking: blocks.Shapes) -> list[str]:
        """Those in a loaded block, whose block in the checkpoint has such a tensor to spare."""
        theirs = {blocks.first_block(n): blocks.first_block(t) for n, (_, t) in self.loaded.items()}
        spare = {
            (blocks.first_block(n), t.shape) for s in self.sources for n, t in s.unused.items()
        }
        return [
            name
            for name in blocks.stacked(self.shapes)
            if name in lacking
            and (theirs.get(blocks.first_block(name)) or "", lacking[name]) in spare
        ]

    def of_nothing(self, fresh: Sequence[Variable]) -> Finding:
        tensors = self.source.tensors
        if OBJECT_GRAPH in tensors:
            example = listing([next((name for name in tensors if name != OBJECT_GRAPH), "")])
            return Finding(
                "checkpoint-format",
                "this is an object-based checkpoint, but the model loads its variables by name",
                path=self.source.prefix,
                found="an object-based checkpoint",
                notes=(f"its tensors have names such as {example}, so nothing would load",),
                help="use the model's TensorFlow 1 checkpoint, or map each tensor to its variable",
            )
        finding = self.staying_random([variable.name for variable in fresh])
        message = f"nothing loads from the checkpoint, so all {len(fresh)} variables stay random"
        return dataclasses.replace(finding, message=message)

    def staying_random(self, names: Collection[str]) -> Finding:
        wanted, source, count = set(names), self.source, len(self.loaded)
        missing = [variable for variable in self.variables if variable.name in wanted]
        known = [*(v.name for v in self.variables if v.trainable), *source.weights]
        absent = listing(fold_names((variable.name for variable in missing), known))
        unused = listing(fold_names(source.unused, known))
        return Finding(
            "weights-not-loaded",
            f"{plural(len(missing), 'encoder variable')} would stay random",
            path=source.prefix,
            name=missing[0].name,
            expected=count + len(missing),
            found=count,
            count=len(missing),
            notes=(
                f"{plural(count, 'variable')} loaded; not loaded: {absent}",
                unused and f"unused in the checkpoint: {unused}",
            ),
            help=self._how_to_match(missing),
        )

    def _how_to_match(self, missing: Sequence[Variable]) -> str:
        unused, allow = self.source.unused, self.source.options.allow_missing
        shapes = {variable.name: variable.shape for variable in missing}
        if not shapes.keys().isdisjoint(unused):
            return "the checkpoint has these names; add them to the assignment map"
        alike = [(t, name) for name in shapes for t in unused if unused[t].shape == shapes[name]]
        for (theirs, ours), count in blocks.scope_changes(alike).most_common(1):
            if 2 * count > len(missing):
                mapping = json.dumps({theirs or "/": ours or "/"})
                return f"the scopes differ: the assignment map {mapping} matches {count} of them"
        otherwise = f", or name what should start fresh in {allow}" if allow else ""
        new = blocks.twin_blocks(shapes, {name: self.shapes.get(name) for name in self.loaded})
        if new and not any(name.startswith(tuple(new)) for name in self.loaded):
            depth = self._depth(next(iter(new)), self.loaded)
            advice = self._set_depth(missing[0].name, depth + len(new), depth)
            return f"the checkpoint has {plural(depth, 'such block')}: {advice}{otherwise}"
        first = missing[0].name
        guess = nearest(first, [tensor for tensor, name in alike if name == first][:2000], 0.75)
        if guess:
            return f"the names differ: probably map {guess} to {first}, and the rest likewise"
        return f"use a checkpoint of this model{otherwise}"

    def dropped_layers(self, source: Source) -> Iterator[Finding]:
        shapes = {name: tensor.shape for name, tensor in source.weights.items()}
        used = {name: shapes[name] for name in source.loads.values() if name in shapes}
        renames = {("", ""), *blocks.scope_changes(source.loads.items())}
        built = {theirs + n[len(ours) :] for n in self.shapes for ours, theirs in renames}
        spare = {name: shapes[name] for name in source.unused if name not in built}
        dropped = [
            block
            for block in blocks.twin_blocks(spare, used)
            if not blocks.is_unnamed(block) and blocks.can_be_stacked(blocks.inside(block, spare))
            if not blocks.ends_in_a_head(blocks.inside(block, spare))
        ]
        if dropped:
            depth, example = (
                self._depth(dropped[0], used),
                next(n for n in spare if n.startswith(dropped[0])),
            )
            which = listing(fold_layers(block.rstrip("/").rpartition("/")[2] for block in dropped))
            yield Finding(
                "weights-unused",
                f"the model drops {plural(len(dropped), 'encoder layer')} of the checkpoint: "
                + which,
                path=source.prefix,
                expected=depth,
                found=depth + len(dropped),
                count=len(dropped),
                help=f"to use them all, {self._set_depth(example, depth, depth + len(dropped))}",
            )

    @staticmethod
    def _depth(block: str, names: Collection[str]) -> int:
        """How many of this block's twins hold one of the names."""
        parts, kind = block.rstrip("/").count("/") + 1, blocks.template(block.rstrip("/"))
        scopes = {"/".join(name.split("/")[:parts]) for name in names}
        return sum(blocks.template(scope) == kind for scope in scopes)

    def _set_depth(self, example: str, old: int, new: int) -> str:
        if encoder_part(example):
            return f'set "{DEPTH}": {new}'
        advice = self.flags.advise(Change(_DEPTH._replace(flag=""), old, new))
        return f"probably {advice}" if advice.startswith("pass") else advice


def unmatched(absent: Sequence[Variable], variables: Sequence[Variable], source: Source) -> Finding:
    """For a load that asks for tensors that are not there, on which TensorFlow fails."""
    load = _Load(variables, [source], Flags())
    if OBJECT_GRAPH in source.tensors and not source.loads:
        return load.of_nothing(absent)
    finding = load.staying_random([variable.name for variable in absent])
    message = f"the script loads {folded(absent, variables)}, which the checkpoint lacks"
    foreign = another_model(source) if is_another_model(variables, source) else ""
    return dataclasses.replace(finding.noting(foreign), message=message)
