"""Copies of a data set's files with every intact record, at new lengths if asked."""

from __future__ import annotations

import errno
import os
from typing import Iterator, Mapping, Sequence

from ...families.flags import INPUT, OUTPUT
from ...families.layouts import SIZE_UNITS
from ...findings import Finding, Report
from ...findings.text import flag, plural
from ...storage import files
from ...storage.allowance import Allowance, Halted
from ...storage.limits import BeyondLimit
from ...storage.parallel import ordered_map, threads_for
from ..expectation import Expectation
from ..rules import input_paths, integrity
from ..scan.file_set import FileSet
from ..scan.record_file import RecordFile
from .file_repair import FileRepair, RepairResult, add_misfit
from .repad import Misfit
from .suggestion import targets_in, unused_path
from .unfinished import marked_unfinished

_MOST_TRIES = 3  # For a file that changes while it is being copied.


class _Changed(Exception):
    pass


class Repair:
    """`refusals` reads everything and writes nothing; `run` then writes.

    A copy that is there already, byte for byte, counts as written. So a repair can be continued.
    """

    def __init__(self, patterns: Sequence[str], output_dir: str, sizes: Mapping[str, int]) -> None:
        paths, self._findings = input_paths.expand(patterns)
        # The pattern may also match what an earlier run of this command has left.
        paths = [path for path in paths if not _is_ours(files.absolute(path), output_dir)]
        self.targets = targets_in(output_dir, paths)
        self.done: dict[str, RepairResult] = {}
        self._output_dir, self._sizes = output_dir, dict(sizes)
        self._file_set, self._threads = FileSet(paths), threads_for([*paths, output_dir])
        self._repairs: dict[str, FileRepair] = {}
        self._allowance = Allowance()

    def refusals(self) -> Report:
        try:
            stages = (self._unusable, self._harms, self._clashes)
            found = (list(stage()) for stage in stages)
            return Report(tuple(self._findings or next(filter(None, found), [])))
        except BaseException:
            self._allowance.end()
            raise

    def run(self) -> Iterator[RepairResult]:
        """The result of each file, in order."""
        for folder in {os.path.dirname(target) for target in self.targets.values()}:
            files.make_folder(folder)
        try:
            with marked_unfinished(list(self.targets.values())):
                yield from ordered_map(self._write, self.targets, self._threads)
        finally:
            self._allowance.end()

    def _unusable(self) -> Iterator[Finding]:
        self._file_set.look_up()
        for path in sorted(self._file_set.pipes)[:1]:
            message = "the input is a pipe, and repair has to read a file more than once"
            yield _refusal(message, path, "save it to a file, and pass that")
        self._file_set.read(self._file_set.unfinished())
        unusable = [f for f in self._file_set.files.values() if f.foreign or f.unreadable]
        yield from integrity.check_integrity(unusable, Expectation(parses=False))

    def _harms(self) -> Iterator[Finding]:
        def try_out(file: RecordFile) -> FileRepair | Finding:
            try:
                return FileRepair(file, self._sizes)
            except BeyondLimit as error:
                help = f"leave this file out of --{INPUT.flag}, and repair the others"
                return _refusal(f"the file cannot be copied: {error}", file.path, help)

        misfits: dict[tuple[str, str], Misfit] = {}
        first: dict[tuple[str, str], str] = {}
        for repair in ordered_map(try_out, self._file_set.files.values(), self._threads):
            if isinstance(repair, Finding):
                yield repair
                continue
            self._repairs[repair.file.path] = repair
            for cause, misfit in repair.misfits.items():
                add_misfit(misfits, misfit)
                first.setdefault(cause, repair.file.path)
        for cause, (size, needed, why, count) in misfits.items():
            message = f"{plural(count, 'record')} cannot be re-padded to a new {size}: {why}"
            help = "repair without the lengths, or write the data again from the text"
            if needed:
                setting = flag(size, self._sizes[size])
                message = f"{plural(count, 'record')} would lose {SIZE_UNITS[size]} at {setting}"
                help = f"pass {flag(size, needed)} or more, or write the data again from the text"
            yield _refusal(message, first[cause], help, count)

    def _clashes(self) -> Iterator[Finding]:
        taken = list(filter(None, ordered_map(self._clash, self.targets, self._threads)))
        if taken:
            help = f"pass {flag(OUTPUT.flag, unused_path(self._output_dir.rstrip('/')))}"
            message = f"this would overwrite {plural(len(taken), 'file')}"
            yield _refusal(message, taken[0], help, len(taken))

    def _clash(self, path: str) -> str | None:
        """The target, if something other than this very copy has its name."""
        target, repair = self.targets[path], self._repairs[path]
        if not files.exists(target):
            return None
        result = RepairResult(repair.file)
        if files.is_folder(target) or files.status(target).identity == files.status(path).identity:
            return target
        with files.open_binary(target) as there:
            same = all(there.read(len(chunk)) == chunk for chunk in self._chunks(repair, result))
            if not same or there.read(1):
                return target
        self.done[path] = result
        return None

    def _write(self, path: str) -> RepairResult:
        repair = self._repairs[path]
        for _ in range(_MOST_TRIES):
            if path in self.done:
                return self.done[path]
            result = RepairResult(repair.file)
            try:
                with files.write_atomically(self.targets[path]) as out:
                    out.writelines(self._chunks(repair, result))
                    if files.status(path).version[:2] != (repair.file.version or ())[:2]:
                        raise _Changed
            except _Changed:
                repair = self._scan_again(repair.file)
            else:
                self.done[path] = result
                return result
        raise OSError(errno.ESTALE, "it kept changing while it was being copied", path)

    def _scan_again(self, before: RecordFile) -> FileRepair:
        again = FileSet([before.path])
        again.look_up()
        again.read(again.unfinished())
        file = again.files.get(before.path)
        if file and not (file.foreign or file.unreadable):
            repair = FileRepair(file.but(earlier_sizes=(before.size,)), self._sizes)
            if not repair.misfits:
                return repair
        raise OSError(errno.ESTALE, "it changed while it was being copied", before.path)

    def _chunks(self, repair: FileRepair, result: RepairResult) -> Iterator[bytes]:
        for chunk in repair.chunks(result):
            if self._allowance.is_over():
                raise Halted
            yield chunk


def _is_ours(path: str, output_dir: str) -> bool:
    beside = files.beside_folder(output_dir, "")
    return path == files.absolute(output_dir) or bool(beside and path.startswith(beside))


def _refusal(message: str, path: str, help: str, count: int = 1) -> Finding:
    return Finding("repair-refused", message, path=path, count=count, help=help)
