"""A script that failed on a name from TensorFlow 1: whether --tf1 would get it through."""

from __future__ import annotations

import ast
import contextlib
import importlib.machinery
import re
import sys
import traceback
from typing import Iterator, Sequence

from ...runtime.events import MissingName
from ...runtime.frameworks import is_framework
from ..compat import is_tensorflow_1, tf1

_MISSING = re.compile(
    r"module '(?P<in>tensorflow[\w.]*)' has no attribute '(?P<name>\w+)'"
    r"|No module named '(?P<module>tensorflow\.[\w.]+)'"
    r"|cannot import name '(?P<member>\w+)' from '(?P<of>tensorflow[\w.]*)'"
)
_PACKAGE = re.compile(r"tensorflow(\._api\.v2)?(\.compat\.v1)*\.")


def missing_name(
    error: BaseException, target: str, words: Sequence[str], tf1_on: bool
) -> MissingName | None:
    """Returns the name from TensorFlow 1 that an error is about, or None for any other error.

    `target` is the script or module, `words` follow `guarded-bert run`, and `tf1_on` is its --tf1.
    """
    match = _MISSING.match(str(error)) if isinstance(error, (AttributeError, ImportError)) else None
    if not match or "tensorflow" not in sys.modules or is_tensorflow_1():
        return None
    parts = filter(None, match.group("in", "name", "module", "of", "member"))
    name = _PACKAGE.sub("", ".".join(parts))
    if not name.startswith(("contrib", "estimator")) and (tf1_on or not tf1.provides(name)):
        return None  # No TensorFlow 1 had it either, as with a typo.
    failed_in = traceback.extract_tb(error.__traceback__)[-1].filename
    used = {name, *_names_used([target, *_own_files(target), failed_in])}
    return MissingName(
        name,
        sys.modules["tensorflow"].__version__,
        unsupplied=sorted(other for other in used if tf1.place_of(other) is None),
        needs_2_15=not all(map(tf1.provides, filter(_went_after_2_15, used))),
        words=words,
        tf1_on=tf1_on,
    )


def _went_after_2_15(name: str) -> bool:
    return (tf1.place_of(name) or "").startswith(("estimator", "layers"))


def _names_used(paths: list[str]) -> Iterator[str]:
    """Yields TensorFlow's dotted names in these files, and in the script's modules below them."""
    for path in paths:  # The list grows on the way.
        with contextlib.suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
            nodes = list(ast.walk(ast.parse(file.read())))
            imported = [pair for node in nodes for pair in _imports(node)]
            aliases = dict(imported)
            names = [name for _, name in imported]
            paths += {path for name in names for path in _own_files(name)} - set(paths)
            for name in [*names, *(_dotted(node, aliases) for node in nodes)]:
                if _PACKAGE.match(name):
                    yield ".".join(_PACKAGE.sub("", name).split(".")[:3])


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yields each name that a statement binds, and the dotted name that it stands for."""
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        start = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
        yield from ((alias.asname or alias.name, start + alias.name) for alias in node.names)


def _dotted(node: ast.AST, aliases: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value, aliases)}.{node.attr}"
    return aliases.get(node.id, "") if isinstance(node, ast.Name) else ""


def _own_files(name: str) -> Iterator[str]:
    """Yields the script's own files that importing a name would run, without running them."""
    folders = [
        folder for folder in sys.path if not folder.startswith((sys.prefix, sys.base_prefix))
    ]
    for part in name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None or is_framework(name):
            return
        if spec.origin:
            yield spec.origin
        folders = list(spec.submodule_search_locations or ())
