"""Wrong lengths, and whose fault they are: a flag's, a few stale files', or the writer's."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Mapping, Sequence

from ...families.layouts import CANDIDATES, LENGTH, SIZE_UNITS
from ...findings import Finding
from ...findings.text import clip, listing, plural
from ..expectation import Expectation, Wanted
from ..recognition import majority, row_length, sizes_for
from ..repair.suggestion import repair_command
from ..scan.sample import Row
from ..scan.summary import OTHER_LENGTH, Shape
from .features import Sighting, Summaries, extent, located, paths_of, sightings


def check_lengths(
    summaries: Summaries, reader: Expectation, rows: Sequence[Row], longest: int | None = None
) -> Iterator[Finding]:
    """One finding for each size. `longest` is the longest sequence that the model can take."""
    groups: dict[object, list[Wanted]] = {}
    for want in reader.wanted or ():
        if want.length is not None:
            groups.setdefault(_size_names(want) or want.name, []).append(want)
    stale_before: list[list[str]] = []
    for group in groups.values():
        wrong = sightings(summaries, group, _has_wrong_length)
        if not wrong:
            continue
        case = _Case(summaries, reader, rows, group, wrong, longest)
        if not case.names or case.is_torn():
            yield case.writer_fault()
        elif case.usual() != group[0].length:
            yield case.wrong_flag()
        elif paths_of(wrong) not in stale_before:  # One stale file is one cause, for all sizes.
            stale_before.append(paths_of(wrong))
            yield case.stale_files()


def _size_names(want: Wanted) -> tuple[str, ...]:
    return tuple(dim for dim in want.slot.dims if isinstance(dim, str))


def _has_wrong_length(want: Wanted, shape: Shape) -> bool:
    return shape[0] in want.slot.kinds and want.length not in (None, shape[1])


@dataclasses.dataclass
class _Case:
    """Features that share their sizes, and the places where they have another length."""

    summaries: Summaries
    reader: Expectation
    rows: Sequence[Row]
    group: list[Wanted]
    wrong: list[Sighting]
    longest: int | None

    @property
    def names(self) -> tuple[str, ...]:
        return _size_names(self.group[0])

    def lengths(self, path: str, want: Wanted) -> dict[int, int]:
        shapes = self.summaries[path].shapes_of(want.name).items()
        return {length: seen.records for (kind, length), seen in shapes if kind in want.slot.kinds}

    def usual(self) -> int:
        want = next(want for want in self.group if want.name == self.wrong[0].name)
        return majority((self.lengths(path, want) for path in self.summaries), want.length) or 0

    def is_torn(self) -> bool:
        """Whether no setting could fit: features of one size differ, or were never padded."""
        for path in paths_of(self.wrong):
            found = [set(self.lengths(path, want)) for want in self.group]
            found = [lengths for lengths in found if lengths]
            if any(lengths != found[0] or len(lengths) > 2 or 0 in lengths for lengths in found):
                return True
        return False

    def writer_fault(self) -> Finding:
        name, length = clip(self.wrong[0].name), self.wrong[0].shape[1]
        expected = self.group[0].length
        amount = "another number of values" if length == OTHER_LENGTH else plural(length, "value")
        source = f" ({self._settings(self.names)})" if self.names else ""
        help = f"fix the writer so that it pads or cuts {name} to {expected} values"
        if not self.names and self.usual() == length:
            help = f"give {name} {length} values in the reader's spec, or write it with {expected}"
        return self._finding(
            f"{name} has {amount}, but the reader expects {expected}{source}",
            self.wrong,
            [f"the length is wrong in {extent(self.wrong, self.summaries)}"],
            help,
        )

    def wrong_flag(self) -> Finding:
        usual, sizes = self.usual(), self.reader.sizes
        most = [sighting for sighting in self.wrong if sighting.shape[1] == usual]
        fitting, certain = self._sizes_that_fit(usual)
        changed = {name: size for name, size in fitting.items() if size != sizes[name]}
        features = list(dict.fromkeys(sighting.name for sighting in most))
        notes = [
            f"{listing(features)} {'has' if len(features) == 1 else 'have'} {usual} values in "
            + extent(most, self.summaries)
        ]
        rest = sightings(
            self.summaries, self.group, lambda w, s: s[0] in w.slot.kinds and s[1] != usual
        )
        if rest:
            notes.append(
                f"the rest are probably stale, and must go too: {listing(paths_of(rest), 3)}"
            )
        if LENGTH in changed and changed[LENGTH] > sizes[LENGTH]:
            notes.append(
                "the length is fixed when the data is written; it has nothing to do with GPU memory"
            )
        help = f"write the data again with {self.reader.writer_flags(changed or self.names)}"
        if changed and not rest and self._can_repad(most) and self.reader.layout:
            help += f", or re-pad it with `{repair_command(paths_of(most), self._repad_sizes())}`"
        if self.longest and changed.get(LENGTH, 0) > self.longest:
            notes.append(f"the model has only {self.longest} positions, so no flag fits this data")
        elif changed:
            guess = "" if certain and not rest else "probably "
            too_long = self.longest and LENGTH in changed and sizes[LENGTH] > self.longest
            help = guess + self.reader.advice(changed) + ("" if too_long else f", or {help}")
        message = f"records hold {self._amount(usual)}, but {self._settings(changed or self.names)}"
        return self._finding(message, most, notes, help)

    def stale_files(self) -> Finding:
        paths, length = paths_of(self.wrong), self.wrong[0].shape[1]
        every = sightings(self.summaries, self.reader.wanted or (), _has_wrong_length)
        every = [sighting for sighting in every if sighting.path in paths]
        sizes = {want.name: _size_names(want) for want in self.reader.wanted or ()}
        stale_sizes = dict.fromkeys(name for sighting in every for name in sizes[sighting.name])
        features = dict.fromkeys(sighting.name for sighting in every)
        whole = all(s.seen.records == self.summaries[s.path].examples for s in self.wrong)
        subject = "some records hold"
        if whole:
            subject = (
                "1 stale file holds" if len(paths) == 1 else f"{len(paths):,} stale files hold"
            )
        them = "it" if len(paths) == 1 else "them"
        help = f"write {them} again with {self.reader.writer_flags(stale_sizes)}"
        help = f"remove {them} from the input, or {help}" if whole else help
        if self._can_repad(every) and self.reader.layout:
            help += f", or re-pad {them} with `{repair_command(paths, self._repad_sizes())}`"
        inferred = all(name in self.reader.inferred for name in self.names)
        others = f"the rest hold {self._amount(self.usual())}"
        return self._finding(
            f"{subject} {self._amount(length)}, but "
            + (others if inferred else self._settings(self.names)),
            self.wrong,
            [
                f"the length of {listing(features, 6)} differs in "
                f"{extent(self.wrong, self.summaries)}",
                "" if inferred else f"{others}, so the setting is right",
            ],
            help,
        )

    def _finding(self, message: str, where: list[Sighting], notes: list[str], help: str) -> Finding:
        expected, found = self.group[0].length, where[0].shape[1]
        evidence = {"expected": expected, "found": found, "notes": tuple(notes), "help": help}
        return located("feature-length", message, where, **evidence)

    def _sizes_that_fit(self, length: int) -> tuple[dict[str, int], bool]:
        """The sizes that give `length` values, and whether they are more than a guess."""
        if len(self.names) == 1 or row_length(self.rows, length):
            return sizes_for(self.names, length, {}, self.rows), True
        for kept in self.names:
            given = {kept: self.reader.sizes[kept]}
            other = sizes_for(self.names, length, given, ())
            if other:
                return {**given, **other}, False
        return {}, False

    def _amount(self, length: int) -> str:
        fitting, certain = self._sizes_that_fit(length)
        if not certain:
            return plural(length, "value")
        return " of ".join(
            f"{fitting[name]} {SIZE_UNITS.get(name, 'values')}" for name in self.names
        )

    def _settings(self, names: Sequence[str] | Mapping[str, int]) -> str:
        return listing(f"{name} is {self.reader.sizes[name]}" for name in names)

    def _can_repad(self, where: Sequence[Sighting]) -> bool:
        """Only padding out is sure to work; a cut may lose tokens."""
        wanted = {want.name: want for want in self.reader.wanted or ()}
        every = sightings(self.summaries, list(wanted.values()), _has_wrong_length)
        paths = set(paths_of(where))
        return CANDIDATES not in self.names and all(
            _size_names(wanted[name]) and 0 < length < (wanted[name].length or 0)
            for path, name, (_, length), _ in every
            if path in paths
        )

    def _repad_sizes(self) -> dict[str, int]:
        names = self.reader.layout.size_names if self.reader.layout else ()
        return {name: self.reader.sizes[name] for name in names if name in self.reader.sizes}
