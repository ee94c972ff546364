"""The one verdict on a load, whether it is by name, by object or from a Keras file.

What the checkpoint has and the script left out is the script's choice. What the checkpoint lacks
is judged by the model's structure: a head or an added part may be new, and a layer may not.
"""

from __future__ import annotations

import dataclasses
from typing import Collection, Iterable, Iterator, Sequence

from ..families.variables import Variable, encoder_part
from ..findings import ERROR, WARNING, Finding, Flags
from ..findings.text import fold_layers, fold_names, listing, plural
from . import blocks, load_help
from .format.checkpoint import OBJECT_GRAPH
from .load_report import BY_NAME, BY_OBJECT, LoadReport, Saved, folded, is_allowed, missing
from .shape_mismatch import check_shapes_match


def check_load(
    variables: Sequence[Variable],
    loads: Sequence[LoadReport],
    allow_missing: Collection[str] = (),
    flags: Flags = Flags(),
) -> Iterator[Finding]:
    """`loads` are all that come before the first step, and share the variables' names."""
    mismatches = [f for load in loads for f in check_shapes_match(load, variables, flags)]
    if mismatches or not loads:
        yield from mismatches
        return
    new = [v for v in missing(variables, loads) if not is_allowed(v.name, allow_missing)]
    model = _Model(variables, loads, flags)
    if new and model.has_loaded_nothing(new):
        yield model.nothing_loaded(new)
    elif all(load.is_readable for load in loads):
        finding = None if all(load.chosen for load in loads) else model.judge_missing(new)
        yield from filter(None, [finding])
        for load in loads:
            if not (load.loaded or finding) and model.expects_weights_of(load, new, allow_missing):
                yield model.no_effect(load)
            yield from model.dropped_layers(load)


def absent_tensors(
    absent: Sequence[Variable], variables: Sequence[Variable], load: LoadReport
) -> Finding:
    """For a load that asks for tensors that are not there, on which TensorFlow fails."""
    model = _Model(variables, [load], Flags())
    if OBJECT_GRAPH in load.tensors and not load.loaded:
        return model.nothing_loaded(absent)
    finding = model.not_loaded([variable.name for variable in absent])
    message = f"the script loads {folded(absent, variables)}, which the checkpoint lacks"
    foreign = load.another_model() if load.is_of_another_model(variables) else ""
    return dataclasses.replace(finding.noting(foreign), message=message)


def _size(weights: Iterable[Saved]) -> int:
    return sum(Variable("", weight.shape).size for weight in weights)


