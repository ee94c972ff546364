"""Variables whose shape or type differs from their tensor's, traced to the config."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Sequence

from ..families.variables import LABELS, Variable, dims_of, encoder_part, is_slot
from ..findings import Finding
from ..findings.text import fold_layers, listing, plural, shape_text
from .format.checkpoint import Tensor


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
        if not (shape and saved) or tuple(dims_of(self.variable.name)[:1]) != ("vocab_size",):
            return False
        longer = (shape[0] or 0) > saved[0] and shape[1:] == saved[1:]
        return longer and self.variable.dtype == self.tensor.dtype

    @property
    def is_resized_head(self) -> bool:
        in_encoder = encoder_part(self.variable.name) is not None
        return not (self.fits or in_encoder) and self.variable.dtype == self.tensor.dtype


def differing_keys(misfits: Iterable[Pair]) -> dict[str, tuple[int, int]]:
    """Config keys with their value in the model and in the checkpoint, where that is clear."""
    values: dict[str, set[tuple[int, int]]] = {}
    for variable, tensor in misfits:
        dims = dims_of(variable.name)
        if variable.shape is not None and len(dims) == len(variable.shape) == len(tensor.shape):
            for key, ours, theirs in zip(dims, variable.shape, tensor.shape):
                if isinstance(key, str) and ours is not None:
                    values.setdefault(key, set()).add((ours, theirs))
    clear = {key: next(iter(pairs)) for key, pairs in values.items() if len(pairs) == 1}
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


def check_fit(prefix: str, pairs: Iterable[Pair]) -> list[Finding]:
    misfits = [pair for pair in pairs if not pair.fits]
    if not misfits:
        return []
    keys, (variable, tensor) = differing_keys(misfits), misfits[0]
    typed = variable.dtype != tensor.dtype
    if all(pair.has_grown_vocabulary for pair in misfits):
        help = (
            f"set vocab_size to {tensor.shape[0]}; or, if the vocabulary was extended, keep the "
            "old rows with grow_vocab=True (the trainer's --guard_grow_vocab)"
        )
    elif all(pair.is_resized_head for pair in misfits):
        help = (
            "start this head fresh with fresh_head=True (the trainer's --guard_fresh_head), "
            "or use a checkpoint of this task"
        )
    elif keys:
        settings = listing(
            f'"{key}": {theirs}' for key, (_, theirs) in keys.items() if key != LABELS
        )
        help = "use the config that came with the checkpoint"
        help += f", which has {settings}" if settings else ""
    elif typed:
        help = f"build the variables as {tensor.dtype}, or convert the checkpoint"
    else:
        help = "use a checkpoint of this model, or leave these variables out of the assignment map"
    verb = "does" if len(misfits) == 1 else "do"
    finding = Finding(
        "variable-mismatch",
        f"{plural(len(misfits), 'variable')} {verb} not fit the checkpoint"
        + (f": {describe_keys(keys)}" if keys else ""),
        path=prefix,
        name=variable.name,
        expected=variable.dtype if typed else list(variable.shape or ()),
        found=tensor.dtype if typed else list(tensor.shape),
        count=len(misfits),
        notes=tuple(describe_misfits(misfits)),
        help=help,
    )
    return [finding]
