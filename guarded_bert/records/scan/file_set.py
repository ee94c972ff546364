"""Reading many record files on many threads, each no more than once in a process."""

from __future__ import annotations

import dataclasses
import threading
from typing import Callable, Iterable, Iterator, Sequence

from ...storage import files
from ...storage.compression import NONE
from ...storage.limits import MIB
from ...storage.parallel import ordered_map, threads_for
from ...storage.sniff import FOLDER
from . import record_file
from .record_file import RecordFile
from .scanner import Scan
from .summary import Summary

SPAN_BYTES = 32 * MIB  # Threads share a plain file in pieces of this size.

_remembered: dict[str, tuple[tuple[int, ...], RecordFile]] = {}


class FileSet:
    """What is known of some files. With `reuse`, it starts from what this process has read."""

    def __init__(self, paths: Sequence[str], *, reuse: bool = False) -> None:
        self._threads = threads_for(paths)
        self._reuse = reuse
        self.statuses: dict[str, files.Status] = {}
        distinct = list(dict.fromkeys(paths))
        remote = any(map(files.has_scheme, distinct))
        opened = ordered_map(self._look_up, distinct, self._threads if remote else 1)
        self.files = {file.path: file for file in opened}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def unfinished(self) -> list[str]:
        return [path for path, file in self.files.items() if not file.finished]

    def adopt(self, file: RecordFile) -> None:
        """Takes in newer facts about one of the files."""
        self.files[file.path] = file
        if self._reuse and file.path in self.statuses and not file.unreadable:
            _remembered[files.absolute(file.path)] = (self.statuses[file.path].version, file)

    def glance(self, paths: Iterable[str]) -> None:
        """Reads the heads and tails."""
        unseen = [self.files[path] for path in paths]
        unseen = [file for file in unseen if not file.finished and file.edges is None]
        for file in ordered_map(record_file.glance, unseen, self._threads):
            self.adopt(file)

    def read(
        self,
        paths: Sequence[str],
        halted: Callable[[], bool] = lambda: False,
        progress: Callable[[int], None] | None = None,
        threads: int | None = None,
    ) -> None:
        """Reads the files to their ends, in order, until `halted`. `progress` gets byte counts."""
        threads = threads or self._threads
        self.glance(path for path in paths if self.files[path].size > SPAN_BYTES)
        abandoned = threading.Event()

        def stopped() -> bool:
            return abandoned.is_set() or halted()

        def work(task: tuple[RecordFile, range | None]) -> tuple[str, range, RecordFile | Summary]:
            file, span = task
            if span is None:
                return file.path, range(file.size), record_file.read_on(file, halted=stopped)
            return file.path, span, record_file.read_span(file, span.start, span.stop, stopped)

        try:
            for path, span, result in ordered_map(work, self._tasks(paths, stopped), threads):
                if isinstance(result, Summary):
                    result = _stitched(self.files[path], span, result, stopped)
                self.adopt(result)
                if progress:
                    progress(len(span))
        finally:
            abandoned.set()

    def _tasks(
        self, paths: Sequence[str], stopped: Callable[[], bool]
    ) -> Iterator[tuple[RecordFile, range | None]]:
        for path in paths:
            file = self.files[path]
            spans: Iterable[range | None] = [None]
            if file.compression == NONE and file.size > SPAN_BYTES:
                starts = range(file.summary.end, file.size, SPAN_BYTES)
                spans = [range(start, min(start + SPAN_BYTES, file.size)) for start in starts]
            for span in spans:
                if stopped():
                    return
                if not self.files[path].finished:
                    yield file, span

    def _look_up(self, path: str) -> RecordFile:
        try:
            status = files.status(path)
        except OSError as error:
            return RecordFile(path).failed(error)
        if status.is_folder:
            return RecordFile(path, foreign=FOLDER, finished=True)
        self.statuses[path] = status
        version, known = (self._reuse and _remembered.get(files.absolute(path))) or ((), None)
        if known and version == status.version:
            return dataclasses.replace(known, path=path)
        return RecordFile(path, status.size)


def _stitched(
    file: RecordFile, span: range, piece: Summary, stopped: Callable[[], bool]
) -> RecordFile:
    """A thread guesses where its span's first record starts; only an unbroken chain is trusted."""
    if not file.finished and piece.start == file.summary.end:
        file = file.after(Scan(piece))
    if not file.finished and file.summary.end < span.stop and not stopped():
        file = record_file.read_on(file, span.stop, stopped)
    return file
