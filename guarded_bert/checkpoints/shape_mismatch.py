"""Variables whose shape or type differs from their tensor's, traced to the config."""

from __future__ import annotations

import json
from typing import Iterable, NamedTuple, Sequence

from ..families.config import LABELS, VOCABULARY
from ..families.object_models import object_sizes
from ..families.variables import Variable, dims_of, encoder_part, is_slot
from ..findings import Finding, Flags
from ..findings.advice import Change, Setting
from ..findings.text import fold_layers, listing, plural, shape_text
from .load_report import BY_NAME, LoadReport, Pair

_SIZE = Setting("", "that size")


def _has_grown_vocabulary(pair: Pair) -> bool:
    shape, saved = pair.variable.shape, pair.tensor.shape
    if not (shape and saved) or tuple(dims_of(pair.variable.name)[:1]) != (VOCABULARY,):
        return False
    longer = (shape[0] or 0) > (saved[0] or 0) and shape[1:] == saved[1:]
    return longer and pair.variable.dtype == pair.tensor.dtype


def _is_resized_head(pair: Pair) -> bool:
    in_encoder = encoder_part(pair.variable.name) is not None
    return not (pair.fits or in_encoder) and pair.variable.dtype == pair.tensor.dtype


class Assignment(NamedTuple):
    """Pairs of a variable and a tensor, sorted by what is to become of them."""

    whole: list[Pair]
    grown: list[Pair]

    @classmethod
    def of(cls, pairs: Sequence[Pair], *, fresh_head: bool, grow_vocab: bool) -> Assignment:
        grown = [pair for pair in pairs if grow_vocab and _has_grown_vocabulary(pair)]
        rest = [pair for pair in pairs if pair not in grown]
        return cls([pair for pair in rest if not (fresh_head and _is_resized_head(pair))], grown)

    @property
    def loaded(self) -> dict[str, str]:
        return {variable.name: tensor.name for variable, tensor in self.whole + self.grown}


def differing_keys(pairs: Iterable[Pair]) -> dict[str, tuple[int, int]]:
    """Config keys with their value in the model and in the checkpoint, where that is clear."""
    values: dict[str, set[tuple[int, int]]] = {}
    for variable, tensor in pairs:
        dims, saved = dims_of(variable.name), tensor.shape or ()
        if variable.shape is not None and len(dims) == len(variable.shape) == len(saved):
            for key, ours, theirs in zip(dims, variable.shape, saved):
                if isinstance(key, str) and ours is not None and theirs is not None:
                    values.setdefault(key, set()).add((ours, theirs))
    clear = {key: next(iter(sizes)) for key, sizes in values.items() if len(sizes) == 1}
    return {key: pair for key, pair in clear.items() if pair[0] != pair[1]}


def describe_keys(keys: dict[str, tuple[int, int]]) -> str:
    return listing(
        f"{'the label count' if key == LABELS else key} is {ours} in the model and {theirs} there"
        for key, (ours, theirs) in keys.items()
    )


def describe_mismatched(mismatched: Sequence[Pair], rows: int = 4) -> list[str]:
    """One row for each pair of shapes, with the layers folded."""
    groups: dict[tuple[str, str], list[str]] = {}
    for variable, tensor in mismatched:
        if variable.dtype != tensor.dtype:
            sides = (variable.dtype, tensor.dtype)
        else:
            sides = (shape_text(variable.shape or ()), shape_text(tensor.shape or ()))
        if not is_slot(variable.name):
            groups.setdefault(sides, []).append(variable.shown)
    notes = [
        f"{listing(fold_layers(names), 1)}: {ours} in the model, {theirs} in the checkpoint"
        for (ours, theirs), names in groups.items()
    ]
    if len(notes) > rows + 1:
        notes[rows:] = [f"and {len(notes) - rows} more pairs of shapes"]
    return notes


def check_shapes_match(
    load: LoadReport, variables: Sequence[Variable] = (), flags: Flags = Flags()
) -> list[Finding]:
    """`variables` are the whole model's, if they are known."""
    mismatched, pairs = load.mismatched, load.pairs
    if not mismatched:
        return []
    keys, (variable, tensor) = differing_keys(pairs), mismatched[0]
    typed = variable.dtype != tensor.dtype
    verb = "does" if len(mismatched) == 1 else "do"
    message = f"{plural(len(mismatched), 'variable')} {verb} not fit the checkpoint"
    if load.style == BY_NAME and load.is_of_another_model(variables):
        message, help = load.another_model(), "use a checkpoint of this model"
    else:
        message += f": {describe_keys(keys)}" if keys else ""
        help = _how_to_fit(mismatched, keys, load, flags)
    finding = Finding(
        "variable-mismatch",
        message,
        path=load.path,
        name=variable.shown,
        expected=variable.dtype if typed else list(variable.shape or ()),
        found=tensor.dtype if typed else list(tensor.shape or ()),
        count=len(mismatched),
        notes=tuple(describe_mismatched(mismatched)),
        help=help,
    )
    return [finding]


def _how_to_fit(
    mismatched: Sequence[Pair], keys: dict[str, tuple[int, int]], load: LoadReport, flags: Flags
) -> str:
    (variable, tensor), options = mismatched[0], load.options
    if load.style != BY_NAME:
        sizes = object_sizes((v.shown, t.shape or ()) for v, t in load.pairs)
        help = "build the model with the checkpoint's sizes"
        help += f", {json.dumps(sizes, sort_keys=True)}" if sizes else ""
        return f"{help}; or load only the part that fits, such as the encoder"
    if all(_has_grown_vocabulary(pair) for pair in mismatched):
        grow = f"; or, if the vocabulary was extended, keep the old rows with {options.grow_vocab}"
        return f"set {VOCABULARY} to {(tensor.shape or (0,))[0]}" + (
            grow if options.grow_vocab else ""
        )
    if _is_one_head(mismatched):
        fresh = f"initialise this head anew with {options.fresh_head}"
        fresh = fresh if options.fresh_head else "leave this head out of what the script loads"
        return f"{fresh}, or use a checkpoint of this task"
    if keys:
        settings = listing(f'"{key}": {size}' for key, (_, size) in keys.items() if key != LABELS)
        return "use the config that came with the checkpoint" + (
            f", which has {settings}" if settings else ""
        )
    if variable.dtype != tensor.dtype:
        return f"build the variables as {tensor.dtype}, or convert the checkpoint"
    changes = {s for v, t in mismatched for s in zip(v.shape or (), t.shape or ()) if s[0] != s[1]}
    if changes and len(changes) == len(dict(changes)):
        advice = flags.advise(*(Change(_SIZE, *pair) for pair in sorted(changes, key=str)))
        if all(flags.holding(_SIZE, old) for old, _ in changes):
            return f"build the model that the checkpoint has: probably {advice}"
    return "use a checkpoint of this model, or build the model with the checkpoint's sizes"


def _is_one_head(mismatched: Sequence[Pair]) -> bool:
    """A size inside a model is in two matrices. A head's is in one, and in its bias."""
    ranks = sorted(
        len(pair.tensor.shape or ()) for pair in mismatched if not is_slot(pair.variable.name)
    )
    is_known = all(LABELS in dims_of(pair.variable.name) for pair in mismatched)
    return all(_is_resized_head(pair) for pair in mismatched) and (is_known or ranks == [1, 2])
