"""Reading an input pipeline's graph: which files it opens, and what it expects of them."""

from __future__ import annotations

import dataclasses
import itertools
import re
from typing import Any, Collection, Mapping, NamedTuple, Sequence

from ...records.expectation import DROPPED, UNPARSED, UNREAD, Gap, Parsed
from ...storage.compression import NONE
from . import parse_ops
from .nodes import Column, Edge, Element, Scope, constant, origin, scalar

ITERATOR_INITS = ("MakeIterator", "MultiDeviceIteratorInit")

_READERS = ("TFRecordDataset", "TFRecordDatasetV2")
_SLICES = ("TensorSliceDataset", "TensorDataset")
# The ops' names without "Experimental", "Dataset" and a version.
_MAPS = ("Map", "ParallelMap", "MapAndBatch")
_NESTS = ("FlatMap", "Interleave", "ParallelInterleave", "LegacyParallelInterleave")
_BATCHES = ("Batch", "ParallelBatch", "PaddedBatch", "MapAndBatch")
_REPEATS = ("Repeat", "ShuffleAndRepeat")
_REGROUPS = ("Unbatch", "Window", "GroupByWindow")
_SIEVES = ("Filter", "ParallelFilter", "Shard", "Skip")  # They ask for every element.
_HARMLESS = (
    "AssertCardinality AssertNext Finalize LatencyStats MaxIntraOpParallelism Model Optimize "
    "Options Prefetch PrivateThreadPool Rebatch SetStatsAggregator"
).split()
_KEEPING_ALL = {"Shard": 1, "Skip": 0, "Take": -1, "Cache": "", "Repeat": 1}  # By first argument.


@dataclasses.dataclass(frozen=True)
class Stream:
    """One TFRecord reader, and what is done with its records. None stands for unknown."""

    files: tuple[str, ...] | None
    compression: str | None
    component: int | None = 0  # Where the elements hold its raw records, while they do.
    spec: tuple[Parsed, ...] | None = None
    casts_to_int32: bool = False
    gap: Gap | None = None
    least_records: int = 1
    shuffle_buffer: int | None = 1
    counted: bool = True  # Whether an element is still one record, seen once.
    one_pass: bool = True  # Whether all its batches together hold each record once at most.
    blended: bool = False  # Whether other sources add to its elements.
    feeds_steps: bool = True


class Pipeline(NamedTuple):
    streams: Sequence[Stream] = ()
    columns: Sequence[Collection[Column]] = ()  # What each component of an element holds.
    constants: Sequence[Sequence[Any] | None] = ()  # The components that are, say, file names.
    gap: Gap | None = None  # Among those constants.
    iterator: str | None = None  # The node that delivers the elements.
    start: str | None = None  # The node whose run sets the iterator to this pipeline.


def pipelines_in(
    graph_def: Any, dataset_node: str | None = None, fed: Mapping[str, Any] | None = None
) -> list[Pipeline]:
    """The pipeline behind one dataset node, or behind each iterator and result of the graph."""
    graph = Scope.of(graph_def, fed)
    if dataset_node:
        return [_pipeline(Edge(graph, dataset_node))]
    pipelines = []
    for node in graph_def.node:
        if node.op in (*ITERATOR_INITS, "_Retval"):
            dataset, *iterator = graph.inputs(node)
            name = iterator[0].node.name if iterator else None
            pipelines.append(_pipeline(dataset)._replace(iterator=name, start=node.name))
        elif node.op == "OneShotIterator":
            dataset = graph.callee(node, "dataset_factory").results[0]
            pipelines.append(_pipeline(dataset)._replace(iterator=node.name))
    return pipelines


def only_looked_at(flow: Pipeline) -> Pipeline:
    """For raw records that go to Python one by one: a script counts them so, or prints a few."""
    if any(stream.component is None for stream in flow.streams):
        return flow
    gap = Gap(UNREAD, "only a Python loop after its reader")
    return _changed(flow, feeds_steps=False, least_records=0, gap=gap)


