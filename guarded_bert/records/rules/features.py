"""Features that are missing or of the wrong type, and records that disagree with each other."""

from __future__ import annotations

from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from ...families.layouts import layout_with
from ...findings import WARNING, Finding
from ...findings.text import clip, listing, plural
from ..expectation import Expectation, Wanted
from ..format.example import ABSENT, BYTES, GARBLED
from ..recognition import is_ragged, usual_shapes
from ..scan.summary import TOO_MANY_FEATURES, Seen, Shape, Summary

Summaries = Mapping[str, Summary]  # By path.


class ShapeOccurrence(NamedTuple):
    path: str
    name: str
    shape: Shape
    seen: Seen


def find_shapes(
    summaries: Summaries, wanted: Sequence[Wanted], is_wrong: Callable[[Wanted, Shape], bool]
) -> list[ShapeOccurrence]:
    """The wrong shapes, file by file, the earliest in each file first."""
    found = [
        ShapeOccurrence(path, want.name, shape, seen)
        for want in wanted
        for path, summary in summaries.items()
        for shape, seen in summary.shapes_of(want.name).items()
        if is_wrong(want, shape)
    ]
    order = {path: index for index, path in enumerate(summaries)} if found else {}
    return sorted(found, key=lambda occurrence: (order[occurrence.path], occurrence.seen.offset))


def paths_of(found: Sequence[ShapeOccurrence]) -> list[str]:
    return list(dict.fromkeys(occurrence.path for occurrence in found))


def _records_in(found: Sequence[ShapeOccurrence]) -> dict[str, int]:
    """For each file, how many records the occurrences touch at the least."""
    by_feature: dict[tuple[str, str], int] = {}
    for path, name, _, seen in found:
        by_feature[path, name] = by_feature.get((path, name), 0) + seen.records
    by_file: dict[str, int] = {}
    for (path, _), count in by_feature.items():
        by_file[path] = max(by_file.get(path, 0), count)
    return by_file


def is_throughout(found: Sequence[ShapeOccurrence], summaries: Summaries) -> bool:
    return sum(_records_in(found).values()) == sum(s.examples for s in summaries.values())


def extent(found: Sequence[ShapeOccurrence], summaries: Summaries) -> str:
    """How much of the data the occurrences touch: `all 4 files (759 records)`."""
    by_file = _records_in(found)
    records, total = sum(by_file.values()), sum(s.examples for s in summaries.values())
    if records == total:
        which = f"all {len(by_file):,} files" if len(by_file) > 1 else "the whole file"
        return f"{which} ({plural(records, 'record')})"
    which = f"{len(by_file):,} of {len(summaries):,} files" if len(summaries) > 1 else "the file"
    names = f": {listing(by_file, 3)}" if 1 < len(by_file) < len(summaries) else ""
    return f"{which} ({records:,} of {total:,} records){names}"


def located(rule: str, message: str, where: Sequence[ShapeOccurrence], **fields: Any) -> Finding:
    """A finding at the first of the occurrences."""
    path, name, _, seen = where[0]
    fields.update(path=path, record=seen.record, offset=seen.offset, name=name)
    return Finding(rule, message, count=len(paths_of(where)), **fields)


