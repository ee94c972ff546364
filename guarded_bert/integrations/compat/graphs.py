"""Reads op definitions, and builds the guard's private graphs and sessions on the host."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator, Mapping, Sequence

from .lazy import tf

FLOAT32, INT32, INT64, RESOURCE, _VARIANT = 1, 3, 9, 20, 21  # DataType numbers.


@functools.lru_cache(maxsize=None)
def _definition(op: str) -> Any:
    """Returns the OpDef of an op type, or None if the name is that of a function."""
    graph = tf.Graph()
    try:
        return (getattr(graph, "op_def_for_type", None) or graph._get_op_def)(op)
    except (tf.errors.NotFoundError, KeyError):
        return None


def _output_counts(node: Any) -> Iterator[tuple[Any, int]]:
    """Yields each named output of a node's op, with the number of tensors that it has."""
    for output in _definition(node.op).output_arg:
        if output.type_list_attr:
            yield output, len(node.attr[output.type_list_attr].list.type)
        else:
            yield output, node.attr[output.number_attr].i if output.number_attr else 1


def first_output(node: Any, port: str) -> int:
    """Returns the index, among all of a node's tensors, at which the named output `port` starts.

    Inside a function, a tensor is named "node:port:index", and the index restarts for each port.
    """
    if _definition(node.op) is None:
        return 0
    total = 0
    for output, count in _output_counts(node):
        if output.name == port:
            break
        total += count
    return total


def output_types(node: Any) -> list[int]:
    """Returns the DataType number of each tensor that a node outputs."""
    types: list[int] = []
    for output, count in _output_counts(node):
        if output.type_list_attr:
            types += node.attr[output.type_list_attr].list.type
        elif output.type_attr and output.type_attr not in node.attr:
            (default,) = (a for a in _definition(node.op).attr if a.name == output.type_attr)
            types += [default.default_value.type] * count
        else:
            types += [node.attr[output.type_attr].type if output.type_attr else output.type] * count
    return types


def holds_values(placeholder: Any) -> bool:
    """Returns whether a placeholder is for an ordinary tensor, not a resource or a variant."""
    return placeholder.attr["dtype"].type not in (RESOURCE, _VARIANT)


def is_pure(node: Any) -> bool:
    """Returns whether the op has no state, and calls neither a function nor Python."""
    definition = _definition(node.op)
    if definition is None or definition.is_stateful or "PyFunc" in node.op:
        return False
    return all("func" not in attribute.type for attribute in definition.attr)


def _set_attributes(node: Any) -> dict[str, Any]:
    """Returns the attributes of a node that have a value.

    Merely reading an attribute that a NodeDef lacks adds an empty one, which TensorFlow rejects.
    """
    return {name: value for name, value in node.attr.items() if value.WhichOneof("value")}


def copy_op(node: Any, inputs: Sequence[Any]) -> Any:
    """Adds a copy of a node to the default graph, with these inputs and without its device."""
    known = {attribute.name for attribute in _definition(node.op).attr}
    attributes = {name: value for name, value in _set_attributes(node).items() if name in known}
    return tf.get_default_graph().create_op(node.op, list(inputs), [], attrs=attributes)


def element_attributes(dataset_op: Any) -> dict[str, Any]:
    """Returns the `output_types` and `output_shapes` that an iterator over a dataset needs."""
    names = dataset_op.node_def.attr
    types = dataset_op.get_attr("output_types" if "output_types" in names else "Toutput_types")
    shapes = [tf.TensorShape(shape) for shape in dataset_op.get_attr("output_shapes")]
    return {"output_types": types, "output_shapes": shapes}


def functions_behind(node: Any, library: Mapping[str, Any]) -> Iterator[Any]:
    """Yields the FunctionDefs that a node calls, each after those that it calls itself."""
    names = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
    for function in (library[name] for name in (*names, node.op) if name in library):
        for inner in function.node_def:
            yield from functions_behind(inner, library)
        yield function


def library_of(graph: Any) -> dict[str, Any]:
    """Returns a graph's FunctionDefs by name, without serialising the graph."""
    functions = graph._functions.values()
    definitions = (
        getattr(each, "cached_definition", None) or each.definition for each in functions
    )
    return {definition.signature.name: definition for definition in definitions}


def add_functions(functions: Sequence[Any]) -> None:
    """Adds FunctionDefs to the library of the default graph."""
    graph_def = tf.GraphDef()
    graph_def.library.function.extend({f.signature.name: f for f in functions}.values())
    for node in (node for function in graph_def.library.function for node in function.node_def):
        for name in set(node.attr) - set(_set_attributes(node)):
            del node.attr[name]
    tf.import_graph_def(graph_def, name="")


def eagerly() -> Any:
    """Returns a context in which ops run eagerly.

    Unlike `tf.init_scope`, it also works inside `Graph.as_default()`.
    """
    from tensorflow.python.eager import context

    return context.eager_mode()


def host_session(graph: Any, threads: int) -> Any:
    """Returns a session for one of the guard's own graphs, which claims no GPU.

    The first session of a process sets the size of the intra-op thread pool that all sessions
    share. So `threads` must be the number that the job itself asks for, or 0 for the default.
    """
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
    """Returns a function that runs `fetch` on `feeds`, several times faster than `run`."""
    from tensorflow.core.protobuf import config_pb2

    options = config_pb2.CallableOptions(feed=[t.name for t in feeds], fetch=[fetch.name])
    options.run_options.inter_op_thread_pool = -1  # On the caller's thread.
    session._extend_graph()
    return session._Callable(session, options)


def is_encoded(node: Any, slot: int) -> bool:
    """Returns whether an iterator gives this component in a variant, as it does a sparse one."""
    if not node.op.startswith("IteratorGetNext"):
        return False
    return node.attr["output_types"].list.type[slot] == _VARIANT
