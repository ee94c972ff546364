"""tf.data across versions."""

from __future__ import annotations

from typing import Any, Callable, Iterator

from .lazy import is_tensorflow_1, tf
from .versions import tensorflow_version

NEXT = "OwnedIterator._next_internal"

_LARGE_BYTES = 1 << 20
_SAME_ROWS = ("AssertCardinality", "Cache", "Options", "Prefetch", "Repeat", "Shuffle")
_BATCHES, _MAPS = ("Batch", "ParallelBatch"), ("Map", "ParallelMap")


def interleave_files(files: Any, read: Callable[..., Any], cycle_length: int) -> Any:
    """Reads several files at once, in whichever order their records arrive."""
    if is_tensorflow_1():  # Only this op can give up determinism without an option on all others.
        sloppy = tf.data.experimental.parallel_interleave(read, cycle_length, sloppy=True)
        return files.apply(sloppy)
    return files.interleave(
        read, cycle_length, num_parallel_calls=cycle_length, deterministic=False
    )


def map_and_batch(
    dataset: Any,
    decode: Callable[[Any], Any],
    size: int,
    batches_at_once: int,
    drop_remainder: bool,
) -> Any:
    if is_tensorflow_1():
        return dataset.apply(
            tf.data.experimental.map_and_batch(decode, size, batches_at_once, drop_remainder)
        )
    # TensorFlow 2 fuses the two by itself.
    return dataset.map(decode, batches_at_once * size).batch(size, drop_remainder)


def is_dataset(value: object) -> bool:
    return hasattr(value, "_variant_tensor") and hasattr(value, "_as_serialized_graph")


def unconverted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Out of AutoGraph's way, which in TensorFlow 1.14 leaves tf.data alone."""
    is_old = (tensorflow_version() or (2, 0)) < (1, 15)
    return function if is_old else tf.autograph.experimental.do_not_convert(function)


def variant_of(dataset: Any) -> Any:
    return dataset._variant_tensor


def is_eager(dataset: Any) -> bool:
    return hasattr(dataset._variant_tensor, "numpy")


def dataset_graph(dataset: Any) -> tuple[Any, str]:
    """A GraphDef that holds the dataset, and the name of its node."""
    variant = dataset._variant_tensor
    if not is_eager(dataset):
        return variant.graph.as_graph_def(), variant.op.name
    with tf.init_scope():
        serialised = _without_large_arrays(dataset)._as_serialized_graph()
        graph_def = tf.GraphDef.FromString(serialised.numpy())
    return graph_def, next(node.input[0] for node in graph_def.node if node.op == "_Retval")


def datasets_behind(value: Any) -> list[Any]:
    """The datasets that a dataset, or a distributed one, delivers unchanged."""
    if hasattr(value, "_as_serialized_graph"):
        return [value]
    if not hasattr(value, "_input_workers"):
        return []
    original = getattr(value, "_original_dataset", None)
    return [original] if original is not None else list(getattr(value, "_datasets", None) or ())


def is_global(distributed: Any) -> bool:
    """Whether one element of its dataset is a whole step's batch, and not one replica's."""
    return is_dataset(distributed) or getattr(distributed, "_original_dataset", None) is not None


def _kind(dataset: Any) -> str:
    return type(dataset).__name__.strip("_").replace("Dataset", "")


def _unwrapped(dataset: Any) -> Any:
    """tf.compat.v1 puts an adapter around each step."""
    return _unwrapped(dataset._dataset) if _kind(dataset) == "V1Adapter" else dataset


def _chain(dataset: Any) -> Iterator[Any]:
    queue = [dataset]
    for each in map(_unwrapped, queue):
        yield each
        queue += each._inputs()


def before_take(dataset: Any) -> Any:
    """The dataset that this one is the start of, or else itself."""
    return dataset._inputs()[0] if _kind(_unwrapped(dataset)) == "Take" else dataset


