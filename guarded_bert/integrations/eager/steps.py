"""The steps of eager code: calls of traced functions, and gradients taken eagerly."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Iterator, Sequence, SupportsFloat

from ...records.expectation import TRAIN
from ...runtime.events import Feed, Input, Source
from ...runtime.nan_loss import NoLoss
from ..compat import datasets, objects, tf
from ..graph.nodes import name_behind
from ..graph.pipeline import pipelines_in
from ..guard import Guard
from ..patching import Call
from ..tf_data.inputs import input_from, pipeline_of, reads_records
from ..tf_data.tap import Tap, can_tap, needs_tap
from .iterators import described, forget, fresh, own_input
from .states import Eager
from .traces import Trace, has_a_matrix
from .variables import finiteness, variables_of, weights_by_key


class _Loss:
    """A NaN among the numbers that a step returns, or else the first of them."""

    def __init__(self, numbers: Sequence[Any]) -> None:
        self._numbers = numbers

    def __float__(self) -> float:
        values = [float(number) for number in self._numbers]
        return next(filter(math.isnan, values), values[0])


def on_call(guard: Guard, call: Call, function: Any, *args: Any, **kwargs: Any) -> Any:
    state, monitor = guard.state(Eager), guard.monitor
    calls = state.thread.calls
    keras_call = calls[-1] if calls and calls[-1].is_in_step else None
    is_wanted = keras_call or guard.covers_all or monitor.origins.pending
    if not is_wanted or state.thread.assigned is not None or not tf.executing_eagerly():
        return call()
    tensors, captured = args[0], args[1] if len(args) > 1 else kwargs["captured_inputs"]
    trace = state.traces.get(function)
    if trace is None and function not in state.traces:
        state.traces[function] = None  # Should it fail, it is not tried at each step.
        used, weights = variables_of(guard, function), keras_call.weights() if keras_call else ()
        if weights or has_a_matrix(used):
            trace = Trace(function.graph, len(tensors), captured, used, weights)
            state.traces[function] = trace = trace if trace.is_step or keras_call else None
    if trace is None:
        return call()
    if keras_call:
        return keras_call.run(call, function, trace, tensors)
    if not guard.covers_all:
        monitor.judge_loads(trace.weights)
        return call()
    return _own_step(guard, call, function, trace, [*tensors, *captured])


def on_trace(guard: Guard, call: Call, *_: Any, **__: Any) -> Any:
    """A function that is traced to be exported, or to be called later."""
    function, monitor = call(), guard.monitor
    is_plain = tf.executing_eagerly() and guard.state(Eager).thread.assigned is None
    if is_plain and monitor.origins.pending and has_a_matrix(variables_of(guard, function)):
        weights = weights_by_key(variables_of(guard, function))
        monitor.on_model_call(weights)
        monitor.judge_loads(weights)
    return function


def on_gradient(
    guard: Guard, call: Call, tape: Any, target: Any, sources: Any, *_: Any, **__: Any
) -> Any:
    """The forward pass has built all that a restore was waiting for."""
    state, monitor = guard.state(Eager), guard.monitor
    if not (guard.covers_all or monitor.origins.pending) or not tf.executing_eagerly():
        return call()
    variables = [source for source in tf.nest.flatten(sources) if objects.is_variable(source)]
    if not variables or (state.thread.calls and state.thread.calls[-1].is_in_step):
        return call()
    loop, key = monitor.own_loop, hash(tuple(map(id, variables)))
    if not guard.covers_all:
        monitor.judge_loads(weights_by_key(variables))
        return call()
    if key not in state.eager_steps or monitor.origins.has_news:
        loop.weights_are_finite = finiteness(variables)
        monitor.before_first_step(loop, weights_by_key(variables), trains=True)
        monitor.inputs.note_unchecked("the ids and labels of eager steps", "they have no graph")
        state.eager_steps.add(key)
    if monitor.dry_run:
        monitor.dry_run.before_training_step()
    for input, _component in list(state.thread.delivered.values())[:1]:
        input.mode = TRAIN
    is_number = isinstance(target, tf.Tensor) and target.shape.rank == 0
    monitor.after_step(loop, target if is_number else None)
    return call()


def skipped(function: Any) -> Any:
    """Zeros in the place of what a step would return."""

    def zeros(output: Any) -> Any:
        if not isinstance(output, (tf.Tensor, tf.TensorSpec)):
            return output
        return tf.zeros(
            [size or 1 for size in output.shape.as_list()] if output.shape.rank else [],
            output.dtype,
        )

    outputs = function.graph.structured_outputs
    return tf.nest.map_structure(zeros, outputs, expand_composites=True)


def can_skip(function: Any) -> bool:
    return all(output.dtype not in (tf.variant, tf.resource) for output in function.graph.outputs)


def _own_step(guard: Guard, call: Call, function: Any, trace: Trace, tensors: Sequence[Any]) -> Any:
    monitor, state = guard.monitor, guard.state(Eager)
    loop, feeds = monitor.own_loop, list(_feeds(guard, trace, tensors))
    inputs = [feed.input for feed in feeds]
    if trace.trains:
        loop.weights_are_finite = trace.are_finite
    if not trace.has_run or monitor.origins.has_news:
        monitor.before_first_step(loop, trace.weights, trains=trace.trains)
    for feed in (feed for feed in feeds if trace.indices not in feed.input.feeds):
        feed.input.mode = TRAIN if trace.trains else feed.input.mode
        try:
            monitor.on_feed(loop, feed)
        except Exception:
            forget(guard, feed.input)
            trace.datasets.clear()
            raise
    trace.has_run = True
    if trace.arguments:
        inputs.append(_check_batch(guard, trace, tensors, feeds))
    if monitor.dry_run and trace.trains:
        monitor.dry_run.before_training_step()
        if can_skip(function):
            return skipped(function)
    elif monitor.dry_run and any(feed.input.mode != TRAIN for feed in feeds):
        monitor.dry_run.before_evaluation()
    elif monitor.dry_run:
        monitor.dry_run.has_run_a_model = True
    if trace.trains and not state.is_watched:
        state.is_watched = True
        monitor.watch(loop)
    loop.running = object()
    try:
        result = _call_with_taps(call, function, trace, tensors) if trace.tapped else call()
    except tf.errors.OutOfRangeError:
        loop.running = None
        raise
    except Exception as error:
        loop.running = None
        monitor.on_error(error, dataclasses.replace(loop, inputs=inputs))
        raise
    monitor.after_step(loop, _loss_in(result, trace) if trace.trains else None, int(trace.trains))
    return result


def _call_with_taps(call: Call, function: Any, trace: Trace, tensors: Sequence[Any]) -> Any:
    given = list(tensors)
    for at, dataset in trace.tapped.items():
        given[at] = datasets.variant_of(dataset)
    options = {name: value for name, value in call.kwargs.items() if name != "captured_inputs"}
    return call(function, given[: trace.count], given[trace.count :], *call.args[3:], **options)


def _loss_in(result: Any, trace: Trace) -> SupportsFloat:
    parts = [result] if isinstance(result, tf.Tensor) else tf.nest.flatten(result, True)
    tensors = (part for part in parts if isinstance(part, tf.Tensor))
    numbers = [tensor for tensor in tensors if tensor.dtype.is_floating and tensor.shape.rank == 0]
    return _Loss(numbers) if numbers else NoLoss(trace.are_finite)


def _check_batch(
    guard: Guard, trace: Trace, tensors: Sequence[Any], feeds: Sequence[Feed]
) -> Input:
    if trace.batch_feed is None:
        input = Input(guard.policy, names=[name for name, _ in trace.arguments], is_observed=True)
        components = {source: at for at, source in enumerate(trace.arguments)}
        trace.batch_feed = Feed(input, trace.indices, components)
        guard.monitor.inputs.check_ahead(trace.batch_feed)
    feed, known = trace.batch_feed, next((f for f in feeds if f.input.via_python), None)
    if known and len(known.components) == len(trace.sources):
        feed = known
    element = trace.element(feed.components, tensors, anywhere=feed.input.is_suspect)
    guard.monitor.on_batch(feed, element)
    return feed.input


def _feeds(guard: Guard, trace: Trace, tensors: Sequence[Any]) -> Iterator[Feed]:
    """The known inputs of this call: a batch that Python took, iterators, and datasets."""
    delivered = guard.state(Eager).thread.delivered
    found = (delivered.get(objects.tensor_id(tensor)) for tensor in tensors[: trace.count])
    input = next((each[0] for each in found if each), None) if delivered else None
    if input and trace.indices in input.feeds:
        yield input.feeds[trace.indices]
    elif input:
        held = {
            s: delivered.get(objects.tensor_id(tensors[at])) for s, at in trace.arguments.items()
        }
        yield Feed(input, trace.indices, {source: each[1] for source, each in held.items() if each})
    ids = tuple(objects.tensor_id(tensors[at]) for at in trace.handles.values())
    if ids not in trace.datasets:
        trace.datasets = {ids: list(_pulled(guard, trace, dict(zip(trace.handles, ids))))}
    yield from trace.datasets[ids]


def _pulled(guard: Guard, trace: Trace, ids: dict[str, int]) -> Iterator[Feed]:
    """What the function takes its batches from inside its own graph."""
    state = guard.state(Eager)
    owners = {name: state.owners.get(key) for name, key in ids.items()}
    inputs: dict[Input, list[str]] = {}
    taps: dict[Input, Tap | None] = {}
    for name, owner in owners.items():
        iteration = None if owner is None else state.iterations.get(owner)
        if iteration:
            input = own_input(guard, iteration.dataset, iteration.policy, via_python=False)[0]
            inputs.setdefault(input, []).append(name)
            input.is_observed, taps[input] = bool(iteration.tap), iteration.tap
    given = {n: o for n, o in owners.items() if datasets.is_dataset(o) and reads_records(o)}
    trace.scope.fed = {name: pipeline_of(dataset).end for name, dataset in given.items()}
    for pipeline in pipelines_in(trace.scope.walk()):
        if pipeline.streams:
            blank = Input(guard.policy, in_own_loop=True)
            inputs[input_from(blank, [pipeline])] = [pipeline.iterator or ""]
    trace.scope.fed, trace.tapped = {}, {}
    for pipeline in pipelines_in(trace.scope.walk()):  # Over a dataset that holds no records.
        name = name_behind(pipeline.end) if pipeline.end else ""
        dataset: Any = None if name in given else owners.get(name)
        if datasets.is_dataset(dataset):
            input = fresh(described(guard, dataset), in_own_loop=True)
            inputs[input] = [pipeline.iterator or ""]
            if can_tap(dataset) and needs_tap(input, dataset.element_spec):
                tap = taps[input] = Tap(guard.monitor)
                trace.tapped[trace.handles[name]], input.is_observed = tap.on(dataset), True
    pulled: list[Source] = [source for source in trace.sources if source not in trace.arguments]
    if pulled and not inputs:
        inputs[Input(guard.policy, in_own_loop=True)] = []
    for input, names in inputs.items():
        # A strategy puts iterators of its own between the step and the dataset.
        own = [source for source in pulled if source[0] in names or len(inputs) == 1]
        feed = input.feeds.get(trace.indices) or Feed(input, trace.indices, {s: s[1] for s in own})
        yield feed
        for each in filter(None, [taps.get(input)]):
            each.connect(feed)
