"""What one load did to a model: the keys that are loaded, missing, unexpected and mismatched."""

from __future__ import annotations

import fnmatch
from typing import Callable, Collection, Mapping, NamedTuple, Sequence, Union

from ..families.variables import Variable, is_slot, relative_with
from ..findings.text import fold_names, listing, plural
from . import blocks
from .format.checkpoint import Checkpoint, Tensor

BY_NAME, BY_OBJECT, KERAS_FILE = "by name", "by object", "Keras file"

Saved = Union[Tensor, Variable]


class LoadOptions(NamedTuple):
    """How the code that loads a checkpoint spells our options. Empty for one that it lacks."""

    allow_missing: str = ""
    fresh_head: str = ""
    grow_vocab: str = ""


FUNCTION_OPTIONS = LoadOptions("allow_missing", "fresh_head=True", "grow_vocab=True")
TRAINER_OPTIONS = LoadOptions("", "--guard_fresh_head", "--guard_grow_vocab")


class Pair(NamedTuple):
    variable: Variable
    tensor: Saved

    @property
    def fits(self) -> bool:
        shape, saved = self.variable.shape, self.tensor.shape or ()
        same_shape = shape is None or (
            len(shape) == len(saved) and all(a in (None, b) for a, b in zip(shape, saved))
        )
        return same_shape and self.variable.dtype == self.tensor.dtype


class LoadReport(NamedTuple):
    path: str
    checkpoint: Checkpoint | None = None  # None for another kind of file, or one that is unread.
    loaded: Mapping[str, str] = {}  # By variable, the tensor that it takes.
    pairs: Sequence[Pair] = ()  # Those whose shapes are still to be compared.
    style: str = BY_NAME
    saved: Mapping[str, Saved] | None = None  # The file's weights, unless it loads by name.
    chosen: bool = False  # A pattern picked the variables, whatever the checkpoint has.
    options: LoadOptions = LoadOptions()
    # Given the missing variables, help that loads most of them from this same file.
    find_match: Callable[[Sequence[Variable]], str | None] = lambda missing: None

    @property
    def is_readable(self) -> bool:
        return self.checkpoint is not None or self.saved is not None

    @property
    def tensors(self) -> Mapping[str, Saved]:
        if self.saved is not None:
            return self.saved
        return self.checkpoint.tensors if self.checkpoint else {}

    @property
    def weights(self) -> dict[str, Saved]:
        """Without counters, and without an optimizer's slots, which lie below their weights."""
        tensors = self.tensors
        return {
            name: tensor
            for name, tensor in tensors.items()
            if tensor.shape and not is_slot(name) and name.rpartition("/")[0] not in tensors
        }

    @property
    def unexpected(self) -> dict[str, Saved]:
        used = set(self.loaded.values())
        return {name: tensor for name, tensor in self.weights.items() if name not in used}

    @property
    def mismatched(self) -> list[Pair]:
        return [pair for pair in self.pairs if not pair.fits]

    def is_of_another_model(self, variables: Sequence[Variable]) -> bool:
        """Whether both have a stack of layers, and no layer of the file's is loaded."""
        ours = blocks.stacked({variable.name: variable.shape for variable in variables})
        theirs = blocks.stacked({name: tensor.shape for name, tensor in self.weights.items()})
        is_unused = set(self.loaded.values()).isdisjoint(theirs)
        return bool(ours and theirs) and is_unused and self.loaded.keys().isdisjoint(ours)

    def another_model(self) -> str:
        relative = relative_with(self.tensors)
        return "the checkpoint is of another model" + (f", probably {relative}" if relative else "")


def missing(variables: Sequence[Variable], loads: Sequence[LoadReport]) -> list[Variable]:
    """The weights that still have the value of their initializer."""
    return [
        variable
        for variable in variables
        if variable.trainable
        and variable.start != "data"
        and not any(variable.name in load.loaded for load in loads)
    ]


def overlaid(loads: Sequence[LoadReport], later: LoadReport) -> list[LoadReport]:
    """The loads after one more, which wins over the earlier ones."""
    result = []
    for load in loads:
        kept = {name: tensor for name, tensor in load.loaded.items() if name not in later.loaded}
        if load.path == later.path:
            later = load._replace(loaded={**kept, **later.loaded})
        elif kept or not load.loaded:
            result.append(load._replace(loaded=kept))
    return [*result, later._replace(pairs=())]


def is_allowed(name: str, patterns: Collection[str]) -> bool:
    """Whether a name, a scope or a wildcard pattern covers the variable."""
    return any(
        fnmatch.fnmatchcase(name, pattern) or name.startswith(pattern.rstrip("/") + "/")
        for pattern in patterns
    )


def folded(some: Sequence[Variable], variables: Sequence[Variable], most: int = 4) -> str:
    weights = [variable.shown for variable in variables if variable.trainable]
    return listing(fold_names(dict.fromkeys(variable.shown for variable in some), weights), most)


class WeightsSummary(NamedTuple):
    """Where a model's weights came from."""

    loaded: Mapping[str, int]  # By file.
    assigned: int  # By the script itself.
    new: Sequence[Variable]
    variables: Sequence[Variable]

    @classmethod
    def of(cls, variables: Sequence[Variable], loads: Sequence[LoadReport]) -> WeightsSummary:
        loaded = {name for load in loads for name in load.loaded}
        given = [v for v in variables if v.trainable and v.start == "data" and v.name not in loaded]
        counts = {load.path: len(load.loaded) for load in loads}
        return cls(counts, len(given), missing(variables, loads), variables)

    def __str__(self) -> str:
        files = listing(f"{plural(n, 'variable')} from {path}" for path, n in self.loaded.items())
        assigned = f"; {self.assigned:,} assigned by the script" if self.assigned else ""
        names = f": {folded(self.new, self.variables, 6)}" if self.new else ""
        return f"loaded {files}{assigned}; {len(self.new) or 'none'} newly initialised{names}"

    def to_dict(self) -> dict[str, object]:
        new = [variable.shown for variable in self.new]
        return {"loaded": dict(self.loaded), "assigned": self.assigned, "newly_initialised": new}
