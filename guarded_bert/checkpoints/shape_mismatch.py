"""Variables whose shape or type differs from their tensor's, traced to the config."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Sequence

from ..families.config import LABELS, VOCABULARY
from ..families.variables import Variable, dims_of, encoder_part, is_slot
from ..findings import Finding, Flags
from ..findings.advice import Change, Setting
from ..findings.text import fold_layers, listing, plural, shape_text
from .format.checkpoint import Tensor
from .sources import Options, Source
from .verdict import another_model, is_another_model

_SIZE = Setting("", "that size")


class Pair(NamedTuple):
    variable: Variable
    tensor: Tensor

    @property
    def fits(self) -> bool:
        shape, saved = self.variable.shape, self.tensor.shape
        same_shape = shape is None or (
            len(shape) == len(saved) and all(a in (None, b) for a, b in zip(shape, saved))
        )
        return same_shape and self.variable.dtype == self.tensor.dtype

    @property
    def has_grown_vocabulary(self) -> bool:
        shape, saved = self.variable.shape, self.tensor.shape
        if not (shape and saved) or tuple(dims_of(self.variable.name)[:1]) != (VOCABULARY,):
            return False
        longer = (shape[0] or 0) > saved[0] and shape[1:] == saved[1:]
        return longer and self.variable.dtype == self.tensor.dtype

    @property
    def is_resized_head(self) -> bool:
        in_encoder = encoder_part(self.variable.name) is not None
        return not (self.fits or in_encoder) and self.variable.dtype == self.tensor.dtype


class Assignment(NamedTuple):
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


def differing_keys(pairs: Iterable[Pair]) -> dict[str, tuple[int, int]]:
    """Config keys with their value in the model and in the checkpoint, where that is clear."""
    values: dict[str, set[tuple[int, int]]] = {}
    for variable, tensor in pairs:
        dims = dims_of(variable.name)
        if variable.shape is not None and len(dims) == len(variable.shape) == len(tensor.shape):
            for key, ours, theirs in zip(dims, variable.shape, tensor.shape):
                if isinstance(key, str) and ours is not None:
                    values.setdefault(key, set()).add((ours, theirs))
    clear = {key: next(iter(sizes)) for key, sizes in values.items() if len(sizes) == 1}
    return {key: pair for key, pair in clear.items() if pair[0] != pair[1]}


def describe_keys(keys: dict[str, tuple[int, int]]) -> str:
    return listing(
        f"{'the label count' if key == LABELS else key} is {ours} in the model and {theirs} there"
        for key, (ours, theirs) in keys.items()
    )


def describe_misfits(misfits: Sequence[Pair], rows: int = 4) -> list[str]:
    """One row for each pair of shapes, with the layers folded."""
    groups: dict[tuple[str, str], list[str]] = {}
    for variable, tensor in misfits:
        if variable.dtype != tensor.dtype:
            sides = (variable.dtype, tensor.dtype)
        else:
            sides = (shape_text(variable.shape or ()), shape_text(tensor.shape))
        if not is_slot(variable.name):
            groups.setdefault(sides, []).append(variable.name)
    notes = [
        f"{listing(fold_layers(names), 1)}: {ours} in the model, {theirs} in the checkpoint"
        for (ours, theirs), names in groups.items()
    ]
    if len(notes) > rows + 1:
        notes[rows:] = [f"and {len(notes) - rows} more pairs of shapes"]
    return notes


def check_shapes_match(
    source: Source,
    pairs: Sequence[Pair],
    variables: Sequence[Variable] = (),
    flags: Flags = Flags(),
) -> list[Finding]:
    """`variables` are the whole model's, if they are known."""
    misfits = [pair for pair in pairs if not pair.fits]
    if not misfits:
        return []
    keys, (variable, tensor) = differing_keys(pairs), misfits[0]
    typed = variable.dtype != tensor.dtype
    verb = "does" if len(misfits) == 1 else "do"
    message = f"{plural(len(misfits), 'variable')} {verb} not fit the checkpoint"
    if is_another_model(variables, source):
        message, help = another_model(source), "use a checkpoint of this model"
    else:
        message += f": {describe_keys(keys)}" if keys else ""
        help = _how_to_fit(misfits, keys, source.options, flags)
    finding = Finding(
        "variable-mismatch",
        message,
        path=source.prefix,
        name=variable.name,
        expected=variable.dtype if typed else list(variable.shape or ()),
        found=tensor.dtype if typed else list(tensor.shape),
        count=len(misfits),
        notes=tuple(describe_misfits(misfits)),
        help=help,
    )
    return [finding]


def _how_to_fit(
    misfits: Sequence[Pair], keys: dict[str, tuple[int, int]], options: Options, flags: Flags
) -> str:
    variable, tensor = misfits[0]
    if all(pair.has_grown_vocabulary for pair in misfits):
        grow = f"; or, if the vocabulary was extended, keep the old rows with {options.grow_vocab}"
        return f"set {VOCABULARY} to {tensor.shape[0]}" + (grow if options.grow_vocab else "")
    if _is_one_head(misfits):
        fresh = f"start this head fresh with {options.fresh_head}"
        fresh = fresh if options.fresh_head else "leave this head out of what the script loads"
        return f"{fresh}, or use a checkpoint of this task"
    if keys:
        settings = listing(f'"{key}": {size}' for key, (_, size) in keys.items() if key != LABELS)
        return "use the config that came with the checkpoint" + (
            f", which has {settings}" if settings else ""
        )
    if variable.dtype != tensor.dtype:
        return f"build the variables as {tensor.dtype}, or convert the checkpoint"
    sizes = {s for v, t in misfits for s in zip(v.shape or (), t.shape) if s[0] != s[1]}
    if sizes and len(sizes) == len(dict(sizes)):
        advice = flags.advise(*(Change(_SIZE, *pair) for pair in sorted(sizes, key=str)))
        if advice.startswith("pass"):
            return f"build the model that the checkpoint has: probably {advice}"
    return "use a checkpoint of this model, or build the model with the checkpoint's sizes"


def _is_one_head(misfits: Sequence[Pair]) -> bool:
    """A size inside a model is in two matrices. A head's is in one, and in its bias."""
    ranks = sorted(len(pair.tensor.shape) for pair in misfits if not is_slot(pair.variable.name))
    is_known = all(LABELS in dims_of(pair.variable.name) for pair in misfits)
    return all(pair.is_resized_head for pair in misfits) and (is_known or ranks == [1, 2])
