"""Objects that hold variables, a model's or a checkpoint's, and how TensorFlow pairs them."""

from __future__ import annotations

import collections
from typing import Iterator, Mapping, NamedTuple, Sequence

from ..families.variables import Variable

ROOT = 0
_STEP_COUNTERS = {"iter", "iterations", "_iterations"}  # Every Keras optimizer has one.

_KERAS_3_LISTS = ("_functional", "_operations", "_layers")


class Node(NamedTuple):
    children: Mapping[str, int]  # Attribute names, to positions in the list of nodes.
    variable: Variable | None = None
    layer_name: str = ""  # If it is a Keras layer.


class ObjectTree:
    """Each object goes by its shortest path. `weights` leaves out counters and optimizer state."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.paths: dict[int, tuple[str, ...]] = {ROOT: ()}
        optimizers = self._walk([ROOT], stop_at_optimizers=True)
        self.weights = {n: v for n, v in self.variables(list(self.paths)).items() if is_weight(v)}
        self._walk(optimizers, stop_at_optimizers=False)

    def name(self, node: int) -> str:
        return "/".join(self.paths[node])

    def variables(self, nodes: Sequence[int]) -> dict[int, Variable]:
        """Those of the nodes that are variables, named by their paths."""
        held = ((node, self.nodes[node].variable) for node in nodes)
        return {
            node: variable._replace(name=self.name(node), label=self._label(node))
            for node, variable in held
            if variable
        }

    def _label(self, target: int) -> str:
        """The path, with the names of `model.summary()` for the layers that Keras has numbered."""
        node, parts = ROOT, []
        for name in self.paths[target]:
            node = self.nodes[node].children[name]
            if name not in _KERAS_3_LISTS:
                layer = "" if name.isidentifier() else self.nodes[node].layer_name
                parts.append(layer or name.lstrip("_"))
        return "/".join(parts)

    def pairs(self, saved: ObjectTree, ours: int = ROOT, theirs: int = ROOT) -> dict[int, int]:
        """Saved nodes to ours. A restore follows equal attribute names down from the roots."""
        paired, queue = {theirs: ours}, collections.deque([theirs])
        while queue:
            parent = queue.popleft()
            children = self.nodes[paired[parent]].children
            for name, child in saved.nodes[parent].children.items():
                if name in children and child not in paired:
                    paired[child] = children[name]
                    queue.append(child)
        return paired

    def _walk(self, start: Sequence[int], stop_at_optimizers: bool) -> list[int]:
        queue, optimizers = collections.deque(start), []
        while queue:
            parent = queue.popleft()
            children = self.nodes[parent].children
            if stop_at_optimizers and parent != ROOT and not _STEP_COUNTERS.isdisjoint(children):
                optimizers.append(parent)
                continue
            for name, child in children.items():
                if child not in self.paths:
                    self.paths[child] = (*self.paths[parent], name)
                    queue.append(child)
        return optimizers

    def scopes(self, node: int) -> Iterator[tuple[str, ...]]:
        """The paths of the objects above a node, the root's first."""
        return (self.paths[node][:depth] for depth in range(len(self.paths[node])))


def is_weight(variable: Variable) -> bool:
    """A frozen layer's matrix counts; a metric's vector does not."""
    rank = len(variable.shape or ())
    return "float" in variable.dtype and rank >= (1 if variable.trainable else 2)
