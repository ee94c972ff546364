"""From input patterns to files: what is missing, and what is listed twice."""

from __future__ import annotations

import collections
import os
import re
from typing import Iterator, Mapping, Sequence

from ...findings import Finding
from ...findings.failure import failed_to_check
from ...findings.text import listing, nearest, number_ranges, plural, quote
from ...storage import files, sniff
from ...storage.parallel import ordered_map, threads_to_ask
from ...storage.path_typos import misspelling_of, typo_in
from ...storage.patterns import escaped, is_pattern

_SHARD = re.compile(r"(.*\D|)(\d{1,7})-of-(\d{1,7})(?!\d).*")
_MOST_SNIFFED = 20


class Glob(str):
    """A pattern that the job hands to TensorFlow's glob, even if a file has just that name."""


def as_patterns(given: object, *, globbed: bool = False) -> list[str]:
    """A comma-separated string, a path, or a list of paths, as a list."""
    if not isinstance(given, (str, bytes, os.PathLike)):
        return [os.fsdecode(path) for path in given]  # type: ignore[attr-defined]
    text = os.fsdecode(given)
    local = "," in text and not files.has_scheme(text)
    parts = [text] if local and (files.exists(text) or files.glob(text)) else text.split(",")
    return [Glob(part) if globbed else part for part in parts if part]


def expand(
    patterns: Sequence[str], *, assume_present: bool = False
) -> tuple[list[str], list[Finding]]:
    """The files in order, repeats included. `assume_present` spares a call for each remote name."""
    skipped: list[OSError] = []

    def matches_of(pattern: str) -> list[str] | OSError:
        if not is_pattern(pattern) and assume_present and files.has_scheme(pattern):
            return [pattern]
        try:
            if _may_be_a_name(pattern) and files.exists(pattern):
                return [pattern]
            errors: list[OSError] = []
            matches = files.glob(pattern, errors.append)
        except OSError as error:
            return error
        skipped.extend(errors if matches else ())
        return errors[0] if errors and not matches else matches

    paths: list[str] = []
    dead: list[str] = []
    failed: list[tuple[str, OSError]] = []
    for pattern, found in zip(
        patterns, ordered_map(matches_of, patterns, threads_to_ask(patterns))
    ):
        if isinstance(found, OSError):
            failed.append((pattern, found))
        else:
            paths += map(str, found)
            dead += [] if found else [pattern]
    findings = [_unlisted(*failed[0])] if failed else []
    if skipped:
        folders = sorted({str(error.filename) for error in skipped})
        what = f"{plural(len(folders), 'folder')} under the input pattern"
        help = "make it readable, or narrow the pattern so that it leaves the folder out"
        finding = failed_to_check(what, files.reason(skipped[0]), folders[0], help)
        findings.append(finding.noting("a job gets none of the records in such a folder"))
    if dead or not patterns:
        findings.append(no_input_files(dead, len(paths)))
    return paths, findings


def _may_be_a_name(pattern: str) -> bool:
    surely_not = isinstance(pattern, Glob) or (files.has_scheme(pattern) and "*" in pattern)
    return is_pattern(pattern) and not surely_not


def _unlisted(pattern: str, error: OSError) -> Finding:
    if not files.is_lasting(error):
        return failed_to_check("an input pattern", files.reason(error), pattern)
    message = f"cannot list the input files: {files.reason(error)}"
    help = "check the pattern, and that this machine may list its folder or bucket"
    return Finding("unreadable-file", message, path=pattern, help=help)


def no_input_files(dead: Sequence[str], matched: int = 0) -> Finding:
    if not dead:
        help = "check the input pattern: it matched nothing, so the job was given no file"
        return Finding("no-input-files", "the list of input files is empty", found=0, help=help)
    notes, help = _why_dead(dead[0])
    if len(dead) > 1:
        notes.append(f"these match nothing either: {listing(map(quote, dead[1:]))}")
    if matched:
        notes.append(f"the job would go on with the {plural(matched, 'file')} that others match")
    message = f"no file matches {quote(dead[0])}"
    return Finding(
        "no-input-files", message, path=dead[0], count=len(dead), notes=tuple(notes), help=help
    )


