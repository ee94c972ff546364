"""From input patterns to files: what is missing, and what is listed twice."""

from __future__ import annotations

import collections
import os
import re
from typing import Mapping, Sequence

from ...findings import Finding, unchecked
from ...findings.text import listing, nearest, number_ranges, plural, quote
from ...storage import files

_SHARD = re.compile(r"(.*\D|)(\d{1,7})(-of-(\d{1,7})(?!\d).*)")


def as_patterns(given: object) -> list[str]:
    """A comma-separated string, a path, or a list of paths, as a list."""
    if isinstance(given, (str, bytes, os.PathLike)):
        text = os.fsdecode(given)
        whole = "," not in text or (not files.has_scheme(text) and files.exists(text))
        return [part for part in ([text] if whole else text.split(",")) if part]
    return [os.fsdecode(path) for path in given]  # type: ignore[attr-defined]


def expand(patterns: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The files in order, repeats included."""
    paths: list[str] = []
    dead: list[str] = []
    findings = []
    for pattern in patterns:
        try:
            matches = files.glob(pattern)
        except files.NeedsTensorFlow as error:
            findings.append(unchecked("an input pattern", files.reason(error), pattern))
        except OSError as error:
            message = f"cannot list the input files: {files.reason(error)}"
            help = "check the pattern, and that this machine may list its folder or bucket"
            findings.append(Finding("unreadable-file", message, path=pattern, help=help))
        else:
            paths += matches
            dead += [] if matches else [pattern]
    if dead or not patterns:
        findings.append(no_input_files(dead, len(paths)))
    return paths, findings


def no_input_files(dead: Sequence[str], matched: int = 0) -> Finding:
    if not dead:
        help = "check the input pattern: it matched nothing, so the job was given no file"
        return Finding("no-input-files", "the list of input files is empty", found=0, help=help)
    notes, help = _why_dead(dead[0])
    if len(dead) > 1:
        notes.append(f"nor does anything match {listing(map(quote, dead[1:]))}")
    if matched:
        notes.append(f"the job would go on with the {plural(matched, 'file')} that others match")
    message = f"no file matches {quote(dead[0])}"
    return Finding(
        "no-input-files", message, path=dead[0], count=len(dead), notes=tuple(notes), help=help
    )


def unexpanded(path: str) -> str | None:
    """What a shell would have done to the path, as a note."""
    if path != path.strip():
        return "the path has white space around it"
    if path.startswith("~"):
        return "the ~ was not expanded: a shell leaves it alone after = and inside quotes"
    variable = re.search(r"\$\{?\w+\}?", path)
    return f"the variable {variable.group()} was not expanded" if variable else None


def expanded(path: str) -> str:
    return os.path.expandvars(os.path.expanduser(path.strip()))


def _why_dead(pattern: str) -> tuple[list[str], str]:
    notes = [unexpanded(pattern) or ""]
    if notes[0]:
        better = expanded(pattern)
        if not files.has_scheme(better) and files.glob(better):
            return notes, f"write {quote(better)} in its place"
        return notes, "write the path out in full"
    folder, name = os.path.split(pattern)
    names = files.names_in(folder)
    if not names:
        return [*notes, *_about_folder(folder)], "correct the path"
    notes.append(f"{quote(folder or '.')} holds {listing(map(quote, names))}")
    if any(other.startswith(name) for other in names):
        guess: str | None = name + "*"
    else:
        guess = nearest(name, names[:5000], 0.6)
        if guess and name.startswith("*"):
            guess = "*" + os.path.splitext(guess)[1]
    if guess:
        return notes, f"you probably meant {quote(os.path.join(folder, guess))}"
    return notes, "correct the pattern"


def _about_folder(folder: str) -> list[str]:
    if files.has_wildcard(folder) or files.has_scheme(folder):
        return []
    if files.is_folder(folder or "."):
        return [f"{quote(folder or '.')} is empty"]
    parent, name = os.path.split(folder)
    guess = nearest(name, files.names_in(parent)[:5000])
    similar = f", but there is {quote(os.path.join(parent, guess))}" if guess else ""
    return [f"there is no folder {quote(files.absolute(folder))}{similar}"]


def duplicates(paths: Sequence[str], statuses: Mapping[str, files.Status]) -> list[Finding]:
    by_identity = collections.defaultdict(list)
    for path in paths:
        by_identity[statuses[path].identity if path in statuses else path].append(path)
    repeated = [group for group in by_identity.values() if len(group) > 1]
    if not repeated:
        return []
    aliases = sorted(set(repeated[0]) - {repeated[0][0]})
    finding = Finding(
        "duplicate-input",
        f"a file is listed {len(repeated[0])} times, so its records count that often",
        path=repeated[0][0],
        count=len(repeated),
        notes=(
            f"it is also listed as {listing(aliases)}" if aliases else "",
            f"also repeated: {listing(group[0] for group in repeated[1:])}" if repeated[1:] else "",
        ),
        help="list each file once, with patterns that do not overlap",
    )
    return [finding]


def missing_shards(paths: Sequence[str]) -> list[Finding]:
    """Shards that are on disk but left out are a chosen subset, not a gap."""
    series: dict[tuple[str, str, str], str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        match = _SHARD.fullmatch(name)
        if match:
            series.setdefault((folder, match.group(1), match.group(3)), path)
    present = collections.defaultdict(set)
    for folder in {folder for folder, _, _ in series}:
        for match in map(_SHARD.fullmatch, files.names_in(folder)):
            if match:  # One series may be spread over several folders.
                present[match.group(1), match.group(3)].add(int(match.group(2)))
    gaps = {}
    for (_, before, after), path in series.items():
        numbers, total = present[before, after], int(re.findall(r"\d+", after)[0])
        first = 1 if total in numbers and 0 not in numbers else 0
        absent = [number for number in range(first, first + total) if number not in numbers]
        if absent and numbers:
            gaps[before, after] = (path, total, absent)
    if not gaps:
        return []
    (path, total, absent), *others = gaps.values()
    finding = Finding(
        "missing-shard",
        f"{len(absent):,} of {total:,} numbered shards "
        f"{'is' if len(absent) == 1 else 'are'} missing: {listing(number_ranges(absent), 8)}",
        path=path,
        expected=total,
        found=total - len(absent),
        count=len(absent),
        notes=(f"also incomplete: {listing(other[0] for other in others)}" if others else "",),
        help="write or copy the missing shards",
    )
    return [finding]
