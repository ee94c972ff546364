"""Copies of record files with every intact record, at new lengths if asked."""

from __future__ import annotations

import collections
import dataclasses
import os
from typing import Iterator, Mapping, Sequence

from ...families.layouts import CANDIDATES, LENGTH, SIZE_UNITS, Layout, layout_with
from ...findings import Finding, Report
from ...findings.text import flag, listing, plural
from ...storage import files
from ...storage.compression import NONE, compressed
from ...storage.limits import BeyondLimit
from ...storage.wire import Malformed
from ..expectation import Expectation
from ..format import example, tfrecord
from ..recognition import sizes_for
from ..rules import input_paths, integrity
from ..scan.file_set import FileSet
from ..scan.record_file import RecordFile
from ..scan.sample import Row
from ..scan.summary import NOT_AN_EXAMPLE
from .repad import DoesNotFit, repad
from .salvage import Gap, salvage
from .suggestion import unused_path

_LISTED_GAPS = 8


@dataclasses.dataclass
class Repaired:
    """The account of one file."""

    source: str
    target: str
    kept: int = 0
    strays: int = 0  # Intact frames that were dropped because they hold no Example.
    gaps: list[Gap] = dataclasses.field(default_factory=list)  # The first few.
    gap_count: int = 0
    lost_bytes: int = 0


class Repair:
    """`refusals` reads everything and writes nothing; `run` then writes."""

    def __init__(self, patterns: Sequence[str], output_dir: str, sizes: Mapping[str, int]) -> None:
        self._output_dir, self._sizes = output_dir, dict(sizes)
        paths, self._findings = input_paths.expand(patterns)
        self._file_set = FileSet(paths)
        self._holds_examples: set[str] = set()
        self._padding: dict[str, tuple[Layout, dict[str, int]]] = {}

    def refusals(self) -> Report:
        findings = self._findings or list(self._name_clashes())
        if not findings:
            self._file_set.read(self._file_set.unfinished())
            unusable = [f for f in self._file_set.files.values() if f.foreign or f.unreadable]
            findings = list(integrity.check_integrity(unusable, Expectation(parses=False)))
        return Report(tuple(findings or self._rehearse()))

    def run(self) -> Iterator[Repaired]:
        files.make_folder(self._output_dir)
        for file in self._file_set.files.values():
            account = Repaired(file.path, self._target(file.path))
            frames = map(tfrecord.frame, self._kept(file, account))
            with files.write_atomically(account.target) as out:
                for chunk in compressed(frames, file.compression or NONE):
                    out.write(chunk)
            yield account

    def _target(self, path: str) -> str:
        return os.path.join(self._output_dir, os.path.basename(path))

    def _name_clashes(self) -> Iterator[Finding]:
        targets = collections.Counter(map(self._target, self._file_set.files))
        taken = [target for target in targets if files.exists(target)]
        if taken:
            help = f"pass {flag('output_dir', unused_path(self._output_dir.rstrip('/')))}"
            message = f"this would overwrite {plural(len(taken), 'file')}"
            yield Finding("repair-refused", message, path=taken[0], count=len(taken), help=help)
        shared = [target for target, count in targets.items() if count > 1]
        if shared:
            message = "input files from different folders would get the same name"
            yield Finding(
                "repair-refused", message, path=shared[0], help="repair one folder at a time"
            )

    def _rehearse(self) -> Iterator[Finding]:
        """Learns what each file holds, and counts the records that re-padding would harm."""
        misfits: dict[tuple[str, bool], list[int]] = {}  # The count, and the size that would do.
        first: dict[tuple[str, bool], str] = {}
        for file in self._file_set.files.values():
            if not (file.damage or self._sizes or NOT_AN_EXAMPLE in file.summary.oddities):
                continue
            try:
                for misfit in self._misfits(file):
                    key = (misfit.size, misfit.needed is None)
                    count, needed = misfits.get(key, [0, 0])
                    misfits[key] = [count + 1, max(needed, misfit.needed or 0)]
                    first.setdefault(key, file.path)
            except BeyondLimit as error:
                message = f"the file cannot be copied: {error}"
                help = "leave this file out of --input_file, and repair the others"
                yield Finding("repair-refused", message, path=file.path, help=help)
        for (size, malformed), (count, needed) in misfits.items():
            setting = flag(size, self._sizes.get(size))
            message = f"{plural(count, 'record')} would lose {SIZE_UNITS.get(size)} at {setting}"
            help = f"pass {flag(size, needed)} or more, or write the data again from the text"
            if malformed:
                message = f"{plural(count, 'record')} cannot be re-padded to a new {size}"
                help = (
                    "repair without the lengths: these records are not of one known, padded layout"
                )
                help += ", or pass --num_cands" if size == CANDIDATES else ""
            yield Finding(
                "repair-refused", message, path=first[size, malformed], count=count, help=help
            )

    def _misfits(self, file: RecordFile) -> Iterator[DoesNotFit]:
        balance = 0
        for features in map(_features, _payloads(file)):
            balance += 1 if features else -1
            if features and self._sizes:
                try:
                    repad(features, *self._padding_of(file, features))
                except DoesNotFit as misfit:
                    yield misfit
        # In a file of other payloads, it is the Examples that are the accident.
        if balance > 0:
            self._holds_examples.add(file.path)
        elif balance < 0 and self._sizes:
            yield DoesNotFit(listing(self._sizes), None)

    def _padding_of(
        self, file: RecordFile, features: dict[str, bytes]
    ) -> tuple[Layout, dict[str, int]]:
        if file.path not in self._padding:
            layout, sizes = layout_with(features), dict(self._sizes)
            if layout is None:
                raise DoesNotFit(listing(sizes), None)
            if CANDIDATES in layout.size_names and CANDIDATES not in sizes:
                rows = [
                    Row(file.path, 0, 0, _features(p) or {})
                    for p, _ in zip(_payloads(file), range(64))
                ]
                total = len(rows[0].values("input_ids"))
                sizes.update({**sizes_for((CANDIDATES, LENGTH), total, {}, rows), **self._sizes})
                if CANDIDATES not in sizes:
                    raise DoesNotFit(CANDIDATES, None)
            self._padding[file.path] = (layout, sizes)
        return self._padding[file.path]

    def _kept(self, file: RecordFile, account: Repaired) -> Iterator[bytes]:
        for item in salvage(file):
            if isinstance(item, Gap):
                account.gap_count += 1
                account.lost_bytes += item.end - item.start
                if len(account.gaps) < _LISTED_GAPS:
                    account.gaps.append(item)
                continue
            if file.path in self._holds_examples:
                features = _features(item)
                if features is None:
                    account.strays += 1
                    continue
                resized = (
                    repad(features, *self._padding[file.path])
                    if features and self._sizes
                    else features
                )
                item = item if resized == features else example.encode(resized)
            account.kept += 1
            yield item


def _payloads(file: RecordFile) -> Iterator[bytes]:
    return (item for item in salvage(file) if isinstance(item, bytes))


def _features(payload: bytes) -> dict[str, bytes] | None:
    try:
        return example.parse(payload).features
    except Malformed:
        return None
