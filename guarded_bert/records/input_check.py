"""The check of one input: what to read in the time allowed, and every rule on what was read."""

from __future__ import annotations

import dataclasses
import math
import time
from typing import Callable, Iterator, Mapping, Sequence

from ..findings import ERROR, NOTE, Coverage, Finding, Policy, Report, attempt, unchecked
from ..findings.text import byte_size, plural
from ..storage import accelerator, files
from ..storage.limits import MIB
from .expectation import Expectation
from .manifest.matching import Manifest
from .recognition import settle
from .rules import damage_budget, input_paths, integrity
from .rules.contents import check_contents, check_meaning, check_shapes
from .rules.values import Bound
from .scan.file_set import FileSet
from .scan.record_file import RecordFile
from .scan.sample import Row, sample
from .texts import Roles, Texts, Vocabulary

Progress = Callable[[int, int], None]  # Bytes done, and bytes in all.

_ALWAYS_READ_BYTES = 64 * MIB  # Below this, exact counts are worth the wait even for a doomed job.
_DECODE_ALL_BYTES = 2 * MIB
_SAMPLE_BYTES = MIB // 8

_waited_for: set[str] = set()  # Files on which this process has spent its scan budget already.


class InputCheck:
    """Some record files, held against one reader and one model."""

    def __init__(
        self,
        patterns: Sequence[str],
        reader: Expectation,
        policy: Policy,
        *,
        bounds: Mapping[str, Bound] | None = None,
        vocabulary: Vocabulary | None = None,
        manifest: str | None = None,
        reuse: bool = False,
        can_skip_damage: bool = False,
    ) -> None:
        self.reader, self.policy = reader, policy
        self.bounds = dict(bounds or {})
        self.settled = reader  # With what it left open filled in, once there is a report.
        self.texts = Texts()  # The sample, once there is a report.
        self.vocabulary, self._reuse = vocabulary or Vocabulary(), reuse
        self._damage_budget = policy.damage_budget if can_skip_damage else 0.0
        self._manifest = Manifest(manifest) if manifest else None
        self._trust_manifest = False
        self._stopped_early = False
        if self._manifest and not patterns:
            self.paths = [path for path in self._manifest.paths if files.exists(path)]
            self._path_findings: list[Finding] = []
        else:
            self.paths, self._path_findings = input_paths.expand(patterns)
        if self._manifest:
            self.paths = [path for path in self.paths if not self._manifest.is_at(path)]
            self._manifest.follow(self.paths)
        self.file_set = FileSet(
            [path for path in self.paths if not files.is_stream(path)], reuse=reuse
        )

    def read_all(self, progress: Progress | None = None) -> None:
        """Reads every byte, unless the reader already rejects every file of a large input."""
        paths = self.file_set.unfinished()
        if self.file_set.size > _ALWAYS_READ_BYTES:
            self.file_set.glance(paths[:: len(paths) // 8 + 1])
            if self._rejects_every_file():
                self.file_set.glance(paths)
                self._stopped_early = self._rejects_every_file()
        if not self._stopped_early:
            self._read(paths, math.inf, progress)

    def read_in_time(self) -> None:
        """Reads all heads and tails, then as much of the rest as the scan budget allows."""
        deadline = time.monotonic() + self.policy.scan_seconds
        self._trust_manifest = True
        self.file_set.glance(self.file_set.unfinished())
        suspects = [path for path in self.file_set.unfinished() if self._is_suspect(path)]
        self._read(suspects, deadline)
        if self._damage_budget:  # The pipeline must know where each damaged file stops.
            self._trust_manifest = False
            self._read(self.file_set.unfinished(), math.inf)
        paths = [path for path in self.unread() if files.absolute(path) not in _waited_for]
        if paths and self.file_set.size > _ALWAYS_READ_BYTES and not self.report().ok:
            self._stopped_early = True
            return
        self._read(paths, deadline)
        if self._reuse:
            _waited_for.update(files.absolute(path) for path in self.unread())

    def look_again(self, seconds: float) -> list[Finding]:
        """After a failure: forgets what was read, and gives the errors that the files have now."""
        deadline, before = time.monotonic() + seconds, self.file_set.files
        self.reader = dataclasses.replace(self.reader, gap=None)
        tolerated = self.usable_records()  # The job stays clear of that damage.
        self.file_set = FileSet([path for path in before if path not in tolerated])
        self._trust_manifest = self._stopped_early = False
        self._damage_budget = 0.0
        self.file_set.glance(self.file_set.unfinished())
        changed = [
            path
            for path in self.file_set.unfinished()
            if self._is_suspect(path) or self.file_set.files[path].size != before[path].size
        ]
        self._read(changed, deadline)
        if self.file_set.size <= _ALWAYS_READ_BYTES or self.report().ok:
            self._read(self.file_set.unfinished(), deadline)
        return list(self.report().errors)

    def unread(self) -> list[str]:
        """The files that are neither read to their end nor vouched for by the manifest."""
        return [file.path for file in self._as_judged() if not file.finished]

    def usable_records(self) -> dict[str, int]:
        """How many records to read of each damaged file, under a damage budget."""
        return self._loss().usable if self._damage_budget else {}

    def report(self, *, reading_on: bool = False) -> Report:
        """`reading_on` says that whatever is unread will be read in the background."""
        found = list(self.file_set.files.values())
        rows: list[Row] = []

        def judge() -> list[Finding]:
            if self.reader.parses:
                rows.extend(sample(found, _DECODE_ALL_BYTES, _SAMPLE_BYTES))
            return self._weighed([*self._path_rules(), *self._content_rules(rows)])

        findings = attempt("the records", judge)
        coverage = Coverage(
            files=len(found),
            records=sum(file.known.records for file in found),
            bytes=sum(file.bytes_read for file in found),
            complete=all(file.finished and not file.unreadable for file in found),
            sampled_records=len(rows),
            scanner=accelerator.scanner_name(),
        )
        return Report.of([*findings, *self._left_unread(reading_on)], self.policy, coverage)

    def _read(
        self, paths: Sequence[str], deadline: float, progress: Progress | None = None
    ) -> None:
        total, done = sum(self.file_set.files[path].size for path in paths), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, total)

        self.file_set.read(paths, lambda: time.monotonic() >= deadline, advance)

    def _is_suspect(self, path: str) -> bool:
        file, manifest = self.file_set.files[path], self._manifest
        changed = manifest and manifest.entry(path) and not manifest.vouches_for(file)
        return bool(file.tail_damage or changed)

    def _rejects_every_file(self) -> bool:
        heads = {
            path: file.known for path, file in self.file_set.files.items() if file.known.examples
        }
        reader = settle(self.reader, list(heads.values()), ())
        findings = check_shapes(heads, reader)
        return any(
            finding.severity == ERROR and finding.count == len(heads)
            for finding in self.policy.apply(findings)
        )

    def _as_judged(self) -> list[RecordFile]:
        """The files, with the manifest's summary for those it vouches for."""
        judged = []
        for file in self.file_set.files.values():
            trusted = self._manifest if self._trust_manifest and not file.finished else None
            entry = trusted.entry(file.path) if trusted and trusted.vouches_for(file) else None
            judged.append(dataclasses.replace(entry, path=file.path) if entry else file)
        return judged

    def _path_rules(self) -> Iterator[Finding]:
        gone = self._manifest.gone(self.file_set.files) if self._manifest else []
        named = {files.absolute(entry.path) for entry in gone}
        yield from (f for f in self._path_findings if files.absolute(f.path or "") not in named)
        yield from input_paths.duplicates(self.paths, self.file_set.statuses)
        if not gone:
            yield from input_paths.missing_shards(self.paths)
        if self._manifest:
            yield from self._manifest.check(self.file_set.files)
        for path in [path for path in self.paths if path not in self.file_set.files][:1]:
            yield unchecked("an input", "it is a pipe, which can be read only once", path)

    def _content_rules(self, rows: Sequence[Row]) -> Iterator[Finding]:
        judged = {file.path: file for file in self._as_judged()}
        yield from integrity.check_integrity(list(judged.values()), self.reader)
        if not self._path_findings and all(path in judged for path in self.paths):
            listed = [judged[path] for path in self.paths]
            yield from integrity.no_records(listed, self.reader.least_records)
        known = {path: file.known for path, file in judged.items()}
        summaries = {path: summary for path, summary in known.items() if summary.examples}
        if not self.reader.parses:
            return
        reader = self.settled = settle(self.reader, list(summaries.values()), rows)
        yield from check_contents(summaries, reader, rows, self.bounds)
        self.texts = Texts.of(rows, Roles.of(summaries.values(), reader, self.bounds), reader)
        sound = [judged[path] for path in summaries]
        yield from check_meaning(sound, reader, self.texts, self.vocabulary, self.policy)

    def _weighed(self, findings: list[Finding]) -> list[Finding]:
        if self._damage_budget:
            findings = self._loss().weigh(findings, self._damage_budget)
        return [self.reader.weighed(finding) for finding in findings]

    def _loss(self) -> damage_budget.Loss:
        return damage_budget.assess(list(self.file_set.files.values()), self._manifest)

    def _left_unread(self, reading_on: bool) -> Iterator[Finding]:
        unread = [self.file_set.files[path] for path in self.unread()]
        if not unread or self._stopped_early:  # The coverage says so, and the job stops anyway.
            return
        amount = byte_size(sum(file.size - file.bytes_read for file in unread))
        what = f"{amount} in {plural(len(unread), 'file')}"
        budget = f"the scan budget of {self.policy.scan_seconds:g} s"
        if reading_on:
            message = f"{what} did not fit in {budget}, and will be read in the background"
            yield Finding("unchecked", message, severity=NOTE)
            return
        help = "GuardHook reads the rest in the background; with a manifest, no scan is needed"
        finding = unchecked(what, f"{budget} ran out", help=help)
        yield finding.noting(
            "the head of every file was read, and the tail unless it is compressed"
        )