class _Model:
    def __init__(self, variables: Sequence[Variable], loads: Sequence[LoadReport], flags: Flags):
        self.variables, self.loads, self.flags = variables, loads, flags
        self.last = loads[-1]
        self.shapes = {variable.name: variable.shape for variable in variables}
        # Two models' step counters match, and that means nothing.
        counters = {v.name for v in variables if v.shape == () and not v.trainable}
        self.loaded = {
            name: self.shapes.get(name)
            for load in loads
            for name in load.loaded
            if name not in counters
        }
        self._renames = [{("", ""), *blocks.scope_changes(each.loaded.items())} for each in loads]

    def has_loaded_nothing(self, new: Sequence[Variable]) -> bool:
        """A bias may fit by chance, so it does not count while no matrix has a value."""
        given = [v.shape for v in self.variables if v.start == "data" and v.trainable]
        ranks = [len(shape or (1, 1)) for shape in (*self.loaded.values(), *given)]
        needed = min(max(len(variable.shape or ()) for variable in new), 2)
        return not self.loaded or max(ranks) < needed

    def expects_weights_of(
        self, load: LoadReport, new: Sequence[Variable], allow_missing: Collection[str]
    ) -> bool:
        """A load by name is not told which variables it is meant for, and the others are."""
        if load.style == BY_NAME:
            return bool(new)
        return any(not is_allowed(variable.name, allow_missing) for variable in self.variables)

    def judge_missing(self, new: Sequence[Variable]) -> Finding | None:
        """The table of severities. The first row that applies decides."""
        offered = [v.name for v in new if self._is_in_a_checkpoint(v.name)]
        lacking = {v.name: v.shape for v in new if v.name not in offered}
        layers, maybe_layers = self._like_loaded_layers(lacking)
        layers += self._of_the_standard_encoder(lacking)
        foreign = all(load.is_of_another_model(self.variables) for load in self.loads)
        strangers = blocks.stacked(lacking) if foreign else []
        absent = _size(variable for variable in new if variable.name in lacking)
        is_most = 2 * absent > _size(v for v in self.variables if v.trainable)
        most = list(lacking) if is_most else []
        is_most_unexpected = 2 * _size(self.last.unexpected.values()) > _size(
            self.last.weights.values()
        )
        by_name = self.last.style == BY_NAME
        for severity, names in (
            # The restore matched them, and still gave them no value.
            (ERROR, offered if self.last.style == BY_OBJECT else []),
            # The layers of another model, under the same scope or with the same inner names.
            (ERROR, [*layers, *strangers] if self._were_meant_to_match(strangers) else []),
            # Layers that the checkpoint lacks, or has under another name.
            (ERROR, layers + self._renamed(lacking)),
            # Most of the model, which the checkpoint has under another scope or root.
            (ERROR, most if most and self._match(new) else []),
            # What may be a layer or a head, a pooler, a second encoder, or layers of one's own.
            (WARNING, [*maybe_layers, *filter(encoder_part, lacking), *strangers]),
            # Most of the model, while most of the checkpoint goes unused.
            (WARNING, most if is_most_unexpected else []),
            # What the script left out, if that is more than it loads.
            (WARNING, offered if by_name and len(offered) > len(self.loaded) else []),
        ):
            if names:
                finding = self.not_loaded(names).noting(self.last.another_model() * foreign)
                reason = "the script may mean these to be newly initialised"
                return finding if severity == ERROR else finding.softened(reason)
        return None

    def _match(self, new: Sequence[Variable]) -> str | None:
        return load_help.matching(self.last, new)

    def _is_in_a_checkpoint(self, name: str) -> bool:
        """Under its own name, or under a scope that the script maps it to."""
        return any(
            theirs + name[len(ours) :] in load.tensors
            for load, renames in zip(self.loads, self._renames)
            for ours, theirs in (renames if load.style == BY_NAME else [("", "")])
            if name.startswith(ours)
        )

    def _like_loaded_layers(self, lacking: blocks.Shapes) -> tuple[list[str], list[str]]:
        """By their paths and then by the layers' own names, which may say more."""
        certain, likely = blocks.like_loaded_layers(lacking, self.loaded, self.shapes)
        shown = {variable.name: variable.shown for variable in self.variables}
        relabelled = (
            {shown.get(name, name): shape for name, shape in shapes.items()}
            for shapes in (lacking, self.loaded, self.shapes)
        )
        named = blocks.like_loaded_layers(*relabelled)[0] if likely else ()
        return certain + [name for name in likely if shown[name] in named], likely

    def _of_the_standard_encoder(self, lacking: blocks.Shapes) -> list[str]:
        # A second encoder with nothing loaded may be a student or a generator, new by design.
        scopes = {part.scope for part in map(encoder_part, self.loaded) if part}
        return [
            name
            for name, part in zip(lacking, map(encoder_part, lacking))
            if part and not part.is_pooler and (part.scope in scopes or not scopes)
        ]

    def _were_meant_to_match(self, strangers: Sequence[str]) -> bool:
        """Unlike a model of one's own on borrowed embeddings, they share a scope or their names."""

        def home(name: str) -> str:
            # Every path of an object starts at the same root, so that says nothing.
            block = blocks.first_block(name) or ""
            return name.partition("/")[0] if self.last.style == BY_NAME else blocks.template(block)

        def inner(name: str) -> str:
            return name[len(blocks.first_block(name) or "") :]

        idle = [name for name in self.last.unexpected if blocks.first_block(name)]
        return bool(strangers) and (
            not set(map(home, idle)).isdisjoint(map(home, strangers))
            or set(map(inner, idle)).issuperset(map(inner, strangers))
        )

    def _renamed(self, lacking: blocks.Shapes) -> list[str]:
        """Those in a loaded block, whose block in the checkpoint has such a tensor to spare."""
        block = blocks.first_block
        theirs = {block(n): block(t) for load in self.loads for n, t in load.loaded.items()}
        spare = {(block(n), t.shape) for load in self.loads for n, t in load.unexpected.items()}
        return [
            name
            for name in blocks.stacked(self.shapes)
            if name in lacking and (theirs.get(block(name)) or "", lacking[name]) in spare
        ]

    def nothing_loaded(self, new: Sequence[Variable]) -> Finding:
        load = self.last
        if load.style == BY_NAME and OBJECT_GRAPH in load.tensors:
            example = listing([next((name for name in load.tensors if name != OBJECT_GRAPH), "")])
            return Finding(
                "checkpoint-format",
                "this is an object-based checkpoint, but the model loads its variables by name",
                path=load.path,
                found="an object-based checkpoint",
                notes=(f"its tensors have names such as {example}, so nothing would load",),
                help="use the model's TensorFlow 1 checkpoint, or map each tensor to its variable",
            )
        message = f"nothing loads from the checkpoint, so {plural(len(new), 'variable')} stay"
        if load_help.is_name_based(load):
            message = f"this is a name-based checkpoint, and the model restores objects: {message}"
        finding = self.not_loaded([variable.name for variable in new])
        return dataclasses.replace(finding, message=f"{message}{'s' * (len(new) == 1)} random")

    def no_effect(self, load: LoadReport) -> Finding:
        weights = [variable for variable in self.variables if variable.trainable]
        return Finding(
            "weights-not-loaded",
            "nothing loads from this checkpoint, so the model keeps the weights that it had",
            path=load.path,
            found=0,
            help=load_help.how_to_load(load, weights, self.loaded, self.flags),
        )

    def not_loaded(self, names: Collection[str]) -> Finding:
        wanted, load, count = set(names), self.last, len(self.loaded)
        new = [variable for variable in self.variables if variable.name in wanted]
        known = [*(v.shown for v in self.variables if v.trainable), *load.weights]
        absent = listing(fold_names(dict.fromkeys(variable.shown for variable in new), known))
        unexpected = listing(fold_names(load.unexpected, known))
        return Finding(
            "weights-not-loaded",
            f"{plural(len(new), 'variable')} of the model would stay random",
            path=load.path,
            name=new[0].shown,
            expected=count + len(new),
            found=count,
            count=len(new),
            notes=(
                f"{plural(count, 'variable')} loaded; not loaded: {absent}",
                unexpected and f"unused in the checkpoint: {unexpected}",
            ),
            help=load_help.how_to_load(load, new, self.loaded, self.flags),
        )

    def dropped_layers(self, load: LoadReport) -> Iterator[Finding]:
        shapes = {name: tensor.shape for name, tensor in load.weights.items()}
        used = {name: shapes[name] for name in load.loaded.values() if name in shapes}
        renames = {("", ""), *blocks.scope_changes(load.loaded.items())}
        built = {theirs + n[len(ours) :] for n in self.shapes for ours, theirs in renames}
        spare = {name: shapes[name] for name in load.unexpected if name not in built}
        dropped = [
            block
            for block in blocks.repeated_blocks(spare, used)
            for members in [blocks.inside(block, spare)]
            if blocks.can_be_stacked(members)
            if not (blocks.is_unnamed(block, members) or blocks.ends_in_a_head(members))
        ]
        if dropped:
            depth = blocks.depth(dropped[0], used)
            example = next(name for name in spare if name.startswith(dropped[0]))
            which = listing(fold_layers(block.rstrip("/") for block in dropped))
            advice = load_help.set_depth(example, depth, depth + len(dropped), self.flags)
            yield Finding(
                "weights-unused",
                f"the model drops {plural(len(dropped), 'layer')} of the checkpoint: {which}",
                path=load.path,
                expected=depth,
                found=depth + len(dropped),
                count=len(dropped),
                help=f"to use them all, {advice}",
            )
