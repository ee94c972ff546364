"""Datasets that the script iterates over itself."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any

from ...findings import Policy
from ...records.expectation import UNREAD, Gap
from ...runtime.events import Input
from ..compat import datasets, objects, tf
from ..graph.pipeline import Pipeline, only_looked_at
from ..guard import Guard
from ..patching import Call
from ..tf_data.inputs import describe_dataset
from ..tf_data.tap import Tap, can_tap
from .states import Eager


@dataclasses.dataclass
class Iteration:
    dataset: Any
    policy: Policy
    tap: Tap | None = None
    input: Input | None = None  # Once Python has asked for an element.


def described(guard: Guard, dataset: Any) -> Input:
    """Its pipeline is read once, however often it is used."""
    known = guard.state(Eager).inputs.setdefault(dataset, {})
    if None not in known:
        known[None] = describe_dataset(Input(guard.policy), dataset)
    return known[None]


def fresh(described: Input, **changes: Any) -> Input:
    return dataclasses.replace(described, checks={}, feeds={}, **changes)


def own_input(
    guard: Guard, dataset: Any, policy: Policy, *, via_python: bool
) -> tuple[Input, bool]:
    """With whether it is new. A script may look at the start of a dataset again and again."""
    whole = datasets.before_take(dataset) if datasets.is_dataset(dataset) else dataset
    known, key = guard.state(Eager).inputs.setdefault(whole, {}), (via_python, whole is dataset)
    if key in known:
        return known[key], False
    input = fresh(described(guard, whole), policy=policy, in_own_loop=True, via_python=via_python)
    if whole is not dataset:
        gap = Gap(UNREAD, "take()")
        input.arrays, input.streams = (), [dataclasses.replace(s, gap=gap) for s in input.streams]
    if via_python:
        input.streams = only_looked_at(Pipeline(input.streams)).streams
    input.is_observed = via_python
    weakref.finalize(whole, setattr, input, "arrays", ())  # The monitor keeps its latest inputs.
    known[key] = input
    return input, True


def forget(guard: Guard, input: Input) -> None:
    """After an error, as the files may be mended before the next try."""
    for known in list(guard.state(Eager).inputs.values()):
        for key in [key for key, other in known.items() if other is input]:
            del known[key]


def on_new_dataset(guard: Guard, call: Call, dataset: Any, variant_tensor: Any) -> None:
    call()
    if guard.covers_all and hasattr(variant_tensor, "numpy"):
        guard.state(Eager).owners[objects.tensor_id(variant_tensor)] = dataset


def on_iter(guard: Guard, call: Call, dataset: Any) -> Any:
    state, policy = guard.state(Eager), guard.policy_of(dataset)
    if policy is None or state.thread.calls or not tf.executing_eagerly():
        return call()
    # Any other pipeline would get too slow, or its iterator's checkpoint another layout.
    sources = ("GeneratorDataset", "DataServiceDataset")
    is_streamed = can_tap(dataset) and any(datasets.has_source(dataset, op) for op in sources)
    tap = Tap(guard.monitor) if is_streamed and not datasets.is_internal(dataset) else None
    iterator = call(tap.on(dataset)) if tap else call()
    if not datasets.is_internal(dataset):
        state.iterations[iterator] = Iteration(dataset, policy, tap)
        for part in tf.nest.flatten(iterator, expand_composites=True):
            state.owners[objects.tensor_id(part)] = iterator
    return iterator


def on_next(guard: Guard, call: Call, iterator: Any, *_: Any, **__: Any) -> Any:
    """tf.data opens a file only now, so this is when it is checked."""
    state = guard.state(Eager)
    iteration = state.iterations.get(iterator)
    if iteration is None or not tf.executing_eagerly():
        return call()
    monitor, input = guard.monitor, iteration.input
    if input is None:
        input, is_new = own_input(guard, iteration.dataset, iteration.policy, via_python=True)
        if is_new and input.streams:
            _check(guard, input)
        iteration.input = input
    if monitor.dry_run and input.mode and monitor.dry_run.ends_input:
        call.error = tf.errors.OutOfRangeError(None, None, "End of sequence")
        raise call.error
    try:
        batch = call()
    except tf.errors.OutOfRangeError:
        raise
    except Exception as error:
        forget(guard, input)
        monitor.on_error(error, dataclasses.replace(monitor.own_loop, inputs=[input]))
        raise
    if input.columns or input.arrays:
        parts = enumerate(part for part in tf.nest.flatten(batch) if part is not None)
        state.thread.delivered = {
            objects.tensor_id(tensor): (input, at)
            for at, part in parts
            for tensor in _holders(part)
        }
    return batch


def _check(guard: Guard, input: Input) -> None:
    monitor = guard.monitor
    try:
        monitor.on_input(monitor.own_loop, input)
    except Exception:
        forget(guard, input)
        raise
    monitor.inputs.scan_the_rest(monitor.own_loop, input, [])


def _holders(part: Any) -> Any:
    """The tensors with a component's values: itself, a ragged tensor's, or each replica's."""
    if isinstance(part, tf.RaggedTensor):
        return [part.flat_values]
    replicas = getattr(part, "values", None)
    return replicas if isinstance(replicas, tuple) else [part]
