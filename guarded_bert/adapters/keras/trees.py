"""A program's objects as a tree that the checks can read."""

from __future__ import annotations

import weakref
from typing import Any, Iterable

from ...checkpoints.object_tree import ROOT, Node, ObjectTree
from ...families.variables import Variable
from ..compat import objects

# Variables that got their values in some other way than by an object restore.
_assigned: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_assigned(variables: Iterable[Any]) -> None:
    _assigned.update({id(variable): variable for variable in variables})


def is_loaded(variable: Any) -> bool:
    return id(variable) in _assigned or objects.was_restored(variable)


def describe(variable: Any) -> Variable:
    shape = None if variable.shape.rank is None else tuple(variable.shape.as_list())
    name = getattr(variable, "path", None) or variable.name.partition(":")[0]
    return Variable(name, shape, objects.dtype_name(variable), bool(variable.trainable))


class LiveTree:
    """`hidden` are weights that Keras knows of and tf.train.Checkpoint does not."""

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
        self.hidden = [weight for key, weight in known.items() if key not in numbers]

    @property
    def weights(self) -> dict[str, Any]:
        return {weight.name: self.objects[node] for node, weight in self.tree.weights.items()}