def check_presence(summaries: Summaries, reader: Expectation) -> tuple[list[Finding], set[str]]:
    """The finding, and the files that are wholly of another task."""
    listed = {path: s for path, s in summaries.items() if TOO_MANY_FEATURES not in s.oddities}
    wanted = reader.wanted or ()
    found = find_shapes(listed, wanted, lambda want, shape: want.required and shape[0] == ABSENT)
    if not found:
        return [], set()
    path = found[0].path
    missing = list(
        dict.fromkeys(occurrence.name for occurrence in found if occurrence.path == path)
    )
    held = sorted(usual_shapes([summaries[path]]))
    everywhere = found[0].seen.records == summaries[path].examples
    actual = layout_with(held)
    notes = [f"that is so in {extent(found, summaries)}"]
    if everywhere:
        notes.append(f"the records hold {listing(held, 10) or 'no features'}")
    if everywhere and actual and actual != reader.layout:
        notes[-1] += f", which is the {actual.name} layout"
    if not everywhere:
        help = "fix the writer so that every record has the feature, and write the data again"
    elif len(paths_of(found)) < len(summaries):
        help = "leave the files of the other task out of the input"
    else:
        layout = f"the {reader.layout.name} layout" if reader.layout else "these features"
        help = f"pass files with {layout}, or run the script that these records were made for"
    finding = located(
        "missing-feature",
        f"records lack {listing(missing, 6)}",
        found,
        expected=[want.name for want in wanted if want.required],
        found=[clip(name) for name in held[:32]] if everywhere else None,
        notes=tuple(notes),
        help=help,
        throughout=is_throughout(found, summaries),
    )
    foreign = {s.path for s in found if s.seen.records == summaries[s.path].examples}
    return [finding], foreign


def check_types(summaries: Summaries, reader: Expectation) -> Iterator[Finding]:
    wanted = {want.name: want for want in reader.wanted or ()}
    found = find_shapes(
        summaries,
        list(wanted.values()),
        lambda want, shape: shape[0] not in (ABSENT, *want.slot.kinds),
    )
    garbled = [occurrence for occurrence in found if occurrence.shape[0] == GARBLED]
    if garbled:
        yield located(
            "not-an-example",
            f"the bytes of {clip(garbled[0].name)} are not a valid list",
            garbled,
            notes=(f"that is so in {extent(garbled, summaries)}",),
            help="write each record as `example.SerializeToString()`",
        )
    found = [occurrence for occurrence in found if occurrence.shape[0] != GARBLED]
    if not found:
        return
    name, kind = found[0].name, found[0].shape[0]
    expected = wanted[name].slot.kinds[0]
    others = dict.fromkeys(
        f"{s.name} is {s.shape[0]}, not {wanted[s.name].slot.kinds[0]}"
        for s in found
        if s.name != name
    )
    yield located(
        "feature-type",
        f"{clip(name)} is stored as {kind}, but the reader expects {expected}",
        found,
        expected=expected,
        found=kind,
        notes=(
            f"that is so in {extent(found, summaries)}",
            f"also, {listing(others)}" if others else "",
        ),
        help=f"write the data again with {clip(name)} in a {expected}_list",
        throughout=is_throughout(found, summaries),
    )


def check_agreement(summaries: Summaries) -> Iterator[Finding]:
    """With no reader to go by, all that can be said is that some records are unlike the rest."""
    everything = list(summaries.values())
    usual = usual_shapes(everything)
    ragged = {name for name in usual if is_ragged(everything, name)}
    found = [
        ShapeOccurrence(path, name, shape, seen)
        for path, summary in summaries.items()
        for name, (kind, length) in usual.items()
        for shape, seen in summary.shapes_of(name).items()
        if shape[0] != kind or (shape[1] != length and name not in ragged and kind != BYTES)
    ]
    if not found:
        return
    name, (kind, length) = found[0].name, found[0].shape
    expected: object
    actual: object
    if kind == ABSENT:
        rule, expected, actual = "missing-feature", None, None
        difference = f"some lack {clip(name)}"
    elif kind != usual[name][0]:
        rule, expected, actual = "feature-type", usual[name][0], kind
        difference = f"{clip(name)} is {expected} in most and {kind} in some"
    else:
        rule, expected, actual = "feature-length", usual[name][1], length
        difference = f"{clip(name)} has {expected} values in most and {length} in some"
    yield located(
        rule,
        f"the records disagree with each other: {difference}",
        found,
        severity=WARNING,
        expected=expected,
        found=actual,
        notes=(
            f"records differ from the rest in {extent(found, summaries)}",
            "the layout is not a known one, so its reader may allow this",
        ),
        help="if the reader expects one shape, remove the odd files or write them again",
    )
