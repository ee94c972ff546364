"""Reading an input pipeline's graph: which files it opens, and what it expects of them."""

from __future__ import annotations

import dataclasses
import itertools
import re
from typing import Any, Collection, Iterable, NamedTuple, Sequence

from ...records.expectation import DROPPED, UNPARSED, UNREAD, Gap
from ...runtime.events import Column, Stream
from ...storage import files as storage
from ...storage.compression import NONE
from . import parse_ops
from .nodes import LOOPS_OVER_DATASETS, Edge, Element, Scope, constant, name_behind, origin, scalar

ITERATOR_INITS = ("MakeIterator", "MultiDeviceIteratorInit")

READERS = ("TFRecordDataset", "TFRecordDatasetV2")
_SLICES = ("TensorSliceDataset", "TensorDataset")
# The ops' names without "Experimental", "Dataset" and a version.
MAPS = ("Map", "ParallelMap", "MapAndBatch")
NESTS = ("FlatMap", "Interleave", "ParallelInterleave", "LegacyParallelInterleave")
BATCHES = ("Batch", "ParallelBatch", "PaddedBatch", "MapAndBatch")
_REPEATS = ("Repeat", "ShuffleAndRepeat")
REGROUPS = ("Unbatch", "Window", "GroupByWindow")
_SIEVES = ("Filter", "ParallelFilter", "Shard", "Skip")  # They ask for every element.
HARMLESS = (
    "AssertCardinality AssertNext AutoShard Finalize LatencyStats MaxIntraOpParallelism Model "
    "Optimize Options Prefetch PrivateThreadPool Rebatch SetStatsAggregator"
).split()
_KEEPING_ALL = {"Shard": 1, "Skip": 0, "Take": -1, "Cache": "", "Repeat": 1}  # By first argument.


class Pipeline(NamedTuple):
    streams: Sequence[Stream] = ()
    columns: Sequence[Collection[Column]] = ()  # What each component of an element holds.
    constants: Sequence[Sequence[Any] | None] = ()  # The components that are, say, file names.
    gap: Gap | None = None  # Among those constants.
    is_shuffled: bool = False
    has_other_sources: bool = False
    end: Edge | None = None  # The dataset itself.
    iterator: str | None = None  # The node that delivers the elements.
    start: str | None = None  # The node whose run sets the iterator to this pipeline.


def pipelines_in(nodes: Iterable[tuple[Scope, Any]]) -> list[Pipeline]:
    """The pipeline behind each iterator, and each loop over a dataset, among the nodes."""
    pipelines = []
    for scope, node in nodes:
        iterator, start, inputs = node.name, None, scope.inputs(node)
        if node.op in ITERATOR_INITS:
            iterator, start = name_behind(inputs[1]), node.name
        elif node.op == "OneShotIterator":
            inputs = scope.callee(node, "dataset_factory").results
        elif node.op not in LOOPS_OVER_DATASETS or _is_in_a_loop(inputs[0]):
            continue
        flow = pipeline_at(inputs[0])
        pipelines.append(flow._replace(end=inputs[0], iterator=iterator, start=start))
    return pipelines


def _is_in_a_loop(edge: Edge) -> bool:
    """AutoGraph makes one `for` of a scan and a reduction."""
    found = origin(edge)
    if found is None or isinstance(found, Element) or "Dataset" not in found[1].op:
        return False
    return found[1].op in LOOPS_OVER_DATASETS or any(
        map(_is_in_a_loop, found[0].inputs(found[1])[:1])
    )


def step_of(node: Any) -> str:
    return re.sub(r"^Experimental|Dataset(V\d)?$", "", node.op)


def only_looked_at(flow: Pipeline) -> Pipeline:
    """For raw records that go to Python one by one: a script counts them so, or prints a few."""
    if any(stream.component is None for stream in flow.streams):
        return flow
    gap = Gap(UNREAD, "only a Python loop after its reader")
    return _changed(flow, least_records=0, gap=gap)


