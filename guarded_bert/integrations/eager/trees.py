"""Turns a program's trackable objects into a tree that can be compared with a checkpoint."""

from __future__ import annotations

from typing import Any

from ...checkpoints.object_tree import ROOT, Node, ObjectTree
from ..compat import objects
from .variables import describe


class LiveTree:
    """A snapshot of the objects that can be reached from a root.

    Attributes:
        tree: Their structure, in which each object is a numbered node.
        objects: The objects themselves, by node number.
        untracked: The weights that Keras knows of and tf.train.Checkpoint does not.
    """

    def __init__(self, root: objects.Held) -> None:
        self.objects: list[Any] = [root]
        numbers, nodes = {id(root): ROOT}, []
        for value in self.objects:  # Breadth first: the list grows during the loop.
            children = {}
            for name, child in objects.children_of(value).items():
                if id(child) not in numbers:
                    numbers[id(child)] = len(self.objects)
                    self.objects.append(child)
                children[name] = numbers[id(child)]
            variable = describe(value) if objects.is_variable(value) else None
            is_layer = hasattr(type(value), "add_loss")
            nodes.append(Node(children, variable, value.name if is_layer else ""))
        self.tree = ObjectTree(nodes)
        holders = [root.reference(), *self.objects]
        known = {id(w): w for holder in holders for w in objects.keras_3_weights(holder)}
        self.untracked = [weight for key, weight in known.items() if key not in numbers]

    @property
    def weights(self) -> list[Any]:
        """The variables that the tree counts as the model's weights."""
        return [self.objects[node] for node in self.tree.weights]
