"""Describing a dataset, or arrays, to the monitor."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator, Sequence

import numpy

from ...runtime.events import Array, Input
from ..compat import datasets, tf
from ..graph.nodes import Edge, Scope
from ..graph.pipeline import Pipeline, pipeline_at
from ..graph.replay import Replay


def pipeline_of(dataset: Any) -> Pipeline:
    graph_def, name = datasets.dataset_graph(dataset)
    end = Edge(Scope.of(graph_def), name)
    return pipeline_at(end)._replace(end=end)


def reads_records(dataset: Any) -> bool:
    return datasets.has_source(dataset, "TFRecordDataset")


def input_from(blank: Input, pipelines: Sequence[Pipeline], threads: int = 0) -> Input:
    """Several pipelines are those of several workers, and are alike."""
    first = pipelines[0]
    return dataclasses.replace(
        blank,
        streams=[stream for pipeline in pipelines for stream in pipeline.streams],
        columns=first.columns,
        has_other_sources=first.has_other_sources or not first.streams,
        replay=Replay(first.end, threads) if first.end else blank.replay,
    )


def describe_dataset(blank: Input, data: Any) -> Input:
    """For an eager dataset, or a distributed one."""
    behind = datasets.datasets_behind(data)
    if not behind:
        return blank
    input = dataclasses.replace(blank, names=names_in(behind[0].element_spec))
    if reads_records(behind[0]):
        return input_from(input, list(map(pipeline_of, behind)))
    arrays = datasets.arrays_behind(behind[0]) if len(behind) == 1 else None
    is_known = arrays and any(array is not None for array in arrays)
    return dataclasses.replace(input, arrays=arrays or ()) if is_known else input


def describe_arrays(blank: Input, parts: Sequence[Any]) -> Input:
    """For Keras's x, y and sample_weight. Anything but arrays leaves the input blank."""
    leaves = list(_leaves(tuple(parts)))
    arrays = [_as_array(leaf) for _, leaf in leaves]
    if len({len(array) for array in arrays if array is not None}) != 1:
        return blank
    return dataclasses.replace(blank, arrays=arrays, names=[_name(path) for path, _ in leaves])


def names_in(structure: Any) -> list[str]:
    """As Keras calls the components of a batch: `x['input_ids']`, `y`."""
    parts = structure if isinstance(structure, tuple) and len(structure) < 4 else (structure,)
    return [_name(path) for path, _ in _leaves(parts)]


def is_none(leaf: Any) -> bool:
    return leaf is None or type(leaf).__name__ == "NoneTensorSpec"


def _name(path: tuple[Any, ...]) -> str:
    return ("x", "y", "sample_weight")[path[0]] + "".join(f"[{key!r}]" for key in path[1:])


def _leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """In tf.nest's order. A list of numbers, or of lists of them, is one array."""
    if hasattr(value, "keys") and not hasattr(value, "shape"):
        for key in sorted(value.keys()):
            yield from _leaves(value[key], (*path, key))
    elif isinstance(value, (list, tuple)) and (not path or not _holds_numbers(value)):
        for at, part in enumerate(value):
            yield from _leaves(part, (*path, at))
    elif not is_none(value):
        yield path, value


def _holds_numbers(value: Any) -> bool:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return isinstance(value, (int, float, numpy.number))


def _as_array(leaf: Any) -> Array:
    if isinstance(leaf, tf.Tensor):
        leaf = datasets.view(leaf) if leaf.dtype.is_integer or leaf.dtype.is_floating else None
    elif isinstance(leaf, list) or hasattr(leaf, "iloc"):
        leaf = numpy.asarray(leaf)
    is_plain = isinstance(leaf, numpy.ndarray) and leaf.ndim and leaf.dtype.kind in "biuf"
    return leaf if is_plain and len(leaf) else None
