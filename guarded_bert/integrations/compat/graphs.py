"""Op definitions, and private graphs and sessions on the host."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator, Mapping, Sequence

from .lazy import tf

FLOAT32, INT32, INT64, _RESOURCE, _VARIANT = 1, 3, 9, 20, 21  # DataType numbers.


@functools.lru_cache(maxsize=None)
def _definition(op: str) -> Any:
    """None for a function that is called by its name."""
    graph = tf.Graph()
    try:
        return (getattr(graph, "op_def_for_type", None) or graph._get_op_def)(op)
    except (tf.errors.NotFoundError, KeyError):
        return None


def _counts(node: Any) -> Iterator[tuple[Any, int]]:
    for output in _definition(node.op).output_arg:
        if output.type_list_attr:
            yield output, len(node.attr[output.type_list_attr].list.type)
        else:
            yield output, node.attr[output.number_attr].i if output.number_attr else 1


def first_output(node: Any, port: str) -> int:
    """Inside a function, outputs are numbered anew for each of the op's named results."""
    total = 0
    for output, count in _counts(node) if _definition(node.op) else ():
        if output.name == port:
            break
        total += count
    return total


def output_types(node: Any) -> list[int]:
    types: list[int] = []
    for output, count in _counts(node):
        if output.type_list_attr:
            types += node.attr[output.type_list_attr].list.type
        elif output.type_attr and output.type_attr not in node.attr:
            (default,) = (a for a in _definition(node.op).attr if a.name == output.type_attr)
            types += [default.default_value.type] * count
        else:
            types += [node.attr[output.type_attr].type if output.type_attr else output.type] * count
    return types


def holds_values(placeholder: Any) -> bool:
    return placeholder.attr["dtype"].type not in (_RESOURCE, _VARIANT)


def is_pure(node: Any) -> bool:
    """Whether the op has no state, and calls neither a function nor Python."""
    definition = _definition(node.op)
    if definition is None or definition.is_stateful or "PyFunc" in node.op:
        return False
    return all("func" not in attribute.type for attribute in definition.attr)


def _attributes(node: Any) -> dict[str, Any]:
    """Reading an attribute that a node lacks has given it an empty one."""
    return {name: value for name, value in node.attr.items() if value.WhichOneof("value")}


def copy_op(node: Any, inputs: Sequence[Any]) -> Any:
    """Into the default graph, without its device."""
    known = {attribute.name for attribute in _definition(node.op).attr}
    attributes = {name: value for name, value in _attributes(node).items() if name in known}
    return tf.get_default_graph().create_op(node.op, list(inputs), [], attrs=attributes)


def element_attributes(dataset_op: Any) -> dict[str, Any]:
    names = dataset_op.node_def.attr
    types = dataset_op.get_attr("output_types" if "output_types" in names else "Toutput_types")
    shapes = [tf.TensorShape(shape) for shape in dataset_op.get_attr("output_shapes")]
    return {"output_types": types, "output_shapes": shapes}


def functions_behind(node: Any, library: Mapping[str, Any]) -> Iterator[Any]:
    """Those that it calls, each after its own callees."""
    names = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
    for function in (library[name] for name in (*names, node.op) if name in library):
        for inner in function.node_def:
            yield from functions_behind(inner, library)
        yield function


def add_functions(functions: Sequence[Any]) -> None:
    graph_def = tf.GraphDef()
    graph_def.library.function.extend({f.signature.name: f for f in functions}.values())
    for node in (node for function in graph_def.library.function for node in function.node_def):
        for name in set(node.attr) - set(_attributes(node)):
            del node.attr[name]
    tf.import_graph_def(graph_def, name="")


def eagerly() -> Any:
    """Runs ops eagerly even inside `Graph.as_default()`, which `tf.init_scope` does not."""
    from tensorflow.python.eager import context

    return context.eager_mode()


def host_session(graph: Any, threads: int) -> Any:
    """It claims no GPU. The process's first session sizes a pool for all, to `threads`."""
    config = tf.ConfigProto(
        device_count={"GPU": 0},
        use_per_session_threads=True,
        inter_op_parallelism_threads=1,
        intra_op_parallelism_threads=threads,
    )
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    graph.is_guards_own = True
    return tf.Session(graph=graph, config=config)


def callable_of(session: Any, feeds: Sequence[Any], fetch: Any) -> Callable[..., Any]:
    """Several times as quick as `run`."""
    from tensorflow.core.protobuf import config_pb2

    options = config_pb2.CallableOptions(feed=[t.name for t in feeds], fetch=[fetch.name])
    options.run_options.inter_op_thread_pool = -1  # On the caller's thread.
    session._extend_graph()
    return session._make_callable_from_options(options)
