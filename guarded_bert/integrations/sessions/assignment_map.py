"""Resolving every form of assignment map as TensorFlow does."""

from __future__ import annotations

import re
from typing import Any, Iterator, Mapping, NamedTuple

from ..compat import variables

_PART = re.compile(r"/part_\d+$")


class Request(NamedTuple):
    """One tensor for one variable."""

    tensor: str
    parts: list[Any]  # The variable, or its partitions.
    partitioned: bool

    @property
    def target(self) -> Any:
        return self.parts if self.partitioned else self.parts[0]


def resolve(assignment_map: Any) -> tuple[list[Request], list[str]]:
    """The requests, and the names on the model's side that are neither a variable nor a scope."""
    pairs = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    by_name = _variables_by_name()
    requests, unknown = [], []
    for tensor, target in sorted(pairs, key=lambda pair: pair[0]):
        if not isinstance(target, str):
            parts = variables.partitions(target)
            requests.append(Request(tensor, parts, parts[0] is not target))
        elif target in by_name:
            requests.append(by_name[target]._replace(tensor=tensor))
        elif tensor.endswith("/"):
            requests += _in_scope(tensor, target, by_name)
        else:
            unknown.append(target)
    return requests, unknown


def _variables_by_name() -> dict[str, Request]:
    found: dict[str, Request] = {}
    for name, variable in variables.named_variables().items():
        whole = _PART.sub("", name)
        found.setdefault(whole, Request(whole, [], whole != name)).parts.append(variable)
    return found


def _in_scope(theirs: str, ours: str, by_name: Mapping[str, Request]) -> Iterator[Request]:
    scope = ours[: ours.rfind("/") + 1].lstrip("/")
    for name in sorted(by_name):
        if name.startswith(scope):
            yield by_name[name]._replace(
                tensor=("" if theirs == "/" else theirs) + name[len(scope) :]
            )
