"""Finds the branches and loops around an op, in either version of TensorFlow's control flow.

Version 2 makes a function of each branch and loop body. Version 1 keeps all ops in one graph, and
routes tensors to them through Switch and Merge ops.
"""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from .nodes import SWITCHES, Block, Branch, Edge, Loop, Scope, producer

_MERGES = ("Merge", "RefMerge")
_BACK_EDGES = ("NextIteration", "RefNextIteration")


class LoopVariable(NamedTuple):
    """A tensor that changes from one iteration of a loop to the next."""

    loop: Loop
    first: Edge
    following: Edge  # Its value in the next iteration.


class ControlFlow:
    """Answers questions on the control flow of one graph and of its functions."""

    def __init__(self) -> None:
        self._blocks: dict[Scope, dict[str, tuple[Block, ...]]] = {}
        self._loops: dict[Scope, dict[str, Loop]] = {}  # By the Merge of each loop variable.

    def blocks_around(self, edge: Edge) -> tuple[Block, ...]:
        """Returns the branches and loops that a node is in, the outermost first."""
        scope = edge.scope
        outer = self.blocks_around(scope.caller) if scope.caller else ()
        own = (scope.block,) if scope.block else ()
        if scope not in self._blocks:
            self._blocks[scope] = _switched_blocks(scope)
        return (*outer, *own, *self._blocks[scope].get(edge.node.name, ()))

    def loop_variable(self, edge: Edge) -> LoopVariable | None:
        """Returns the loop variable that a tensor is, or None if it is not one."""
        scope = edge.scope
        if edge.name in scope.carried and isinstance(scope.block, Loop):
            return LoopVariable(scope.block, *scope.carried[edge.name])
        if edge.op not in _MERGES or edge.slot or edge.inputs[-1].op not in _BACK_EDGES:
            return None
        if scope not in self._loops:
            switched = (scope.inputs(node) for node in scope.nodes.values() if node.op in SWITCHES)
            self._loops[scope] = {
                data.node.name: Loop(condition.inputs[0])
                for data, condition in switched
                if condition.op == "LoopCond"
            }
        loop = self._loops[scope].get(edge.node.name)
        return LoopVariable(loop, edge.inputs[0], edge.inputs[-1].inputs[0]) if loop else None


def _switched_blocks(scope: Scope) -> dict[str, tuple[Block, ...]]:
    """Returns, by node, the blocks of version 1 that it is in."""
    blocks: dict[str, tuple[Block, ...]] = {}
    if not any(node.op in SWITCHES for node in scope.nodes.values()):
        return blocks
    stack = list(reversed(list(scope.nodes)))  # A model is too deep for recursion.
    while stack:
        node = scope.nodes[stack[-1]]
        inputs = list(_forward_inputs(scope, node))
        waiting = [edge.node.name for edge in inputs if edge.node.name not in blocks]
        if waiting:
            stack += waiting
            continue
        found = [(*blocks[edge.node.name], *_block_entered_by(edge)) for edge in inputs]
        if node.op in _MERGES:  # It runs if any of its inputs has a value.
            common = (block for block in found[0] if all(block in each for each in found))
            blocks[stack.pop()] = tuple(common)
        else:
            blocks[stack.pop()] = max(found, key=len, default=())
    return blocks


def _forward_inputs(scope: Scope, node: Any) -> Iterable[Edge]:
    """Returns a node's inputs and control inputs, without those that close a loop."""
    edges = (Edge(scope, name.lstrip("^")) for name in node.input)
    return (edge for edge in edges if edge.op not in ("", *_BACK_EDGES))


def _block_entered_by(edge: Edge) -> tuple[Block, ...]:
    """Returns the block that an output of a Switch leads into. Any other tensor leads into none."""
    if edge.op not in SWITCHES:
        return ()
    condition = edge.inputs[1]
    if condition.op == "LoopCond":
        return (Loop(condition.inputs[0]),) if edge.slot else ()
    found = producer(condition)
    return (Branch(found if isinstance(found, Edge) else condition, edge.slot),)
