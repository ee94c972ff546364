"""Puts together all that the host needs to compute one index: its term, branches and loops."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator, NamedTuple, Sequence

from ...runtime.events import Source
from .nodes import Block, Branch, Edge, Loop, Scope, is_has_next
from .terms import DRAW, Term, Terms

_PULLS = ("IteratorGetNext", "InfeedDequeue")


class Carried(NamedTuple):
    """A loop variable, with the terms for its first value and for its next one."""

    variable: Term
    first: Term
    following: Term


class Condition(NamedTuple):
    """A branch or a loop around an index op, as terms."""

    block: Block
    term: Term  # Which branch is taken, or whether the loop goes on.
    carried: tuple[Carried, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Computation:
    """How the host computes an index and the size that it must stay below."""

    index: Term
    size: Term
    conditions: tuple[Condition, ...] = ()  # The outermost first.
    may_not_run: bool = False  # Whether it has another condition, which the host cannot compute.

    @property
    def carried_terms(self) -> list[Term]:
        """The first and the next value of each loop variable."""
        variables = (each for condition in self.conditions for each in condition.carried)
        return [term for each in variables for term in (each.first, each.following)]

    @property
    def terms(self) -> list[Term]:
        """All that it computes."""
        conditions = (condition.term for condition in self.conditions)
        return [self.index, self.size, *conditions, *self.carried_terms]

    @property
    def sources(self) -> tuple[Source, ...]:
        """The sources whose values the index is made of."""
        terms = (self.index, *self.carried_terms)
        return tuple(sorted({source for term in terms for source in term.values}))

    @property
    def needs(self) -> frozenset[Source]:
        """The sources that it reads."""
        return frozenset(source for term in self.terms for source in term.needs)

    @property
    def is_random(self) -> bool:
        """Whether the index depends on a random draw."""
        return any(DRAW in term.variables for term in self.terms)


class Computations:
    """Makes the computations of one graph. `nodes` are all of its nodes, each with its scope."""

    def __init__(self, nodes: Sequence[tuple[Scope, Any]], terms: Terms) -> None:
        self._terms, self._flow = terms, terms.control_flow
        pulls = (Edge(scope, node.name) for scope, node in nodes if node.op.startswith(_PULLS))
        # A block that takes a batch runs once for that batch, whatever its condition is.
        self._per_batch = {block for edge in pulls for block in self._flow.blocks_around(edge)}

    def of(self, op: Edge, index: Term, size: Term) -> Computation | None:
        """Returns an op's computation, or None if it needs a loop that the host cannot run."""
        conditions: list[Condition] = []
        may_not_run, unbound = False, index.variables | size.variables
        for block in reversed(list(self._deciding_blocks(op))):
            condition = self._condition(block, unbound)
            if condition is None:
                may_not_run = True
                continue
            conditions.insert(0, condition)
            unbound |= condition.term.variables
            for _, first, following in condition.carried:
                unbound |= first.variables | following.variables
            unbound -= {each.variable for each in condition.carried}
        if unbound - {DRAW}:
            return None
        return Computation(index, size, tuple(conditions), may_not_run)

    def _deciding_blocks(self, op: Edge) -> Iterator[Block]:
        """Yields the blocks that decide whether, and how often, an op runs on a batch."""
        for block in self._flow.blocks_around(op):
            awaits_input = isinstance(block, Branch) and is_has_next(block.condition)
            if block not in self._per_batch and not awaits_input:
                yield block

    def _condition(self, block: Block, wanted: frozenset[Term]) -> Condition | None:
        """Returns a block's terms, or None if one is unknown. `wanted` are the variables in use."""
        term = self._terms.of(block.condition)
        if term is None or DRAW in term.variables:
            return None
        carried: dict[Term, Carried] = {}
        queue = [*wanted, *term.variables] if isinstance(block, Loop) else []
        for variable in queue:
            if variable is DRAW or variable in carried or variable.payload.loop != block:
                continue
            first = self._terms.of(variable.payload.first)
            following = self._terms.of(variable.payload.following)
            if first is None or following is None:
                return None
            carried[variable] = Carried(variable, first, following)
            queue += following.variables
        return Condition(block, term, tuple(carried.values()))
