"""What restores left random in a tree of objects, and the path that would have matched."""

from __future__ import annotations

import collections
import dataclasses
from typing import Collection, Iterable, Iterator, NamedTuple, Sequence

from ..families.variables import Variable
from ..findings import ERROR, WARNING, Finding
from ..findings.text import fold_names, listing, plural
from .object_tree import ROOT, ObjectTree
from .sources import is_allowed

_LEAST_IN_A_BLOCK = 6  # Weights. Fewer could be a head that happens to look like another.

Path = Sequence[str]


class Outcome(NamedTuple):
    """A model's weights after a load."""

    path: str
    weights: Sequence[Variable]
    loaded: Collection[str]  # By this load or any other.
    allow_missing: Collection[str] = ()

    @property
    def fresh(self) -> list[Variable]:
        unloaded = (weight for weight in self.weights if weight.name not in self.loaded)
        return [weight for weight in unloaded if not is_allowed(weight.name, self.allow_missing)]

    @property
    def is_empty(self) -> bool:
        """Whether nothing of worth loaded: a bias may fit by chance."""
        loaded = [weight for weight in self.weights if weight.name in self.loaded]
        return bool(self.fresh) and _rank(loaded) < min(_rank(self.fresh), 2)

    @property
    def is_mostly_fresh(self) -> bool:
        return 2 * _size(self.fresh) > _size(self.weights)

    def summary(self) -> str:
        fresh = [weight for weight in self.weights if weight.name not in self.loaded]
        which = f"{len(fresh)} fresh: {self._folded(fresh)}" if fresh else "none fresh"
        loaded = plural(len(self.weights) - len(fresh), "variable")
        return f"loaded {loaded} from {self.path}; {which}"

    def finding(self, severity: str, help: str, *notes: str) -> Finding:
        fresh, total = self.fresh, len(self.weights)
        loaded = sum(weight.name in self.loaded for weight in self.weights)
        message = f"{len(fresh):,} of the model's {plural(total, 'variable')} stay random"
        if not loaded:
            message = f"nothing loads, so the model's {plural(total, 'variable')} stay random"
        return Finding(
            "weights-not-loaded",
            message,
            severity,
            path=self.path,
            name=fresh[0].name,
            expected=total,
            found=loaded,
            count=len(fresh),
            notes=(f"not loaded: {self._folded(fresh)}", *notes),
            help=help,
        )

    def _folded(self, some: Iterable[Variable]) -> str:
        return _folded((weight.name for weight in some), self.weights)


def check_objects_loaded(
    outcome: Outcome, model: ObjectTree, saved: ObjectTree
) -> Iterator[Finding]:
    paired, fresh = model.pairs(saved), {weight.name for weight in outcome.fresh}
    unused = {node: weight for node, weight in saved.weights.items() if node not in paired}
    if any(n in saved.weights and model.name(paired[n]) in fresh for n in paired):
        why = "the checkpoint has their values, but they were built after the restore and took none"
        yield outcome.finding(ERROR, "build the model before the restore, by calling it once", why)
        return
    spare = _folded((weight.name for weight in unused.values()), saved.weights.values())
    note = f"unused in the checkpoint: {spare}" if unused else ""
    if unused and (outcome.is_empty or outcome.is_mostly_fresh):
        help = _matching_root(outcome, model, saved, unused)
        roots = listing(name for name in saved.nodes[ROOT].children if name != "save_counter")
        otherwise = (
            "use a checkpoint of this model: a restore pairs objects by attribute name, and this "
            f"one starts with {roots}"
        )
        severity = ERROR if help or outcome.is_empty else WARNING
        yield outcome.finding(severity, help or otherwise, note)
        return
    added = _odd_blocks(model, [node for node, w in model.weights.items() if w.name in fresh])
    if added:
        which = f"{listing(added)} {'is' if len(added) == 1 else 'are'} like the layers that loaded"
        yield outcome.finding(WARNING, "build the model with the checkpoint's depth", which, note)
    dropped = _odd_blocks(saved, unused)
    if dropped:
        yield Finding(
            "weights-unused",
            f"the model drops {plural(len(dropped), 'saved layer')}: {listing(dropped)}",
            path=outcome.path,
            count=len(dropped),
            help="to use them all, build the model with the checkpoint's depth",
        )


def by_names(outcome: Outcome, names: Iterable[str]) -> Finding:
    """For a name-based checkpoint from which an object restore took nothing."""
    finding = outcome.finding(
        ERROR,
        "use an object-based checkpoint of this model, or assign each variable from "
        "tf.train.load_checkpoint(path).get_tensor(name)",
        f"only a variable with the very name of a tensor loads: {listing(fold_names(names), 3)}",
    )
    message = f"this is a name-based checkpoint, and the model restores objects: {finding.message}"
    return dataclasses.replace(finding, message=message)


def is_misrooted(outcome: Outcome, model: ObjectTree, saved: ObjectTree) -> bool:
    unused = saved.weights.keys() - model.pairs(saved).keys()
    is_bad = outcome.is_empty or outcome.is_mostly_fresh
    return is_bad and _matching_root(outcome, model, saved, unused) is not None


def _matching_root(
    outcome: Outcome, model: ObjectTree, saved: ObjectTree, unused: Collection[int]
) -> str | None:
    """Help on a tf.train.Checkpoint that would load most of what is fresh, if there is one."""
    names = {weight.name for weight in outcome.fresh}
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


def _odd_blocks(tree: ObjectTree, odd: Collection[int]) -> list[str]:
    """Objects wholly of odd weights that look just like a sibling with none: layers of a stack."""
    members: dict[Path, list[int]] = collections.defaultdict(list)
    for node in tree.weights:
        for scope in tree.scopes(node):
            members[scope].append(node)
    odd, blocks = set(odd), {s: n for s, n in members.items() if s and len(n) >= _LEAST_IN_A_BLOCK}

    def look(scope: Path) -> object:
        parts = ((tree.paths[n][len(scope) :], tree.weights[n].shape) for n in blocks[scope])
        return scope[:-1], frozenset(parts)

    usual = {look(scope) for scope, nodes in blocks.items() if odd.isdisjoint(nodes)}
    numbered = (scope for scope in blocks if scope[-1][-1:].isdigit())
    return ["/".join(s) for s in numbered if odd.issuperset(blocks[s]) and look(s) in usual]


def _folded(names: Iterable[str], among: Iterable[Variable]) -> str:
    return listing(fold_names(names, [weight.name for weight in among]))


def _size(weights: Iterable[Variable]) -> int:
    return sum(weight.size for weight in weights)


def _rank(weights: Iterable[Variable]) -> int:
    return max((len(weight.shape or ()) for weight in weights), default=0)
