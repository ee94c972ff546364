"""Decides whether a load gave a model its weights: by name, by object or from a Keras file.

If the checkpoint has a weight and the script leaves it out, that is the script's choice. If the
checkpoint lacks a weight, the model's structure decides: a head or an added part may be new, but a
layer of the encoder may not.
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
    """Yields the findings on what a model has loaded, and what it has not.

    Args:
        variables: The model's variables.
        loads: Every load before the first step, with the same variable names as `variables`.
        allow_missing: Names, scopes or wildcard patterns of the variables that may stay new.
        flags: The program's flags, so that the help can name them.
    """
    mismatches = [f for load in loads for f in check_shapes_match(load, variables, flags)]
    if mismatches or not loads:
        yield from mismatches
        return
    new = [v for v in missing(variables, loads) if not is_allowed(v.name, allow_missing)]
    model = _LoadedModel(variables, loads, flags)
    if new and model.has_loaded_nothing(new):
        yield model.nothing_loaded(new)
    elif all(load.is_readable for load in loads):
        finding = None if all(load.chosen for load in loads) else model.judge_missing(new)
        if finding:
            yield finding
        for load in loads:
            if not (load.loaded or finding) and model.expects_weights_of(load, new, allow_missing):
                yield model.no_effect(load)
            yield from model.dropped_layers(load)


def absent_tensors(
    absent: Sequence[Variable], variables: Sequence[Variable], load: LoadReport
) -> Finding:
    """Returns the error for a load that asks for tensors that the checkpoint lacks.

    TensorFlow fails on such a load.

    Args:
        absent: The variables whose tensors are not there.
        variables: All of the model's variables.
        load: The load that asks for them.
    """
    model = _LoadedModel(variables, [load], Flags())
    if OBJECT_GRAPH in load.tensors and not load.loaded:
        return model.nothing_loaded(absent)
    finding = model.not_loaded([variable.name for variable in absent])
    message = f"the script loads {folded(absent, variables)}, which the checkpoint lacks"
    foreign = load.another_model() if load.is_of_another_model(variables) else ""
    return dataclasses.replace(finding.noting(foreign), message=message)


def _count_parameters(weights: Iterable[Saved]) -> int:
    return sum(Variable("", weight.shape).size for weight in weights)


def _is_layer(block: str, shapes: blocks.Shapes) -> bool:
    """Returns whether a block of weights is a layer of a stack, rather than a head."""
    members = blocks.inside(block, shapes)
    if not blocks.can_be_stacked(members):
        return False
    return not (blocks.is_unnamed(block, members) or blocks.ends_in_a_head(members))


class _LoadedModel:
    """A model after its loads, with the rules that judge them.

    In its methods, `new` are the weights that no load has set and that are not allowed to be
    missing. `lacking` has the shapes of those among them that no checkpoint holds.
    """

    def __init__(self, variables: Sequence[Variable], loads: Sequence[LoadReport], flags: Flags):
        self.variables, self.loads, self.flags = variables, loads, flags
        self.last = loads[-1]
        self.shapes = {variable.name: variable.shape for variable in variables}
        # Any two models have matching step counters, so these do not count as loaded.
        counters = {v.name for v in variables if v.shape == () and not v.trainable}
        self.loaded = {
            name: self.shapes.get(name)
            for load in loads
            for name in load.loaded
            if name not in counters
        }
        self._renames = [{("", ""), *blocks.scope_changes(each.loaded.items())} for each in loads]

    def has_loaded_nothing(self, new: Sequence[Variable]) -> bool:
        """Returns whether no weight that matters has been loaded.

        A bias may fit by chance, so it does not count unless some matrix has a value too.
        """
        given = [v.shape for v in self.variables if v.start == "data" and v.trainable]
        ranks = [len(shape or (1, 1)) for shape in (*self.loaded.values(), *given)]
        needed = min(max(len(variable.shape or ()) for variable in new), 2)
        return not self.loaded or max(ranks) < needed

    def expects_weights_of(
        self, load: LoadReport, new: Sequence[Variable], allow_missing: Collection[str]
    ) -> bool:
        """Returns whether the load should have set some weight.

        A load by name does not say which variables it is for, so it is only expected to if some
        weight is still new. Other loads are given the objects that they should set.
        """
        if load.style == BY_NAME:
            return bool(new)
        return any(not is_allowed(variable.name, allow_missing) for variable in self.variables)

    def judge_missing(self, new: Sequence[Variable]) -> Finding | None:
        """Returns `weights-not-loaded` unless the new weights look intended, as a head does."""
        is_foreign = all(load.is_of_another_model(self.variables) for load in self.loads)
        for severity, names in self._suspects(new, is_foreign):
            if not names:
                continue
            finding = self.not_loaded(names)
            if is_foreign:
                finding = finding.noting(self.last.another_model())
            if severity == ERROR:
                return finding
            return finding.softened("the script may mean these to be newly initialised")
        return None

    def _suspects(
        self, new: Sequence[Variable], is_foreign: bool
    ) -> Iterator[tuple[str, Sequence[str]]]:
        """Yields groups of new weights that should have loaded, each with its severity.

        The first group that is not empty decides. `is_foreign` says that every checkpoint is of
        another model.
        """
        available = [v.name for v in new if self._is_in_a_checkpoint(v.name)]
        lacking = {v.name: v.shape for v in new if v.name not in available}
        layers, maybe_layers = self._resembling_loaded_layers(lacking)
        layers += self._in_standard_encoder(lacking)
        foreign_layers = blocks.stacked(lacking) if is_foreign else []
        lacking_size = _count_parameters(v for v in new if v.name in lacking)
        model_size = _count_parameters(v for v in self.variables if v.trainable)
        lacks_most = 2 * lacking_size > model_size

        # The restore matched them, and still gave them no value.
        if self.last.style == BY_OBJECT:
            yield ERROR, available
        # The layers of another model, under the same scope or with the same inner names.
        if self._were_meant_to_match(foreign_layers):
            yield ERROR, [*layers, *foreign_layers]
        # Layers that the checkpoint lacks, or has under another name.
        yield ERROR, layers + self._renamed(lacking)
        # Most of the model, which the checkpoint has under another scope or root.
        if lacks_most and load_help.matching(self.last, new):
            yield ERROR, list(lacking)
        # What may be a layer or a head, a pooler, a second encoder, or the user's own layers.
        yield WARNING, [*maybe_layers, *filter(encoder_part, lacking), *foreign_layers]
        # Most of the model, while most of the checkpoint goes unused.
        unused_size = _count_parameters(self.last.unexpected.values())
        if lacks_most and 2 * unused_size > _count_parameters(self.last.weights.values()):
            yield WARNING, list(lacking)
        # What the script left out, if that is more than it loads.
        if self.last.style == BY_NAME and len(available) > len(self.loaded):
            yield WARNING, available

    def _is_in_a_checkpoint(self, name: str) -> bool:
        """Returns whether a checkpoint has the variable, under its own or a mapped scope."""
        return any(
            theirs + name[len(ours) :] in load.tensors
            for load, renames in zip(self.loads, self._renames)
            for ours, theirs in (renames if load.style == BY_NAME else [("", "")])
            if name.startswith(ours)
        )

    def _resembling_loaded_layers(self, lacking: blocks.Shapes) -> tuple[list[str], list[str]]:
        """Returns the weights that are certainly, and those that are likely, in a missing layer.

        A missing layer is one that is built like a loaded layer. The weights' paths are compared
        first. The layers' own names may then turn a likely match into a certain one.
        """
        certain, likely = blocks.like_loaded_layers(lacking, self.loaded, self.shapes)
        shown = {variable.name: variable.shown for variable in self.variables}
        relabelled = (
            {shown.get(name, name): shape for name, shape in shapes.items()}
            for shapes in (lacking, self.loaded, self.shapes)
        )
        named = blocks.like_loaded_layers(*relabelled)[0] if likely else ()
        return certain + [name for name in likely if shown[name] in named], likely

    def _in_standard_encoder(self, lacking: blocks.Shapes) -> list[str]:
        """Returns the weights that BERT's encoder has by those names, other than the pooler's."""
        # A second encoder with nothing loaded may be a student or a generator, new by design.
        scopes = {part.scope for part in map(encoder_part, self.loaded) if part}
        return [
            name
            for name, part in zip(lacking, map(encoder_part, lacking))
            if part and not part.is_pooler and (part.scope in scopes or not scopes)
        ]

    def _were_meant_to_match(self, foreign_layers: Sequence[str]) -> bool:
        """Returns whether the layers share a scope or inner names with unused saved layers.

        The user's own layers on top of borrowed embeddings share neither.
        """

        def root_of(name: str) -> str:
            # All object paths start at the same root, so the path of the layer is used instead.
            block = blocks.first_block(name) or ""
            return name.partition("/")[0] if self.last.style == BY_NAME else blocks.template(block)

        def name_in_layer(name: str) -> str:
            return name[len(blocks.first_block(name) or "") :]

        unused = [name for name in self.last.unexpected if blocks.first_block(name)]
        return bool(foreign_layers) and (
            not set(map(root_of, unused)).isdisjoint(map(root_of, foreign_layers))
            or set(map(name_in_layer, unused)).issuperset(map(name_in_layer, foreign_layers))
        )

    def _renamed(self, lacking: blocks.Shapes) -> list[str]:
        """Returns the weights that the checkpoint seems to have under another name.

        Such a weight is in a loaded layer, whose saved layer has an unused tensor of its shape.
        """
        block = blocks.first_block
        theirs = {block(n): block(t) for load in self.loads for n, t in load.loaded.items()}
        spare = {(block(n), t.shape) for load in self.loads for n, t in load.unexpected.items()}
        return [
            name
            for name in blocks.stacked(self.shapes)
            if name in lacking and (theirs.get(block(name)) or "", lacking[name]) in spare
        ]

    def nothing_loaded(self, new: Sequence[Variable]) -> Finding:
        """Returns the error for a model that has loaded no weight at all."""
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
        verb = "stays" if len(new) == 1 else "stay"
        outcome = f"{plural(len(new), 'variable')} {verb} random"
        message = f"nothing loads from the checkpoint, so {outcome}"
        if load_help.is_name_based(load):
            message = f"this is a name-based checkpoint, and the model restores objects: {message}"
        finding = self.not_loaded([variable.name for variable in new])
        return dataclasses.replace(finding, message=message)

    def no_effect(self, load: LoadReport) -> Finding:
        """Returns the error for one load that sets nothing, although others have set weights."""
        weights = [variable for variable in self.variables if variable.trainable]
        return Finding(
            "weights-not-loaded",
            "nothing loads from this checkpoint, so the model keeps the weights that it had",
            path=load.path,
            found=0,
            help=load_help.how_to_load(load, weights, self.loaded, self.flags),
        )

    def not_loaded(self, names: Collection[str]) -> Finding:
        """Returns the error that the named variables would stay random."""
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
        """Yields `weights-unused` if the checkpoint has more layers than the model."""
        shapes = {name: tensor.shape for name, tensor in load.weights.items()}
        used = {name: shapes[name] for name in load.loaded.values() if name in shapes}
        renames = {("", ""), *blocks.scope_changes(load.loaded.items())}
        built = {theirs + n[len(ours) :] for n in self.shapes for ours, theirs in renames}
        spare = {name: shapes[name] for name in load.unexpected if name not in built}
        dropped = [
            block for block in blocks.repeated_blocks(spare, used) if _is_layer(block, spare)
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