def _pipeline(edge: Edge) -> Pipeline:
    found = origin(edge)
    if found is None or isinstance(found, Element) or "Dataset" not in found[1].op:
        return Pipeline()
    scope, node = found
    inputs = scope.inputs(node)
    if node.op in _READERS:
        names, compression = constant(inputs[0]), scalar(inputs[1])
        files = None if names is None else tuple(names)
        return Pipeline(
            [Stream(files, NONE if compression == "" else compression)], [{Column(files)}]
        )
    if node.op in _SLICES:
        return Pipeline((), list(map(parse_ops.columns_on, inputs)), list(map(constant, inputs)))
    step = re.sub(r"^Experimental|Dataset(V\d)?$", "", node.op)
    if step in ("Zip", "Concatenate", "DirectedInterleave"):
        return _merged(step, inputs)
    flow = _pipeline(inputs[0]) if inputs else Pipeline()
    if step in _HARMLESS or (step in _KEEPING_ALL and scalar(inputs[1]) == _KEEPING_ALL[step]):
        return flow
    if "Shuffle" in step:
        flow = _shuffled(flow, scalar(inputs[1]))
    if step in _MAPS or step in _NESTS:
        flow = _applied(step, flow, scope, node)
    elif step == "ParseExample":
        spec = parse_ops.spec_of(scope, node)
        names = sorted(entry.name for entry in spec or ())
        raw = flow.columns[0] if flow.columns else ()
        columns = [{Column(column.files, name) for column in raw} for name in names]
        flow = _parsed(flow, {0: spec}, casts=False)._replace(columns=columns)
    elif step in (*_REPEATS, *_REGROUPS):
        flow = _changed(flow, counted=False, one_pass=False)
    elif step not in (*_BATCHES, "Shuffle"):
        flow = _with_gap(flow, step)
    if step in _BATCHES:
        size = scalar(inputs[-3] if step == "MapAndBatch" else inputs[1])
        drops = (step == "MapAndBatch" or node.op != "BatchDataset") and scalar(inputs[-1]) is True
        flow = _batched(flow, size if drops else None)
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
    return Pipeline(
        streams, flow.columns if same_elements else (), flow.constants, Gap(UNREAD, name)
    )


def _shuffled(flow: Pipeline, buffer: int | None) -> Pipeline:
    def mixed(stream: Stream) -> int | None:
        known = stream.shuffle_buffer and buffer and buffer > 0
        return (stream.shuffle_buffer or 0) + (buffer or 0) - 1 if known else None

    streams = [dataclasses.replace(each, shuffle_buffer=mixed(each)) for each in flow.streams]
    return flow._replace(streams=streams)


def _batched(flow: Pipeline, least: int | None) -> Pipeline:
    streams = [
        dataclasses.replace(stream, least_records=least or 1, counted=False)
        if stream.counted
        else stream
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
    flows = [_pipeline(edge) for edge in inputs]
    if step != "Zip" or sum(bool(flow.streams) for flow in flows) > 1:
        flows = [_changed(flow, blended=True) for flow in flows]
    if step != "Zip":  # One of several sources may well be short or empty.
        streams = [stream for flow in flows for stream in flow.streams]
        alike = itertools.zip_longest(*(f.columns for f in flows if f.streams), fillvalue=())
        merged = Pipeline(streams, [set(itertools.chain(*each)) for each in alike])
        return _changed(merged, least_records=0, counted=False, one_pass=False, shuffle_buffer=None)
    streams = []
    columns: list[Collection[Column]] = []
    for edge, flow in zip(inputs, flows):
        for stream in flow.streams:
            component = None if stream.component is None else stream.component + len(columns)
            streams.append(dataclasses.replace(stream, component=component))
        columns += _padded(flow.columns, edge, ())
    return Pipeline(streams, columns)


def _applied(step: str, flow: Pipeline, scope: Scope, node: Any) -> Pipeline:
    source, *rest = scope.inputs(node)
    constants, columns = _padded(flow.constants, source, None), _padded(flow.columns, source, ())
    parts = zip(constants, columns, _shapes(source))
    elements = [Element(index, *part) for index, part in enumerate(parts)]
    captured = rest[: len(node.attr["Targuments"].list.type)]
    function = scope.call(node.attr["f"].func.name, [*elements, *captured])
    if step in _MAPS:
        mapped = _parsed(flow, parse_ops.specs_in(function), parse_ops.casts_to_int32(function))
        return mapped._replace(
            columns=list(map(parse_ops.columns_on, function.results)),
            constants=list(map(constant, function.results)),
        )
    inner, once = _pipeline(function.results[0]), not _repeats(source)
    opened = [
        dataclasses.replace(
            stream,
            gap=max(filter(None, [stream.gap, flow.gap]), default=None),
            counted=stream.counted and once,
            one_pass=stream.one_pass and once,
            # Files that are read side by side mix their records.
            shuffle_buffer=stream.shuffle_buffer
            if step == "FlatMap" or len(stream.files or ()) == 1
            else None,
        )
        for stream in inner.streams
    ]
    outer = _changed(flow, component=None, counted=False, one_pass=False).streams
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