def pipeline_at(edge: Edge) -> Pipeline:
    found = origin(edge)
    if found is None or isinstance(found, Element) or "Dataset" not in found[1].op:
        return Pipeline()
    scope, node = found
    inputs = scope.inputs(node)
    if node.op in READERS:
        names, compression = constant(inputs[0]), scalar(inputs[1])
        files = None if names is None else tuple(names)
        return Pipeline(
            [Stream(files, NONE if compression == "" else compression)], [{Column(files)}]
        )
    if node.op in _SLICES:
        return Pipeline((), list(map(parse_ops.columns_on, inputs)), list(map(constant, inputs)))
    step = step_of(node)
    if step == "Cache" and scalar(inputs[1]) and storage.exists(f"{scalar(inputs[1])}.index"):
        return Pipeline()  # It is complete, so its source is never opened.
    if step in ("Zip", "Concatenate", "DirectedInterleave"):
        return _merged(step, inputs)
    flow = pipeline_at(inputs[0]) if inputs else Pipeline()
    if step in HARMLESS or (step in _KEEPING_ALL and scalar(inputs[1]) == _KEEPING_ALL[step]):
        return flow
    if "Shuffle" in step:
        flow = _shuffled(flow, scalar(inputs[1]))._replace(is_shuffled=True)
    if step in MAPS or step in NESTS:
        flow = _applied(step, flow, scope, node)
    elif step == "ParseExample":
        spec = parse_ops.spec_of(scope, node)
        names = sorted(entry.name for entry in spec or ())
        raw = flow.columns[0] if flow.columns else ()
        columns = [{Column(column.files, name) for column in raw} for name in names]
        flow = _parsed(flow, {0: spec}, casts=False)._replace(columns=columns)
    elif step in _REPEATS:
        is_endless = (scalar(inputs[4 if "Shuffle" in step else 1]) or 0) < 0
        flow = _changed(
            flow, counted=False, one_pass=False, **{"repeats": True} if is_endless else {}
        )
    elif step in REGROUPS:
        flow = _changed(flow, counted=False, one_pass=False, batch_size=None)
        flow = flow if step == "Unbatch" else flow._replace(columns=())
    elif step not in (*BATCHES, "Shuffle"):
        flow = _with_gap(flow, step)
    if step in BATCHES:
        size = scalar(inputs[-3] if step == "MapAndBatch" else inputs[1])
        drops = (step == "MapAndBatch" or node.op != "BatchDataset") and scalar(inputs[-1]) is True
        flow = _batched(flow, size, drops)
    if step == "PaddedBatch":
        count = node.attr["N"].i
        padded = zip(flow.columns, inputs[2 + count : 2 + 2 * count])
        flow = flow._replace(columns=[() if scalar(pad) else held for held, pad in padded])
    return flow


def _changed(flow: Pipeline, **changes: Any) -> Pipeline:
    return flow._replace(streams=[dataclasses.replace(s, **changes) for s in flow.streams])


def _with_gap(flow: Pipeline, step: str) -> Pipeline:
    """A step that may leave elements out, as any step that we do not know may."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", step).lower() + "()"
    streams = []
    for stream in flow.streams:
        kind = UNREAD if step not in _SIEVES else UNPARSED if stream.spec is None else DROPPED
        gap = max(filter(None, [stream.gap, Gap(kind, name)]))
        streams.append(dataclasses.replace(stream, gap=gap, counted=False))
    same_elements = step in (*_SIEVES, "Cache", "IgnoreErrors", "Take", "TakeWhile")
    columns = flow.columns if same_elements else ()
    return flow._replace(streams=streams, columns=columns, gap=Gap(UNREAD, name))


def _shuffled(flow: Pipeline, buffer: int | None) -> Pipeline:
    def mixed(stream: Stream) -> int | None:
        known = stream.shuffle_buffer and buffer and buffer > 0
        return (stream.shuffle_buffer or 0) + (buffer or 0) - 1 if known else None

    def shuffled(stream: Stream) -> Stream:
        size = stream.batch_size if buffer and buffer > 0 else None
        ahead = stream.read_ahead + (buffer or 0) * (size or 0)
        return dataclasses.replace(
            stream, shuffle_buffer=mixed(stream), batch_size=size, read_ahead=ahead
        )

    streams = list(map(shuffled, flow.streams))
    return flow._replace(streams=streams)


def _batched(flow: Pipeline, size: int | None, drops: bool) -> Pipeline:
    streams = [
        dataclasses.replace(
            stream,
            least_records=(size or 1) if stream.counted and drops else stream.least_records,
            counted=False,
            batch_size=stream.batch_size and size and stream.batch_size * size,
        )
        for stream in flow.streams
    ]
    return flow._replace(streams=streams)


def _shapes(edge: Edge) -> Sequence[Any]:
    """One for each component of the dataset's elements."""
    found = origin(edge)
    if found is None or isinstance(found, Element) or "output_shapes" not in found[1].attr:
        return [None]
    return found[1].attr["output_shapes"].list.shape or [None]


