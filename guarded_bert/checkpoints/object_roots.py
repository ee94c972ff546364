"""The tf.train.Checkpoint that would load what a restore from the wrong root left out."""

from __future__ import annotations

import collections
from typing import Iterable, Sequence

from ..families.variables import Variable
from .object_tree import ROOT, ObjectTree

Path = Sequence[str]


def matching_root(model: ObjectTree, saved: ObjectTree, missing: Sequence[Variable]) -> str | None:
    """Help on a root that would load most of what is missing, if there is one."""
    names, unused = {v.name for v in missing}, saved.weights.keys() - model.pairs(saved).keys()
    fresh = {node: weight for node, weight in model.weights.items() if weight.name in names}
    half = _size(fresh.values()) / 2
    below: collections.Counter[Path] = collections.Counter()
    for node, weight in fresh.items():
        below.update(dict.fromkeys(model.scopes(node), weight.size))
    holders = {scope for node in unused for scope in saved.scopes(node)}
    candidates = [node for node, path in saved.paths.items() if path in holders]

    def gain(ours: int, theirs: int) -> list[Variable]:
        pairs = model.pairs(saved, ours, theirs).items()
        both = [(fresh[o], saved.weights[t]) for t, o in pairs if o in fresh and t in unused]
        return [a for a, _ in both] if all(a.shape == b.shape for a, b in both) else []

    options = [
        (gain(ours, theirs), ours, theirs)
        for ours, path in model.paths.items()
        if below[path] > half
        for theirs in candidates
    ]
    # Of equals, an object right below the root: the script has a name for that one.
    best = max(options, key=lambda o: (_size(o[0]), len(model.paths[o[1]]) == 1), default=None)
    if best is None or _size(best[0]) <= half:
        return None
    gained, ours, theirs = best
    code = _restoring(_expression(model, ours), saved.paths[theirs])
    return f"restore with `{code}`, which loads {len(gained):,} of them"


def _restoring(code: str, theirs: Path) -> str:
    for name in reversed(theirs):
        argument = f"{name}={code}" if name.isidentifier() else f"**{{{name!r}: {code}}}"
        code = f"tf.train.Checkpoint({argument})"
    return code if theirs else f"tf.train.Checkpoint({code})"


def _expression(model: ObjectTree, target: int) -> str:
    """Python for an object, supposing that the script calls it by its attribute name."""
    code, node = "", ROOT
    for name in model.paths[target]:
        node = model.nodes[node].children[name]
        if name.isidentifier():
            code += f".{name}" if code else name
        elif model.nodes[node].layer_name and not name.isdigit():  # As in a functional model.
            code = f"{code or 'model'}.get_layer({model.nodes[node].layer_name!r})"
        else:
            code = f"{code or 'model'}[{name if name.isdigit() else repr(name)}]"
    return code or "model"


def _size(weights: Iterable[Variable]) -> int:
    return sum(weight.size for weight in weights)