def has_source(dataset: Any, op: str) -> bool:
    """Told without serialising the dataset, which would copy all that it holds in memory."""
    for each in _chain(dataset):
        if any(op in cls.__name__ for cls in type(each).__mro__):
            return True
        for graph in (wrapper.function.graph for wrapper in each._functions()):
            inner = (node.op for f in graph._functions.values() for node in _definition(f).node_def)
            if any(op in name for name in (*(o.type for o in graph.get_operations()), *inner)):
                return True
    return False


def _definition(function: Any) -> Any:
    return getattr(function, "cached_definition", None) or function.definition


def view(tensor: Any) -> Any:
    """An eager tensor as an array, without a copy."""
    return tensor._numpy()


def arrays_behind(dataset: Any) -> list[Any] | None:
    """By component, the arrays whose every row the dataset delivers unchanged."""
    dataset = _unwrapped(dataset)
    kind, sources = _kind(dataset), dataset._inputs()
    if kind in ("TensorSlice", "Tensor"):
        is_plain = [
            t.dtype.is_integer or t.dtype.is_floating or t.dtype.is_bool for t in dataset._tensors
        ]
        held = zip(dataset._tensors, is_plain)
        return [view(tensor) if plain and tensor.shape.rank else None for tensor, plain in held]
    if kind not in (*_SAME_ROWS, *_BATCHES, *_MAPS, "Zip"):
        return None
    parts = list(map(arrays_behind, sources))
    arrays = [array for part in parts for array in part or ()]
    if any(part is None for part in parts) or len({len(a) for a in arrays if a is not None}) != 1:
        return None
    if kind not in _MAPS:
        return arrays
    graph = dataset._map_func.function.graph
    given = {tensor.op.name: array for tensor, array in zip(graph.inputs, arrays)}
    return [given.get(_unchanged(result).op.name) for result in graph.outputs]


def _unchanged(tensor: Any) -> Any:
    exact = (tf.int32, tf.int64, tf.float32)
    while tensor.op.type == "Identity" or (tensor.op.type == "Cast" and tensor.dtype in exact):
        tensor = tensor.op.inputs[0]
    return tensor


def _is_large(dataset: Any) -> bool:
    tensors = dataset._tensors if _kind(dataset) == "TensorSlice" else ()
    return any(t.dtype != tf.string and t.shape.num_elements() > _LARGE_BYTES // 4 for t in tensors)


def _without_large_arrays(dataset: Any) -> Any:
    """The same pipeline on one row of each, as far as its steps can be made again."""
    from tensorflow.python.data.ops.dataset_ops import _VariantDataset

    if not any(map(_is_large, _chain(dataset))):
        return dataset
    dataset = _unwrapped(dataset)
    kind, structure, ops = _kind(dataset), dataset._flat_structure, tf.raw_ops
    sources = [_without_large_arrays(source) for source in dataset._inputs()]
    variants = [source._variant_tensor for source in sources]
    if kind == "TensorSlice":
        rows = [tensor[:1] for tensor in dataset._tensors]
        made = ops.TensorSliceDataset(components=rows, output_shapes=structure["output_shapes"])
    elif kind == "Zip":
        made = ops.ZipDataset(input_datasets=variants, **structure)
    elif kind in _MAPS:
        function = dataset._map_func.function
        arguments = function.captured_inputs
        made = ops.MapDataset(
            input_dataset=variants[0], other_arguments=arguments, f=function, **structure
        )
    elif kind in _BATCHES:
        return sources[0].batch(dataset._batch_size, dataset._drop_remainder)
    elif kind == "Shuffle":
        return sources[0].shuffle(dataset._buffer_size, seed=1)
    elif kind in ("Repeat", "Take", "Skip"):
        return getattr(sources[0], kind.lower())(dataset._count)
    else:
        return sources[0] if kind in ("Options", "Prefetch") else dataset
    return _VariantDataset(made, dataset.element_spec)


def is_internal(dataset: Any) -> bool:
    """Whether a strategy has made it, to bring another's batches to one device."""
    return is_dataset(dataset) and any("PerDevice" in _kind(each) for each in _chain(dataset))
