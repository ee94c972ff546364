"""The repeated blocks of a model, told from its variables' numbering and shapes."""

from __future__ import annotations

import collections
import re
from typing import Iterable, Mapping, Optional, Sequence

Shapes = Mapping[str, Optional[Sequence[Optional[int]]]]

_NUMBER = re.compile(r"\d+")
# TensorFlow numbers the layers that were given no name, so their numbers say nothing.
_UNNAMED = re.compile(r"(.*/)?(dense|conv\dd|fully_connected|embedding|Variable|\w*_cell)_\d+/?")
# What Keras 2 and Keras 3 call the layers of a functional model in its checkpoint.
_BY_POSITION = re.compile(r"(.*/)?(layer-|layer_with_weights-|_operations/|_layers/)\d+/?")


def template(name: str) -> str:
    """What a variable's name has in common with the same variable's in other blocks."""
    return _NUMBER.sub("#", name)


def first_block(name: str) -> str | None:
    """The outermost numbered scope around a variable."""
    match = re.match(r"\D*\d[^/]*/", name)
    return match.group() if match else None


def is_unnamed(block: str, members: Shapes) -> bool:
    """Whether it is one layer that the framework numbered."""
    is_lone = _BY_POSITION.fullmatch(block) and len(_matrices(members)) < 2
    return bool(is_lone or _UNNAMED.fullmatch(block))


def depth(block: str, names: Iterable[str]) -> int:
    """How many blocks of this one's kind hold one of the names."""
    parts, kind = block.rstrip("/").count("/") + 1, template(block.rstrip("/"))
    scopes = {"/".join(name.split("/")[:parts]) for name in names}
    return sum(template(scope) == kind for scope in scopes)


def repeated_blocks(some: Shapes, others: Shapes) -> dict[str, list[str]]:
    """Those of `some` that `others` has in another block, by the block that differs."""
    alike = collections.defaultdict(list)
    for name, shape in others.items():
        alike[template(name), shape and tuple(shape)].append(name)
    blocks = collections.defaultdict(list)
    for name, shape in some.items():
        found = [_parting(name, other) for other in alike[template(name), shape and tuple(shape)]]
        if found:
            blocks[max(found, key=len)].append(name)
    return dict(blocks)


def _parting(name: str, other: str) -> str:
    """The name up to the first part that is not the other's."""
    parts = name.split("/")
    depth = next(
        (i for i, pair in enumerate(zip(parts, other.split("/"))) if len(set(pair)) > 1), 0
    )
    return "/".join(parts[: depth + 1]) + "/" * (depth + 1 < len(parts))


def inside(block: str, shapes: Shapes) -> Shapes:
    """A block is a scope with its slash, or else the variables that share one's number."""
    if block.endswith("/"):
        return {name: shape for name, shape in shapes.items() if name.startswith(block)}
    numbers = _NUMBER.findall(block)
    return {name: shape for name, shape in shapes.items() if _NUMBER.findall(name) == numbers}


def _matrices(shapes: Shapes) -> list[tuple[int, int]]:
    return [(s[-2] or 0, s[-1] or 0) for s in shapes.values() if s and len(s) > 1]


def can_be_stacked(shapes: Shapes) -> bool:
    """Whether it gives back the width that it takes, as a layer does and a head does not."""
    matrices = _matrices(shapes)
    return any((columns, rows) in matrices for rows, columns in matrices)


def ends_in_a_head(shapes: Shapes) -> bool:
    """Whether it has a matrix with a narrow output that nothing in it takes."""
    matrices = [(s[0] or 0, s[1] or 0) for s in shapes.values() if s and len(s) == 2]
    taken = {rows for rows, _ in matrices}
    return any(columns < rows and columns not in taken for rows, columns in matrices)


def like_loaded_layers(
    lacking: Shapes, loaded: Shapes, model: Shapes
) -> tuple[list[str], list[str]]:
    """The variables of layers that are like loaded ones, and of what may be such layers."""
    certain: list[str] = []
    likely: list[str] = []
    repeated = repeated_blocks(lacking, loaded)
    # A flat model has no scope around a layer, so its parts make one only together.
    loose = {name: lacking[name] for names in repeated.values() for name in names}
    for block, names in repeated.items():
        members = inside(block, model)
        whole = members if can_be_stacked(members) else loose
        if can_be_stacked(whole):
            is_unsure = is_unnamed(block, members) or ends_in_a_head(whole)
            (likely if is_unsure else certain).extend(names)
    return certain, likely


def stacked(shapes: Shapes) -> list[str]:
    """The variables in numbered blocks that can be stacked."""
    blocks: dict[str | None, dict[str, Sequence[int | None] | None]] = {}
    for name, shape in shapes.items():
        blocks.setdefault(first_block(name), {})[name] = shape
    return [
        name
        for block, members in blocks.items()
        if block and not is_unnamed(block, members) and can_be_stacked(members)
        for name in members
    ]


def scope_changes(pairs: Iterable[tuple[str, str]]) -> collections.Counter[tuple[str, str]]:
    """For pairs of names, the leading scopes whose exchange makes them equal."""
    changes: collections.Counter[tuple[str, str]] = collections.Counter()
    for one, other in pairs:
        ones, others = one.split("/"), other.split("/")
        if ones[-1] == others[-1]:
            while ones and others and ones[-1] == others[-1]:
                del ones[-1], others[-1]
            changes["".join(f"{part}/" for part in ones), "".join(f"{p}/" for p in others)] += 1
    return changes
