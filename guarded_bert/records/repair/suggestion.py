"""Where copies go, and the command for a help to name. It must work when pasted."""

from __future__ import annotations

import collections
import itertools
import os
import re
from typing import Mapping, Sequence

from ...families.flags import INPUT, OUTPUT
from ...findings.advice import Change
from ...findings.text import flag, quote
from ...storage import files
from ...storage.patterns import escaped, is_pattern, matcher
from ..expectation import Expectation

_MOST_NAMES = 4  # Files that are named one by one, for a flag that may expand no pattern.
_LONGEST_INPUT = 2000


def unused_path(path: str) -> str:
    candidates = itertools.chain([path], (f"{path}-{number}" for number in range(2, 100)))
    return next((candidate for candidate in candidates if not files.exists(candidate)), path)


def targets_in(folder: str, paths: Sequence[str]) -> dict[str, str]:
    """Each file keeps its name, and its folders too if names repeat."""
    distinct = list({files.absolute(path): path for path in reversed(paths)}.values())[::-1]
    names = list(map(os.path.basename, distinct))
    if len(set(names)) < len(names):
        shared = _shared_folder(list(map(files.absolute, distinct)))
        names = [files.absolute(p)[len(shared) :].replace("://", "/").lstrip("/") for p in distinct]
    return {path: os.path.join(folder, name) for path, name in zip(distinct, names)}


def pattern_for(folder: str, targets: Sequence[str]) -> str:
    """Returns the pattern for copies that are yet to be written, into a new folder."""
    if len(targets) == 1:
        return targets[0]
    depths = {target[len(folder) :].strip("/").count("/") for target in targets}
    folders = {os.path.dirname(target) for target in targets}
    if len(depths) > 1:
        return ",".join(os.path.join(_as_part(each), "*") for each in sorted(folders))
    return os.path.join(_as_part(folder), *"*" * (max(depths, default=0) + 1))


def exact_pattern(paths: Sequence[str]) -> str | None:
    """Returns patterns that match these files and no others, or None if that takes too many.

    It lists their folders, to see what else a wildcard would match.
    """
    pattern = _as_patterns(paths)
    return pattern if 0 < len(pattern) <= _LONGEST_INPUT else None


def as_list(paths: Sequence[str]) -> str | None:
    """Returns the files' names as one flag takes them, or None if that would be too long."""
    names = ",".join(map(_as_part, dict.fromkeys(paths)))
    return names if 0 < len(names) <= _LONGEST_INPUT else None


def repair_advice(reader: Expectation, sizes: Mapping[str, int] | None = None) -> str:
    """A repair of the whole input, intact files included, and how to read the result."""
    paths = reader.source.paths
    values = [value for value in (reader.flags.values or {}).values() if isinstance(value, str)]
    held = next((value for value in values if _covers(value, paths)), None)
    given = held or _as_one_word(reader.source.patterns, paths)
    source = given if is_pattern(given) else min(given, _as_patterns(paths), key=len)
    if not paths or len(source) > _LONGEST_INPUT:
        return "guarded-bert repair, run on the whole input"
    folder = _unlisted_folder(paths, [given, source, *values])
    flags = {INPUT.flag: source, OUTPUT.flag: folder, **(sizes or {})}
    command = " ".join(["guarded-bert repair", *itertools.starmap(flag, flags.items())])
    targets = list(targets_in(folder, paths).values())
    listed = held and not is_pattern(held) and len(targets) <= _MOST_NAMES
    pattern = ",".join(targets) if listed else pattern_for(folder, targets)
    setting, home = reader.source.setting, os.path.dirname(paths[0])
    if reader.flags.holding(setting, given):
        return f"`{command}`, and {reader.flags.advise(Change(setting, given, pattern))}"
    if reader.flags.holding(setting, home) and _fill(paths, home):
        return f"`{command}`, and {reader.flags.advise(Change(setting, home, folder))}"
    return f"`{command}`, and make the job read {quote(pattern)}"


def _covers(value: str, paths: Sequence[str]) -> bool:
    """Whether a flag's value names all these files. No storage is asked about it."""
    parts = [files.absolute(part) for part in (value, *value.split(",")) if part]
    names = set(parts)
    tests = [(part.count("/"), matcher(part)) for part in parts if is_pattern(part)]
    return bool(paths) and all(
        path in names or any(path.count("/") == depth and test(path) for depth, test in tests)
        for path in map(files.absolute, paths)
    )


def _fill(paths: Sequence[str], folder: str) -> bool:
    return {os.path.join(folder, name) for name in files.names_in(folder)} == set(paths)


def _as_part(path: str) -> str:
    """A pattern for the path that can stand in a list, which commas separate."""
    return escaped(path).replace(",", "?")


def _as_one_word(patterns: Sequence[str], paths: Sequence[str]) -> str:
    if len(patterns) == 1 and not (files.has_scheme(patterns[0]) and "," in patterns[0]):
        return patterns[0]
    if 0 < len(patterns) <= _MOST_NAMES:
        return ",".join(_as_part(p) if p in paths else p.replace(",", "?") for p in patterns)
    return _as_patterns(paths)


def _as_patterns(paths: Sequence[str]) -> str:
    """One pattern for each folder, where there is one that matches just these files."""
    by_folder = collections.defaultdict(list)
    for path in dict.fromkeys(paths):
        by_folder[os.path.dirname(path)].append(path)
    parts: list[str] = []
    for group in by_folder.values():
        start = os.path.commonprefix(group)
        end = os.path.commonprefix([path[len(start) :][::-1] for path in group])[::-1]
        wide = f"{_as_part(start)}*{_as_part(end)}"
        fits = len(group) > 1 and set(files.glob(wide)) == set(group)
        parts += [wide] if fits else map(_as_part, group)
    return ",".join(parts)


def _shared_folder(paths: Sequence[str]) -> str:
    return os.path.dirname(os.path.commonprefix(list(paths)))


def _unlisted_folder(paths: Sequence[str], flag_values: Sequence[str]) -> str:
    """A new folder where no listing of the job finds it: outside every folder that it names.

    That is the working folder, unless a flag names that or a pattern reaches into it.
    """
    local = [files.on_this_machine(path) for path in paths]
    if local[0] is None:
        scheme, _, rest = paths[0].partition("://")
        bucket, *folders = rest.split("/")[:-1] or [rest]
        return unused_path(f"{scheme}://{bucket}/{_name_from(folders[0] if folders else '')}")
    home, here = _shared_folder([os.path.abspath(p) for p in local if p]), os.getcwd()
    top = os.path.relpath(home, here).split(os.sep)[0]
    top = os.path.basename(home) if top == os.pardir else "" if top == os.curdir else top
    folder = unused_path(_name_from(top))
    made = [folder, *itertools.islice(targets_in(folder, paths).values(), 1)]
    listings = [*flag_values, *(os.path.join(value, "*") for value in flag_values if value)]
    if any(_covers(listing, [path]) for listing in listings for path in made):
        return unused_path(os.path.join(os.pardir, _name_from(os.path.basename(here))))
    return folder


def _name_from(folder: str) -> str:
    """With nothing in it that a list or a pattern would take apart."""
    return re.sub(r"[,*?[\]\\]", "_", f"{folder}-repaired".lstrip("-"))
