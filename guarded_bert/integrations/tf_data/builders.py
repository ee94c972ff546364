"""The original input functions, checked first, and made of stock tf.data ops only."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ...families.layouts import (
    CANDIDATES,
    CLASSIFIER,
    LENGTH,
    LINKING,
    PREDICTIONS,
    PRETRAINING,
    Layout,
)
from ...findings import Policy
from ...findings.policy import guards_disabled
from ...records.expectation import TRAIN, Expectation
from ...records.format.example import FLOAT
from ...records.input_check import InputCheck
from ...records.rules.input_paths import as_patterns, expand
from ...records.scan.file_set import compressions_of
from ...records.scan.record_file import RecordFile
from ...runtime.events import BuilderInput, GraphState
from ...storage.compression import NONE
from ..compat import datasets, tf
from ..guard import turn_on
from ..sessions.estimator_calls import estimator_call
from ..sessions.graph_states import cover_graph, global_batch

InputFn = Callable[[Mapping[str, Any]], Any]

_SHUFFLED_RECORDS = 100
_ALL = -1


class _Shard(NamedTuple):
    path: str
    compression: str  # As TFRecordDataset spells it.
    records: int  # How many to read.


class Shuffled(NamedTuple):
    """The order of the records in training, and which of them one worker takes."""

    seed: int | None = None  # Without one, the order also depends on the files' speed.
    workers: int = 1
    worker: int = 0


def input_fn_builder(
    input_files: Sequence[str],
    max_seq_length: int,
    max_predictions_per_seq: int,
    is_training: bool,
    num_cpu_threads: int = 4,
    *,
    bert_config: object = None,
    policy: Policy | None = None,
    manifest: str | None = None,
) -> InputFn:
    """Returns BERT's pretraining `input_fn`, which checks its files when the graph is built.

    The `input_fn` raises GuardError if the files would fail the job.

    Args:
        input_files: paths or patterns of TFRecord files, which may be compressed.
        max_seq_length: the number of tokens in each record.
        max_predictions_per_seq: the number of masked positions in each record.
        is_training: whether to shuffle the files and their records.
        num_cpu_threads: how many files to read at once in training.
        bert_config: a path, a dict or a config object, for the bounds of the ids.
        policy: how strict the guard is for this graph.
        manifest: a file from `guarded-bert manifest`, which spares the job the full scan.
    """
    sizes = max_seq_length, max_predictions_per_seq
    request = pretraining_input(input_files, *sizes, bert_config, policy, manifest)
    order = Shuffled() if is_training else None
    turn_on()

    def input_fn(params: Mapping[str, Any]) -> Any:
        check = check_files(request)
        return pretraining_dataset(request, check, params["batch_size"], order, num_cpu_threads)

    return input_fn


def pretraining_input(
    input_files: Sequence[str],
    length: int,
    predictions: int,
    bert_config: object,
    policy: Policy | None,
    manifest: str | None,
) -> BuilderInput:
    """Returns the description of pretraining files, from the arguments of `input_fn_builder`."""
    reader = _reader(PRETRAINING, {LENGTH: length, PREDICTIONS: predictions})
    return BuilderInput(as_patterns(input_files), reader, policy, bert_config, manifest)


def pretraining_dataset(
    request: BuilderInput,
    check: InputCheck | None,
    batch_size: int,
    order: Shuffled | None,
    threads: int = 4,
) -> Any:
    """Returns the batches of pretraining files, without end.

    Args:
        request: the files, and the sizes of their records.
        check: what `check_files` has returned for them.
        batch_size: the number of records in a batch.
        order: how to shuffle the records. With None, they are read in order.
        threads: how many files to read at once, if they are shuffled.
    """
    shards = _shards(request, check)
    records = _shuffled(shards, order, threads) if order else _in_order(shards).repeat()
    return datasets.map_and_batch(records, _decoder(request.reader), batch_size, threads, True)


def file_based_input_fn_builder(
    input_file: str,
    seq_length: int,
    is_training: bool,
    drop_remainder: bool,
    *,
    num_cands: int | None = None,
    bert_config: object = None,
    policy: Policy | None = None,
    manifest: str | None = None,
) -> InputFn:
    """Returns BERT's classifier `input_fn`, which checks its file when the graph is built.

    The `input_fn` raises GuardError if the file would fail the job.

    Args:
        input_file: a TFRecord file, which may be compressed.
        seq_length: the number of tokens in each record.
        is_training: whether to repeat and shuffle the records.
        drop_remainder: whether to leave out a last batch that is not full.
        num_cands: for zeshel's records, the number of candidates in each.
        bert_config: a path, a dict or a config object, for the bounds of the ids.
        policy: how strict the guard is for this graph.
        manifest: a file from `guarded-bert manifest`, which spares the job the full scan.
    """
    layout, sizes = CLASSIFIER, {LENGTH: seq_length}
    if num_cands is not None:
        layout, sizes = LINKING, {**sizes, CANDIDATES: num_cands}
    patterns = as_patterns(input_file)
    turn_on()

    def input_fn(params: Mapping[str, Any]) -> Any:
        batch_size, one_pass = params["batch_size"], drop_remainder and not is_training
        whole_batch = max(batch_size, global_batch(estimator_call(turn_on())))
        reader = _reader(layout, sizes, least_records=whole_batch if one_pass else 1)
        if is_training:
            reader = dataclasses.replace(reader, mode=TRAIN, shuffle_buffer=_SHUFFLED_RECORDS)
        request = BuilderInput(patterns, reader, policy, bert_config, manifest)
        records = _in_order(_shards(request, check_files(request)))
        if is_training:
            records = records.repeat().shuffle(_SHUFFLED_RECORDS)
        return datasets.map_and_batch(records, _decoder(reader), batch_size, 1, drop_remainder)

    return input_fn


def _reader(layout: Layout, sizes: Mapping[str, int], least_records: int = 1) -> Expectation:
    """Returns what the original's input function wants of the records."""
    slots = tuple(slot._replace(kinds=slot.kinds[:1]) for slot in layout.slots)
    sizes = {name: int(size) for name, size in sizes.items()}
    return Expectation(least_records=least_records).with_sizes(layout._replace(slots=slots), sizes)


