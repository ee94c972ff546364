"""What a load did to a model: which weights are loaded, missing, unexpected or mismatched."""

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
    """How the user would ask for each loading option, for use in help.

    A field is empty if the code that loads the checkpoint has no such option.
    """

    allow_missing: str = ""
    fresh_head: str = ""
    grow_vocab: str = ""


FUNCTION_OPTIONS = LoadOptions("allow_missing", "fresh_head=True", "grow_vocab=True")
TRAINER_OPTIONS = LoadOptions("", "--guard_fresh_head", "--guard_grow_vocab")


class Pair(NamedTuple):
    """A variable of the model, and the saved tensor that it is loaded from."""

    variable: Variable
    tensor: Saved

    @property
    def fits(self) -> bool:
        """Whether both have the same type and shape. An unknown size matches any size."""
        shape, saved_shape = self.variable.shape, self.tensor.shape or ()
        if self.variable.dtype != self.tensor.dtype:
            return False
        if shape is None:
            return True
        return len(shape) == len(saved_shape) and all(
            size in (None, saved_size) for size, saved_size in zip(shape, saved_shape)
        )


class LoadReport(NamedTuple):
    """One load of a checkpoint or a Keras weights file into a model."""

    path: str
    checkpoint: Checkpoint | None = None  # None for another kind of file, or one that is unread.
    loaded: Mapping[str, str] = {}  # By variable, the tensor that it takes.
    pairs: Sequence[Pair] = ()  # The variables and tensors whose shapes are not yet checked.
    style: str = BY_NAME
    saved: Mapping[str, Saved] | None = None  # The file's weights, unless it loads by name.
    chosen: bool = False  # A pattern picked the variables, whatever the checkpoint has.
    options: LoadOptions = LoadOptions()
    # Takes the missing variables, and returns help that loads most of them from this same file.
    find_match: Callable[[Sequence[Variable]], str | None] = lambda missing: None

    @property
    def is_readable(self) -> bool:
        """Whether the guard knows which tensors the file holds."""
        return self.checkpoint is not None or self.saved is not None

    @property
    def tensors(self) -> Mapping[str, Saved]:
        """The file's tensors by name, or none if it could not be read."""
        if self.saved is not None:
            return self.saved
        return self.checkpoint.tensors if self.checkpoint else {}

    @property
    def weights(self) -> dict[str, Saved]:
        """The file's weights: its tensors without counters and optimizer slots.

        A tensor whose name lies below another tensor's name is taken for a slot.
        """
        tensors = self.tensors
        return {
            name: tensor
            for name, tensor in tensors.items()
            if tensor.shape and not is_slot(name) and name.rpartition("/")[0] not in tensors
        }

    @property
    def unexpected(self) -> dict[str, Saved]:
        """The file's weights that no variable loads."""
        used = set(self.loaded.values())
        return {name: tensor for name, tensor in self.weights.items() if name not in used}

    @property
    def mismatched(self) -> list[Pair]:
        """The pairs whose shapes or types differ."""
        return [pair for pair in self.pairs if not pair.fits]

    def is_of_another_model(self, variables: Sequence[Variable]) -> bool:
        """Returns whether the model and the file both have stacked layers, and none is loaded."""
        ours = blocks.stacked({variable.name: variable.shape for variable in variables})
        theirs = blocks.stacked({name: tensor.shape for name, tensor in self.weights.items()})
        is_unused = set(self.loaded.values()).isdisjoint(theirs)
        return bool(ours and theirs) and is_unused and self.loaded.keys().isdisjoint(ours)

    def another_model(self) -> str:
        """Returns a note that the checkpoint is of another model, naming its family if known."""
        relative = relative_with(self.tensors)
        return "the checkpoint is of another model" + (f", probably {relative}" if relative else "")


def missing(variables: Sequence[Variable], loads: Sequence[LoadReport]) -> list[Variable]:
    """Returns the weights that neither a load nor the script has given a value."""
    return [
        variable
        for variable in variables
        if variable.trainable
        and variable.start != "data"
        and not any(variable.name in load.loaded for load in loads)
    ]


def overlaid(loads: Sequence[LoadReport], later: LoadReport) -> list[LoadReport]:
    """Returns the loads with `later` added, which overrides them for the variables it sets.

    Loads of the same file are merged, and a load that is wholly overridden is dropped.
    """
    result = []
    for load in loads:
        kept = {name: tensor for name, tensor in load.loaded.items() if name not in later.loaded}
        if load.path == later.path:
            later = load._replace(loaded={**kept, **later.loaded})
        elif kept or not load.loaded:
            result.append(load._replace(loaded=kept))
    return [*result, later._replace(pairs=())]


def is_allowed(name: str, patterns: Collection[str]) -> bool:
    """Returns whether one of the names, scopes or wildcard patterns covers the variable."""
    return any(
        fnmatch.fnmatchcase(name, pattern) or name.startswith(pattern.rstrip("/") + "/")
        for pattern in patterns
    )


def folded(some: Sequence[Variable], variables: Sequence[Variable], most: int = 4) -> str:
    """Lists `some` of the model's `variables` in at most `most` entries, with layers folded."""
    weights = [variable.shown for variable in variables if variable.trainable]
    return listing(fold_names(dict.fromkeys(variable.shown for variable in some), weights), most)


class WeightsSummary(NamedTuple):
    """Where a model's weights came from."""

    loaded: Mapping[str, int]  # How many variables each file has set.
    assigned: int  # How many the script has set itself.
    new: Sequence[Variable]  # The weights that keep their initial values.
    variables: Sequence[Variable]
    trainable: int | None = None  # How many are, if that is known.

    @classmethod
    def of(cls, variables: Sequence[Variable], loads: Sequence[LoadReport]) -> WeightsSummary:
        """Returns the summary for a model's variables after the given loads."""
        loaded = {name for load in loads for name in load.loaded}
        given = [v for v in variables if v.trainable and v.start == "data" and v.name not in loaded]
        counts = {load.path: len(load.loaded) for load in loads}
        trainable = sum(variable.trainable for variable in variables)
        return cls(counts, len(given), missing(variables, loads), variables, trainable)

    def __str__(self) -> str:
        files = listing(f"{plural(n, 'variable')} from {path}" for path, n in self.loaded.items())
        assigned = f"; {self.assigned:,} assigned by the script" if self.assigned else ""
        names = f": {folded(self.new, self.variables, 6)}" if self.new else ""
        trainable = "" if self.trainable is None else f"; {self.trainable or 'none'} trainable"
        new = f"{len(self.new) or 'none'} newly initialised{names}"
        return f"loaded {files}{assigned}{trainable}; {new}"

    def to_dict(self) -> dict[str, object]:
        """Returns the summary as it appears in JSON output."""
        new = [variable.shown for variable in self.new]
        return {"loaded": dict(self.loaded), "assigned": self.assigned, "newly_initialised": new}
