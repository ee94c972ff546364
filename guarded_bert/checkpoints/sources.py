"""The checkpoints that a model's variables are set to load."""

from __future__ import annotations

import fnmatch
from typing import Collection, Mapping, NamedTuple, Sequence

from ..families.variables import Variable, is_slot
from ..findings.text import fold_names, listing, plural
from .format.checkpoint import Checkpoint, Tensor


class Options(NamedTuple):
    """How the code that loads a checkpoint spells our options. Empty for one that it lacks."""

    allow_missing: str = ""
    fresh_head: str = ""
    grow_vocab: str = ""


FUNCTION_OPTIONS = Options("allow_missing", "fresh_head=True", "grow_vocab=True")
TRAINER_OPTIONS = Options("", "--guard_fresh_head", "--guard_grow_vocab")


class Source(NamedTuple):
    """A checkpoint, and the tensor that each variable takes from it."""

    prefix: str
    checkpoint: Checkpoint | None  # None if it cannot be seen into.
    loads: Mapping[str, str] = {}
    chosen: bool = False  # A pattern picked the variables, whatever the checkpoint has.
    options: Options = Options()
    by_saver: bool = False  # One session restored it. Otherwise the initializers read it.

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        return self.checkpoint.tensors if self.checkpoint else {}

    @property
    def weights(self) -> dict[str, Tensor]:
        """Without counters, and without an optimizer's slots, which lie below their weights."""
        return {
            name: tensor
            for name, tensor in self.tensors.items()
            if tensor.shape and not is_slot(name) and name.rpartition("/")[0] not in self.tensors
        }

    @property
    def unused(self) -> dict[str, Tensor]:
        used = set(self.loads.values())
        return {name: tensor for name, tensor in self.weights.items() if name not in used}


def overlaid(sources: Sequence[Source], later: Source) -> list[Source]:
    """The sources after one more load, which wins over the earlier ones."""
    result = []
    for source in sources:
        kept = {name: tensor for name, tensor in source.loads.items() if name not in later.loads}
        if source.prefix == later.prefix:
            later = source._replace(loads={**kept, **later.loads})
        elif kept or not source.loads:
            result.append(source._replace(loads=kept))
    return [*result, later]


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
        if variable.trainable
        and variable.start != "data"
        and not any(variable.name in source.loads for source in sources)
    ]


def folded(some: Sequence[Variable], variables: Sequence[Variable], most: int = 4) -> str:
    weights = [variable.name for variable in variables if variable.trainable]
    return listing(fold_names((variable.name for variable in some), weights), most)


def summary_line(variables: Sequence[Variable], sources: Sequence[Source]) -> str:
    loaded = listing(f"{plural(len(s.loads), 'variable')} from {s.prefix}" for s in sources)
    fresh = unloaded(variables, sources)
    which = f"{len(fresh)} fresh: {folded(fresh, variables, 6)}" if fresh else "none fresh"
    return f"loaded {loaded}; {which}"