def check_files(request: BuilderInput, graph: GraphState | None = None) -> InputCheck | None:
    """Checks a builder's files. Returns None if the guard is off, or has failed.

    Args:
        request: the files, and what their reader wants of them.
        graph: where to keep the check, if not with the default graph.

    Raises:
        GuardError: if the files would fail the job.
    """
    if not guards_disabled():
        guard = turn_on()
        with guard.process.checking("the records", request.policy):
            default, policy = cover_graph(guard, request.policy)
            return guard.process.on_builder_input(request._replace(policy=policy), graph or default)
    return None


def _shards(request: BuilderInput, check: InputCheck | None) -> list[_Shard]:
    """Returns how to read each of the files."""
    patterns = request.patterns
    paths = check.paths if check else [path for p in patterns for path in expand([p])[0] or [p]]
    usable = check.usable_records() if check else {}
    found = check.compressions() if check else compressions_of(list(map(RecordFile, paths)))
    spelled = {path: name for path, name in found.items() if name != NONE}
    return [_Shard(path, spelled.get(path, ""), usable.get(path, _ALL)) for path in paths]


def _file_dataset(shards: Sequence[_Shard]) -> tuple[Any, Callable[..., Any]]:
    """Returns a dataset with an element for each file, and the function that opens one."""
    paths = tf.constant([shard.path for shard in shards], tf.string)
    if _alike(shards):
        compression = shards[0].compression if shards else ""
        return tf.data.Dataset.from_tensor_slices(paths), lambda path: tf.data.TFRecordDataset(
            path, compression
        )
    compressions = tf.constant([shard.compression for shard in shards])
    counts = tf.constant([shard.records for shard in shards], tf.int64)
    names = tf.data.Dataset.from_tensor_slices((paths, compressions, counts))
    return names, lambda path, compression, count: tf.data.TFRecordDataset(path, compression).take(
        count
    )


def _alike(shards: Sequence[_Shard]) -> bool:
    """Whether all files are read whole, and with the same compression."""
    return all(shard[1:] == (shards[0].compression, _ALL) for shard in shards)


def _in_order(shards: Sequence[_Shard]) -> Any:
    names, read = _file_dataset(shards)
    return names.flat_map(read)


def _shuffled(shards: Sequence[_Shard], order: Shuffled, threads: int) -> Any:
    names, read_whole = _file_dataset(shards)

    def read_share(*file: Any) -> Any:
        # By record and not by file, so that the shares are equal whatever the files' sizes.
        return read_whole(*file).shard(order.workers, order.worker)

    read = datasets.unconverted(read_share) if order.workers > 1 else read_whole
    names, at_once = names.repeat().shuffle(len(shards), order.seed), min(threads, len(shards))
    if order.seed is None:
        records = datasets.interleave_files(names, read, at_once)
    else:
        records = names.interleave(read, at_once, num_parallel_calls=at_once)
    return records.shuffle(_SHUFFLED_RECORDS, order.seed)


def _decoder(reader: Expectation) -> Callable[[Any], dict[str, Any]]:
    spec = {
        want.name: tf.io.FixedLenFeature(
            [reader.sizes[dim] if isinstance(dim, str) else dim for dim in want.slot.dims],
            tf.float32 if FLOAT in want.slot.kinds else tf.int64,
        )
        for want in reader.wanted or ()
    }

    def decode(record: Any) -> dict[str, Any]:
        parsed = tf.io.parse_single_example(record, spec)
        # A TPU has no int64.
        return {k: tf.cast(t, tf.int32) if t.dtype == tf.int64 else t for k, t in parsed.items()}

    return datasets.unconverted(decode)