def _why_dead(pattern: str) -> tuple[list[str], str]:
    literal = re.sub(r"\[|\\", lambda found: "[[]" if found[0] == "[" else "\\\\", pattern)
    if literal != pattern and files.glob(literal):
        note = "TensorFlow reads the path as a pattern, in which [ ] and \\ are special"
        return [note], f"write {quote(literal)} in its place"
    typo = typo_in(pattern, files.glob)
    if typo.note:
        return [typo.note], typo.help or "correct the path"
    folder, name = os.path.split(pattern)
    names = files.names_in(folder)
    if not names:
        return _about_folder(folder), "correct the path"
    notes = [f"{quote(folder or '.')} holds {listing(map(quote, names))}"]
    for guess in _guesses(name, names):
        meant = os.path.join(folder, guess)
        matches = files.glob(meant)
        if matches and all(map(_may_hold_records, matches[:_MOST_SNIFFED])):
            return notes, f"you probably meant {quote(meant)}"
    if is_pattern(name):
        return notes, "correct the pattern, or write the records first"
    return notes, "correct the path, or write the records first"


def _guesses(name: str, names: Sequence[str]) -> Iterator[str]:
    """Yields what may have been meant by a name that matches none of a folder's names."""
    longer = [other for other in names if other.startswith(name)]
    if longer:
        yield name + "*"
        yield from (f"{name}*{suffix}" for suffix in _suffixes(longer))
    stem, suffix = os.path.splitext(name)
    if is_pattern(stem):
        yield from (stem + other for other in _suffixes(names) if nearest(suffix, [other], 0.6))
    guess = misspelling_of(name, names)
    if guess:
        yield escaped(guess)


def _suffixes(names: Sequence[str]) -> list[str]:
    """Returns the few suffixes that most of the names have."""
    counts = collections.Counter(os.path.splitext(name)[1] for name in names)
    return [suffix for suffix, _ in counts.most_common(4) if suffix]


def _may_hold_records(path: str) -> bool:
    try:
        if files.is_folder(path) or files.is_stream(path):
            return False
        return sniff.identify(files.read_range(path, 0, 4096)) in (None, sniff.GZIP)
    except OSError:
        return False


def _about_folder(folder: str) -> list[str]:
    if is_pattern(folder) or files.has_scheme(folder):
        return []
    if files.is_folder(folder or "."):
        return [f"{quote(folder or '.')} is empty"]
    return [f"there is no folder {quote(files.absolute(folder))}"]


def duplicates(paths: Sequence[str], identities: Mapping[str, object]) -> list[Finding]:
    by_identity = collections.defaultdict(list)
    for path in paths:
        by_identity[identities.get(path, path)].append(path)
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


def _series(paths: Sequence[str]) -> dict[tuple[str, int], dict[int, str]]:
    """Shards by their number. Names may differ in more, such as a hash, unless numbers repeat."""
    by_total = collections.defaultdict(list)
    for path in paths:
        match = "-of-" in path and _SHARD.fullmatch(os.path.basename(path))
        if match:
            by_total[int(match[3])].append((match[1], int(match[2]), path))
    series: dict[tuple[str, int], dict[int, str]] = {}
    for total, shards in by_total.items():
        repeats = len({number for _, number, _ in shards}) < len({s[:2] for s in shards})
        for start, number, path in shards:
            series.setdefault((start if repeats else "", total), {}).setdefault(number, path)
    return series


def _absent(numbers: Mapping[int, str], total: int) -> list[int]:
    first = 1 if total in numbers and 0 not in numbers else 0
    return [number for number in range(first, first + total) if number not in numbers]


def missing_shards(paths: Sequence[str]) -> list[Finding]:
    """Shards that are on disk but left out are a chosen subset, not a gap."""
    partial = [shards for (_, total), shards in _series(paths).items() if len(shards) < total]
    given = {path for shards in partial for path in shards.values()}
    # One series may be spread over several folders.
    folders = sorted({os.path.dirname(path) for path in given})
    on_disk = [os.path.join(folder, name) for folder in folders for name in files.names_in(folder)]
    gaps = [
        (path, total, _absent(shards, total))
        for (_, total), shards in _series([*sorted(given), *on_disk]).items()
        for path in [path for path in shards.values() if path in given][:1]
    ]
    gaps = [gap for gap in gaps if gap[2] and on_disk]
    if not gaps:
        return []
    (path, total, absent), *others = gaps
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
