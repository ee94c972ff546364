"""Reading an input pipeline's graph: which files it opens, and what it expects of them."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, NamedTuple, Sequence

from ...records.expectation import Parsed
from ...storage.compression import NONE
from . import parse_ops
from .nodes import Edge, Element, Scope, constant, origin, scalar

_READERS = ("TFRecordDataset", "TFRecordDatasetV2")
_SLICES = ("TensorSliceDataset", "TensorDataset")
_ITERATOR_INITS = ("MakeIterator", "MultiDeviceIteratorInit")
# The ops' names without "Experimental", "Dataset" and a version.
_MAPS = ("Map", "ParallelMap", "MapAndBatch")
_NESTS = ("FlatMap", "Interleave", "ParallelInterleave", "LegacyParallelInterleave")
_BATCHES = ("Batch", "ParallelBatch", "PaddedBatch")
_HARMLESS = (
    "AssertCardinality AssertNext Finalize LatencyStats MaxIntraOpParallelism Model "
    "Optimize Options "
    "Prefetch PrivateThreadPool Rebatch SetStatsAggregator Shuffle Unbatch Window GroupByWindow"
).split()


@dataclasses.dataclass(frozen=True)
class Stream:
    """One TFRecord reader, and what is done with its records. None stands for unknown."""

    files: tuple[str, ...] | None
    compression: str | None
    component: int | None = 0  # Where the elements hold its raw records, while they do.
    spec: tuple[Parsed, ...] | None = None
    casts_to_int32: bool = False
    may_skip: str | None = None
    least_records: int = 1
    counted: bool = True  # Whether a batch still holds each record at most once.


class _Flow(NamedTuple):
    """What comes out of a dataset op."""

    streams: Sequence[Stream] = ()
    columns: Sequence[Sequence[Any] | None] = ()  # Constant components, such as file names.
    may_skip: str | None = None  # Of those constants.


def streams_in(graph_def: Any, dataset_node: str | None = None) -> list[Stream]:
    """The readers behind one dataset node, or behind every iterator and result of the graph."""
    graph = Scope.of(graph_def)
    roots = [Edge(graph, dataset_node)] if dataset_node else []
    for node in () if dataset_node else graph_def.node:
        if node.op in (*_ITERATOR_INITS, "_Retval"):
            roots.append(graph.inputs(node)[0])
        elif node.op == "OneShotIterator":
            roots += graph.call(node.attr["dataset_factory"].func.name, ()).results
    return list(dict.fromkeys(stream for root in roots for stream in _flow(root).streams))


def _flow(edge: Edge) -> _Flow:
    found = origin(edge)
    if found is None or isinstance(found, Element) or "Dataset" not in found[1].op:
        return _Flow()
    scope, node = found
    inputs = scope.inputs(node)
    if node.op in _READERS:
        names, compression = constant(inputs[0]), scalar(inputs[1])
        files = None if names is None else tuple(names)
        return _Flow([Stream(files, NONE if compression == "" else compression)])
    if node.op in _SLICES:
        return _Flow(columns=[constant(component) for component in inputs])
    step = re.sub(r"^Experimental|Dataset(V\d)?$", "", node.op)
    if step in ("Zip", "Concatenate", "DirectedInterleave"):
        return _merged(step, inputs)
    flow = _flow(inputs[0]) if inputs else _Flow()
    if step in _MAPS or step in _NESTS:
        flow = _applied(step, flow, scope, node)
    elif step == "ParseExample":
        flow = _parsed(flow, {0: parse_ops.spec_of(scope, node)}, casts=False)
    elif step in ("Repeat", "ShuffleAndRepeat"):
        flow = _changed(flow, counted=False)
    elif step not in (*_BATCHES, *_HARMLESS) and not (step == "Cache" and scalar(inputs[1]) == ""):
        skipping = re.sub(r"(?<!^)(?=[A-Z])", "_", step).lower() + "()"
        flow = _changed(flow, may_skip=skipping, counted=False)._replace(may_skip=skipping)
    if step in (*_BATCHES, "MapAndBatch"):
        size = scalar(inputs[-3] if step == "MapAndBatch" else inputs[1])
        drops = (step == "MapAndBatch" or node.op != "BatchDataset") and scalar(inputs[-1]) is True
        flow = _batched(flow, size if drops else None)
    return flow


def _changed(flow: _Flow, **changes: Any) -> _Flow:
    return flow._replace(streams=[dataclasses.replace(s, **changes) for s in flow.streams])


def _batched(flow: _Flow, least: int | None) -> _Flow:
    streams = [
        dataclasses.replace(stream, least_records=least or 1, counted=False)
        if stream.counted
        else stream
        for stream in flow.streams
    ]
    return flow._replace(streams=streams)


def _width(edge: Edge) -> int:
    """How many components the dataset's elements have."""
    found = origin(edge)
    if found is None or isinstance(found, Element) or "output_shapes" not in found[1].attr:
        return 1
    return len(found[1].attr["output_shapes"].list.shape) or 1


def _merged(step: str, inputs: Sequence[Edge]) -> _Flow:
    flows = [_flow(edge) for edge in inputs]
    if step != "Zip":  # One of several sources may well be short or empty.
        streams = [stream for flow in flows for stream in flow.streams]
        return _changed(_Flow(streams), least_records=0, counted=False)
    streams, shift = [], 0
    for edge, flow in zip(inputs, flows):
        for stream in flow.streams:
            component = None if stream.component is None else stream.component + shift
            streams.append(dataclasses.replace(stream, component=component))
        shift += _width(edge)
    return _Flow(streams)


def _applied(step: str, flow: _Flow, scope: Scope, node: Any) -> _Flow:
    inputs = scope.inputs(node)
    columns = [*flow.columns, *[None] * _width(inputs[0])][: _width(inputs[0])]
    captured = inputs[1 : 1 + len(node.attr["Targuments"].list.type)]
    elements = [Element(index, values) for index, values in enumerate(columns)]
    function = scope.call(node.attr["f"].func.name, [*elements, *captured])
    if step in _MAPS:
        mapped = _parsed(flow, parse_ops.specs_in(function), parse_ops.casts_to_int32(function))
        return mapped._replace(columns=[constant(result) for result in function.results])
    inner = _flow(function.results[0])
    opened = [
        dataclasses.replace(
            stream,
            may_skip=stream.may_skip or flow.may_skip,
            # File names that repeat give their records again.
            counted=stream.counted and not _repeats(inputs[0]),
        )
        for stream in inner.streams
    ]
    return _Flow([*_changed(flow, component=None, counted=False).streams, *opened])


def _repeats(edge: Edge) -> bool:
    found = origin(edge)
    if found is None or isinstance(found, Element):
        return False
    scope, node = found
    return "Repeat" in node.op or ("Dataset" in node.op and any(map(_repeats, scope.inputs(node))))


def _parsed(flow: _Flow, specs: dict[int, Any], casts: bool) -> _Flow:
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
