"""A program's objects as a tree that the checks can read."""

from __future__ import annotations

from typing import Any

from ...checkpoints.object_tree import ROOT, Node, ObjectTree
from ..compat import objects
from .variables import describe


class LiveTree:
    """`untracked` are weights that Keras knows of and tf.train.Checkpoint does not."""

    def __init__(self, root: objects.Held) -> None:
        self.objects: list[Any] = [root]
        numbers, nodes = {id(root): ROOT}, []
        for value in self.objects:  # It grows as it is walked.
            children = objects.children_of(value)
            for child in children.values():
                if numbers.setdefault(id(child), len(self.objects)) == len(self.objects):
                    self.objects.append(child)
            nodes.append(
                Node(
                    {name: numbers[id(child)] for name, child in children.items()},
                    describe(value) if objects.is_variable(value) else None,
                    value.name if hasattr(type(value), "add_loss") else "",
                )
            )
        self.tree = ObjectTree(nodes)
        holders = [root.reference(), *self.objects]
        known = {id(w): w for holder in holders for w in objects.keras_3_weights(holder)}
        self.untracked = [weight for key, weight in known.items() if key not in numbers]

    @property
    def weights(self) -> list[Any]:
        return [self.objects[node] for node in self.tree.weights]
