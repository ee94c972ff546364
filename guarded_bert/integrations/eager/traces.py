"""A traced function that runs a model: its weights, its index ops, and where its batch enters."""

from __future__ import annotations

import functools
import re
from typing import Any, Mapping, Sequence

import numpy

from ...runtime.events import Feed, Source
from ..compat import datasets, objects, tf
from ..graph.dataflow import GRADIENTS, Table
from ..graph.index_ops import GraphIndexOps
from ..graph.nodes import Scope
from ..tf_data.inputs import is_none
from .variables import describe, finiteness, weights_by_key

_COMPUTES = re.compile("MatMul|Einsum|Gather|Conv|CrossEntropy")


def has_a_matrix(variables: Sequence[Any]) -> bool:
    return any((variable.shape.rank or 0) > 1 for variable in variables)


class Trace:
    """`weights` are a Keras model's, whose paths may say more than its variables' names."""

    def __init__(
        self,
        graph: Any,
        count: int,
        captured: Sequence[Any],
        used: Sequence[Any],
        weights: Sequence[Any],
    ) -> None:
        variables = [*used, *weights]
        names = [tensor.op.name for tensor in graph.inputs]
        held = dict(zip(names[count:], captured))
        by_handle = {
            handle: describe(variable)
            for variable in variables
            for handle in objects.handles_of(variable)
        }
        found = {name: by_handle.get(objects.tensor_id(tensor)) for name, tensor in held.items()}
        tables = {name: Table(v.name, v.shape) for name, v in found.items() if v and v.shape}  # type: ignore[arg-type]
        constants = {
            name: tensor.numpy
            for name, tensor in held.items()
            if tensor.dtype not in (tf.resource, tf.variant) and hasattr(tensor, "numpy")
        }
        self.scope = Scope.of(graph.as_graph_def(add_shapes=True))
        self.indices = GraphIndexOps(self.scope, None, tables, constants)
        nodes = [node for _, node in self.scope.walk()]
        self.is_step = any(_COMPUTES.search(node.op) for node in nodes)
        self.trains = any(GRADIENTS.search(node.name) for node in nodes)
        self.weights = weights_by_key(v for v in variables if v.trainable or weights)
        self.are_finite = finiteness(used)
        self.sources = sorted({source for op in self.indices.ops for source in op.needs})
        # Where in a call the tensors are that may be a batch, and iterators or datasets.
        self.handles = {
            name: at
            for at, (name, tensor) in enumerate(zip(names, graph.inputs))
            if tensor.dtype in (tf.resource, tf.variant) and found.get(name) is None
        }
        given = {(n, 0): at for at, n in enumerate(names[:count]) if n not in self.handles}
        self.arguments = {source: at for source, at in given.items() if source in self.sources}
        self._components = _components(graph)
        self.batch_feed: Feed | None = None  # For batches of no known input.
        self.datasets: dict[tuple[int, ...], Sequence[Feed]] = {}  # By the ids of its handles.
        self.tapped: dict[int, Any] = {}  # By position, what takes the place of a dataset there.
        self.count, self.has_run = count, False

    def of_one_input(self) -> dict[Source, int]:
        """The component behind each source, for a step that gets one element or one iterator."""
        given = {
            s: self._components[at] for s, at in self.arguments.items() if at in self._components
        }
        return {**{s: s[1] for s in self.sources if s not in self.arguments}, **given}

    def element(
        self, components: Mapping[Source, int], tensors: Sequence[Any], anywhere: bool
    ) -> list[Any]:
        """The batch. Unless `anywhere`, only what is on the host, so that no device is awaited."""
        element: list[Any] = [None] * (max(components.values(), default=-1) + 1)
        for source, component in components.items():
            tensor = tensors[self.arguments[source]] if source in self.arguments else None
            if isinstance(tensor, tf.Tensor) and (anywhere or _is_on_host(tensor.backing_device)):
                element[component] = numpy.asarray(datasets.view(tensor))
        return element


@functools.lru_cache(maxsize=None)
def _is_on_host(device: str) -> bool:
    return "CPU" in device and ("localhost" in device or device.startswith(_this_task()))


def _this_task() -> str:
    with tf.init_scope(), tf.device("CPU:0"):
        return tf.constant(0).device.rpartition("/")[0]


def _components(graph: Any) -> dict[int, int]:
    """By position in a call. A ragged tensor's values come first, and replicas side by side."""
    specs = [s for s in tf.nest.flatten(graph.structured_input_signature) if not is_none(s)]
    components, at = {}, 0
    for component, spec in enumerate(specs):
        parts = tf.nest.flatten(spec, expand_composites=True)
        count = sum(isinstance(part, tf.TensorSpec) for part in parts)
        taken = count if type(spec).__name__ == "PerReplicaSpec" else min(count, 1)
        components.update(dict.fromkeys(range(at, at + taken), component))
        at += count
    return components
