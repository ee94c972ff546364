"""Eager datasets: their records before the first batch, and their ids once a step is traced."""

from __future__ import annotations

import collections
import weakref
from typing import Any, Iterable, NamedTuple, Sequence

from ...findings import Policy
from ...records.rules.values import Bound
from ..compat import keras, tf
from ..data.inputs import pipelines_of
from ..data.streams import check_pipelines
from ..graph.bounds import Table, Use, bounds_by_column, uses_in
from ..graph.pipeline import Pipeline, only_looked_at
from ..job_state import Facts

_MOST_TENSORS = 4096
_ITERATOR = "the iterator"


class Input(NamedTuple):
    """A dataset that reads records."""

    facts: Facts
    pipelines: Sequence[Pipeline]
    policy: Policy
    mode: str | None
    spec: Any

    def check(self, limits: Iterable[tuple[int, Bound]] = ()) -> None:
        """`limits` are on the components of its elements."""
        uses = [Use(_ITERATOR, component, bound) for component, bound in limits]
        bounds = bounds_by_column(uses, [p._replace(iterator=_ITERATOR) for p in self.pipelines])
        report = check_pipelines(self.facts, self.pipelines, self.policy, bounds, mode=self.mode)
        self.facts.job.announce(report)


_checked: weakref.WeakKeyDictionary[Any, Input] = weakref.WeakKeyDictionary()
# A tensor's id, to the input whose iterator it is, or else whose component it holds.
_delivered: collections.OrderedDict[int, tuple[Input, int | None]] = collections.OrderedDict()


def check_input(
    facts: Facts, data: object, policy: Policy, mode: str | None = None
) -> Input | None:
    """None for data that does not come from record files, such as arrays and generators."""
    datasets = keras.datasets_behind(data)
    for dataset in datasets:
        for source in () if keras.is_eager(dataset) else keras.eager_sources(dataset):
            check_input(facts, source, policy)
    datasets = list(filter(keras.reads_records, datasets))
    if not datasets:
        return None
    known = _checked.get(datasets[0])
    if known and known.facts is facts and mode in (None, known.mode):
        note_source(data, known)
        return known
    pipelines = [pipeline for dataset in datasets for pipeline in pipelines_of(dataset)]
    for stream in (stream for pipeline in pipelines for stream in pipeline.streams):
        if stream in facts.inputs and not facts.inputs[stream].unread():
            del facts.inputs[stream]  # Its files may have been written again since.
    made = Input(facts, pipelines, policy, mode, datasets[0].element_spec)
    made.check()
    _checked[datasets[0]] = made
    note_source(data, made)
    return made


def check_iterated(facts: Facts, dataset: Any, *, by_python: bool) -> Input | None:
    """For a dataset that the script itself iterates over."""
    policy = facts.policy_for(None)
    is_plain = by_python and keras.datasets_behind(dataset) == [dataset]
    if not (is_plain and dataset.element_spec == tf.TensorSpec((), tf.string)):
        return check_input(facts, dataset, policy)
    if keras.reads_records(dataset):
        pipelines = map(only_looked_at, pipelines_of(dataset))
        facts.job.announce(check_pipelines(facts, pipelines, policy))
    return None


def note_source(value: Any, source: Input) -> None:
    """For an iterator or a dataset."""
    _note(dict.fromkeys(keras.tensor_ids(value), (source, None)))


def note_batch(batch: Any, source: Input) -> None:
    """Keras may have added weights at the end, and a strategy has a tensor for each replica."""
    specs, parts = tf.nest.flatten(source.spec), tf.nest.flatten(batch)
    if all(isinstance(spec, tf.TensorSpec) for spec in specs) and len(parts) >= len(specs):
        for component, part in enumerate(parts[: len(specs)]):
            _note(dict.fromkeys(keras.tensor_ids(part), (source, component)))


def _note(tensors: dict[int, tuple[Input, int | None]]) -> None:
    _delivered.update(tensors)
    _delivered.pop(-1, None)
    while len(_delivered) > _MOST_TENSORS:
        _delivered.popitem(last=False)


def limits_in(
    trace: keras.Trace, weights: Iterable[Any] = ()
) -> list[tuple[Input, list[tuple[int, Bound]]]]:
    """The inputs that a traced function takes, each with the limits that its ops set."""
    # Keras 3 may leave the layer out of a variable's name, but not out of its weight's path.
    paths = {id(weight.value): weight.path for weight in weights if hasattr(weight, "path")}
    fed = {name: _delivered[key] for name, key in trace.fed.items() if key in _delivered}
    limits: dict[int, tuple[Input, list[tuple[int, Bound]]]]
    limits = {id(source): (source, []) for source, _ in fed.values()}
    if len(limits) == 1:
        fed.update(
            dict.fromkeys(_replica_iterators(trace.graph), (next(iter(fed.values()))[0], None))
        )
    tables = {
        name: Table(paths.get(id(variable), variable.name).partition(":")[0], tuple(variable.shape))
        for name, variable in trace.variables.items()
        if variable.shape.is_fully_defined()
    }
    for use in uses_in(trace.graph.as_graph_def(add_shapes=True), captured=tables) if fed else ():
        if use.source in fed:
            source, component = fed[use.source]
            limits[id(source)][1].append(
                (use.component if component is None else component, use.bound)
            )
    return list(limits.values())


def _replica_iterators(graph: Any) -> list[str]:
    """A function that loops over a distributed dataset makes an iterator for each device."""
    operations = graph.get_operations()
    names = [op.name for op in operations if op.type.startswith("AnonymousIterator")]
    shared = [op for op in operations if op.type.startswith("AnonymousMultiDeviceIterator")]
    return names if len(shared) == 1 and len(shared[0].get_attr("devices")) == len(names) else []
