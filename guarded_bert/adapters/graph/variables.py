"""A graph's variables, and the checkpoints that their initializers read."""

from __future__ import annotations

from typing import Any, Iterator, Sequence

from ...families.variables import LABELS, Variable, implied_sizes
from ...records.rules.values import Bound
from ...weights.locate import open_checkpoint
from ...weights.verdict import Source
from .. import compat
from ..compat import tf
from ..job_state import Ledger

_MOST_INITIALIZER_OPS = 64
_OUTSIDE_VALUES = (
    "RestoreV2",
    "Placeholder",
    "PyFunc",
    "ReadVariableOp",
    "Switch",
    "LoadAndRemap",
    "If",
)


def describe(variable: Any, name: str | None = None, trainable: bool = False) -> Variable:
    saved_name, shape = compat.saved_as(variable)
    if shape is None and variable.shape.ndims is not None:
        shape = variable.shape.as_list()
    dtype = variable.dtype.base_dtype.name
    start = _start(variable) if trainable else "constant"
    return Variable(
        name or saved_name, None if shape is None else tuple(shape), dtype, trainable, start
    )


def graph_variables() -> list[Variable]:
    trainable = {variable.name for variable in tf.trainable_variables()}
    described = (describe(v, trainable=v.name in trainable) for v in tf.global_variables())
    return list({variable.name: variable for variable in described}.values())


def embedding_bounds(variables: Sequence[Variable]) -> dict[str, Bound]:
    """What the model's own tables allow, for when no config is at hand."""
    sizes = implied_sizes((v.name, v.shape) for v in variables if v.trainable)
    bounds = {
        key: Bound(sizes[key], f"the model's {table}")
        for key, table in (
            ("vocab_size", "word_embeddings"),
            ("type_vocab_size", "token_type_embeddings"),
        )
        if key in sizes
    }
    # ALBERT's tables are found too. A single output is a score or a logit, not a class.
    if sizes.get(LABELS, 0) > 1:
        bounds[LABELS] = Bound(sizes[LABELS], "the model's output_weights")
    return bounds


def sources_of(ledger: Ledger) -> list[Source]:
    """The guarded calls' checkpoints, and those that any other code has set variables to load."""
    for variable in () if tf.executing_eagerly() else tf.global_variables():
        restore = next((op for op in _initializer_ops(variable) if op.type == "RestoreV2"), None)
        prefix, names = (
            (tf.get_static_value(t) for t in restore.inputs[:2]) if restore else (None, None)
        )
        if prefix is not None and names is not None:
            path = tf.compat.as_str(prefix if isinstance(prefix, bytes) else prefix.item())
            if path not in ledger.sources:
                ledger.sources[path] = Source(path, open_checkpoint(path)[0])
            name = compat.saved_as(variable)[0]
            for source in ledger.sources.values():  # The last call wins.
                source.loads.pop(name, None)
            ledger.sources[path].loads[name] = tf.compat.as_str(names[0])
    return list(ledger.sources.values())


def has_other_restore() -> bool:
    """Whether the graph has a Saver besides the session's, which a hook could load weights with."""
    return any(
        op.type == "RestoreV2" and "checkpoint_initializer" not in op.name
        for op in tf.get_default_graph().get_operations()
    )


def _initializer_ops(variable: Any) -> Iterator[Any]:
    """The ops that compute a variable's first value, nearest first."""
    initializer = variable.initializer
    initializer = getattr(initializer, "op", initializer)
    queue = [] if initializer is None else [initializer]
    for op in queue:
        yield op
        feeding = [tensor.op for tensor in op.inputs] + list(op.control_inputs)
        queue += [other for other in feeding if other not in queue][
            : _MOST_INITIALIZER_OPS - len(queue)
        ]


def _start(variable: Any) -> str:
    if tf.executing_eagerly():
        return "random"
    ops = list(_initializer_ops(variable))
    if any(op.type.startswith(_OUTSIDE_VALUES) for op in ops):
        return "data"
    if any("Random" in op.type or "TruncatedNormal" in op.type for op in ops):
        return "random"
    arrays = (
        op.get_attr("value").tensor_content
        for op in ops
        if op.type == "Const" and op.outputs[0].dtype.is_floating
    )
    return "data" if any(content.strip(b"\0") for content in arrays) else "constant"
