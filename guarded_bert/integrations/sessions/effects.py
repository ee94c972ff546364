"""What one `session.run` is going to do, read from the ops behind its fetches."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Collection, Mapping, NamedTuple, Sequence

from ..compat import tf
from ..compat.variables import saved_as
from ..graph.pipeline import ITERATOR_INITS
from ..graph.variables import start_given_by, static_text

_ASSIGNS = ("Assign", "AssignVariableOp")
_NO_READS = (*_ASSIGNS, "IsVariableInitialized", "VarIsInitializedOp")
_COMPUTES = re.compile("MatMul|Einsum|Gather|Conv|PartitionedCall|Apply")
_UPDATES = re.compile("Apply|^Assign|Scatter")
_CONSUMES = re.compile("Iterator|Gather|OneHot|CrossEntropy|Partition")
_PULLS = re.compile("IteratorGetNext|QueueDequeue|InfeedDequeue")


class Assignment(NamedTuple):
    """A variable is set: from a checkpoint's tensor, or else to a kind of value."""

    variable: Any
    start: str
    tensor: str | None = None
    prefix: Any = None  # The graph's tensor that holds the checkpoint's path.


class Effects(NamedTuple):
    ops: Collection[str]
    reads: Collection[str]  # The trainable variables that it computes with.
    writes: Sequence[Assignment]  # Unless it is a step.
    starts: Sequence[str]  # The ops that set an iterator to a pipeline.
    is_step: bool  # Whether it takes a batch, or runs the model on what it is fed.
    trains: bool
    consumers: frozenset[str]  # The ops that decide which inputs it takes, and what indexes.
    handles: Mapping[str, str]  # The iterators that stand for whichever a placeholder names.


def leaves(fetches: Any) -> list[Any]:
    """Without recursion, since this runs before every step."""
    found, queue = [], [fetches]
    for part in queue:
        if isinstance(part, (dict, list, tuple)):
            queue += part.values() if isinstance(part, dict) else part
        elif part is not None:
            found.append(part)
    return found


def named(feeds: Mapping[Any, Any] | None) -> dict[str, Any]:
    """What is fed, by the name of its node."""
    names = ((getattr(key, "name", key), value) for key, value in (feeds or {}).items())
    return {name.partition(":")[0]: value for name, value in names if isinstance(name, str)}


def effects_of(graph: Any, fetches: Any, fed: Collection[str] = ()) -> Effects:
    ops = _behind(graph, fetches, fed)
    keys = tf.GraphKeys
    variables = {v.op.name: v for v in graph.get_collection(keys.GLOBAL_VARIABLES)}
    trainable = {v.op.name for v in graph.get_collection(keys.TRAINABLE_VARIABLES)}
    consumed = {t.op.name for op in ops.values() if op.type not in _NO_READS for t in op.inputs}
    reads = {saved_as(variables[name])[0] for name in consumed & trainable & variables.keys()}
    types = " ".join({op.type for op in ops.values()})
    runs_model = reads and _COMPUTES.search(types) and (fed or "Apply" in types)
    is_step = bool(runs_model or _PULLS.search(types))
    writes = [
        _write(variables[op.inputs[0].op.name], op)
        for op in ([] if is_step else ops.values())
        if op.type in _ASSIGNS and op.inputs[0].op.name in variables
    ]
    starts = [op.name for op in ops.values() if op.type in ITERATOR_INITS]
    trains = is_step and any(
        op.inputs[0].op.name in trainable for op in ops.values() if _UPDATES.search(op.type)
    )
    consumers = frozenset(op.name for op in ops.values() if _CONSUMES.search(op.type))
    handles = {
        op.name: op.inputs[0].op.name
        for op in ops.values()
        if op.type.startswith("IteratorFromStringHandle")
    }
    return Effects(ops.keys(), reads, writes, starts, is_step, trains, consumers, handles)


def _behind(graph: Any, fetches: Any, fed: Collection[str]) -> dict[str, Any]:
    queue = []
    for fetch in leaves(fetches):
        is_composite = isinstance(fetch, (tf.SparseTensor, tf.IndexedSlices))
        with contextlib.suppress(KeyError, TypeError, ValueError):  # The session will object.
            element = graph.as_graph_element(fetch.values if is_composite else fetch)
            queue.append(getattr(element, "op", element))
    ops: dict[str, Any] = {}
    while queue:
        op = queue.pop()
        if op.name not in ops and op.name not in fed:
            ops[op.name] = op
            queue += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return ops


def _write(variable: Any, assignment: Any) -> Assignment:
    value = assignment.inputs[1]
    while value.op.type == "Identity":
        value = value.op.inputs[0]
    names = static_text(value.op.inputs[1]) if value.op.type == "RestoreV2" else None
    if names:
        return Assignment(variable, "data", names[value.value_index], value.op.inputs[0])
    return Assignment(variable, start_given_by(assignment))
