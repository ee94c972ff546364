"""Resolves the assignment map of `init_from_checkpoint` in the way that TensorFlow does."""

from __future__ import annotations

import re
from typing import Any, Iterator, Mapping, NamedTuple

from ..compat import variables

_PART = re.compile(r"/part_\d+$")


class Request(NamedTuple):
    """A request to load one tensor of a checkpoint into one variable."""

    tensor: str
    parts: list[Any]  # The variable, or its partitions.
    partitioned: bool

    @property
    def target(self) -> Any:
        """The variable in the form that an assignment map takes: a list if it is partitioned."""
        return self.parts if self.partitioned else self.parts[0]


def resolve(assignment_map: Any) -> tuple[list[Request], list[str]]:
    """Returns the loads that an assignment map asks for, and the names it gets wrong.

    Those are the names on the model's side that are neither a variable nor a scope.
    """
    pairs = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    by_name = _variables_by_name()
    requests, unknown = [], []
    for tensor, target in sorted(pairs, key=lambda pair: pair[0]):
        if not isinstance(target, str):
            parts = variables.partitions(target)
            requests.append(Request(tensor, parts, partitioned=parts[0] is not target))
        elif target in by_name:
            requests.append(by_name[target]._replace(tensor=tensor))
        elif tensor.endswith("/"):
            requests += _in_scope(tensor, target, by_name)
        else:
            unknown.append(target)
    return requests, unknown


def _variables_by_name() -> dict[str, Request]:
    """Returns a request for each variable under its own name, with its partitions together."""
    found: dict[str, Request] = {}
    for name, variable in variables.named_variables().items():
        whole = _PART.sub("", name)
        found.setdefault(whole, Request(whole, [], whole != name)).parts.append(variable)
    return found


def _in_scope(saved_scope: str, target: str, by_name: Mapping[str, Request]) -> Iterator[Request]:
    """Yields a request for each variable under a scope. The scope "/" stands for the root."""
    model_scope = target[: target.rfind("/") + 1].lstrip("/")
    if saved_scope == "/":
        saved_scope = ""
    for name in sorted(by_name):
        if name.startswith(model_scope):
            yield by_name[name]._replace(tensor=saved_scope + name[len(model_scope) :])