def _padded(components: Sequence[Any], edge: Edge, filler: Any) -> list[Any]:
    width = len(_shapes(edge))
    return [*components, *[filler] * width][:width]


def _merged(step: str, inputs: Sequence[Edge]) -> Pipeline:
    flows = [pipeline_at(edge) for edge in inputs]
    if step != "Zip" or sum(bool(flow.streams) for flow in flows) > 1:
        flows = [_changed(flow, blended=True) for flow in flows]
    if step != "Zip":  # One of several sources may well be short or empty.
        streams = [stream for flow in flows for stream in flow.streams]
        alike = itertools.zip_longest(*(f.columns for f in flows if f.streams), fillvalue=())
        held = [set(itertools.chain(*each)) if all(each) else () for each in alike]
        sources = flows[step == "DirectedInterleave" :]
        others = any(flow.has_other_sources or not flow.streams for flow in sources)
        merged = _changed(Pipeline(streams, held, has_other_sources=others), in_order=False)
        return _changed(merged, least_records=0, counted=False, one_pass=False, shuffle_buffer=None)
    streams = []
    columns: list[Collection[Column]] = []
    for edge, flow in zip(inputs, flows):
        for stream in flow.streams:
            component = None if stream.component is None else stream.component + len(columns)
            streams.append(dataclasses.replace(stream, component=component))
        columns += _padded(flow.columns, edge, ())
    return Pipeline(streams, columns, has_other_sources=any(f.has_other_sources for f in flows))


def function_of(flow: Pipeline, scope: Scope, node: Any) -> Scope:
    """The function that a node applies to the elements of `flow`."""
    source, *rest = scope.inputs(node)
    constants, columns = _padded(flow.constants, source, None), _padded(flow.columns, source, ())
    parts = zip(constants, columns)
    elements = [Element(index, *part) for index, part in enumerate(parts)]
    captured = rest[: len(node.attr["Targuments"].list.type)]
    return scope.call(node.attr["f"].func.name, [*elements, *captured])


def _applied(step: str, flow: Pipeline, scope: Scope, node: Any) -> Pipeline:
    function, source = function_of(flow, scope, node), scope.inputs(node)[0]
    if step in MAPS:
        mapped = _parsed(flow, parse_ops.specs_in(function), parse_ops.casts_to_int32(function))
        return mapped._replace(
            columns=list(map(parse_ops.columns_on, function.results)),
            constants=list(map(constant, function.results)),
        )
    inner, once = pipeline_at(function.results[0]), not _repeats(source)
    opened = [
        dataclasses.replace(
            stream,
            gap=max(filter(None, [stream.gap, flow.gap]), default=None),
            counted=stream.counted and once,
            one_pass=stream.one_pass and once,
            repeats=stream.repeats or not once,
            in_order=step == "FlatMap" and not (flow.is_shuffled or flow.gap),
            # Files that are read side by side mix their records.
            shuffle_buffer=stream.shuffle_buffer
            if step == "FlatMap" or len(stream.files or ()) == 1
            else None,
        )
        for stream in inner.streams
    ]
    outer = _changed(flow, component=None, counted=False, one_pass=False, batch_size=None).streams
    return Pipeline([*outer, *opened], inner.columns)


def _repeats(edge: Edge) -> bool:
    found = origin(edge)
    if found is None or isinstance(found, Element):
        return False
    scope, node = found
    return "Repeat" in node.op or ("Dataset" in node.op and any(map(_repeats, scope.inputs(node))))


def _parsed(flow: Pipeline, specs: dict[int, Any], casts: bool) -> Pipeline:
    streams = []
    for stream in flow.streams:
        spec = None if stream.component is None else specs.get(stream.component)
        streams.append(
            dataclasses.replace(
                stream,
                component=None,
                spec=stream.spec if spec is None else tuple(spec),
                casts_to_int32=stream.casts_to_int32 or casts,
            )
        )
    return flow._replace(streams=streams)
