"""Reading many record files on many threads, each no more than once while it stays as it is."""

from __future__ import annotations

import errno
import math
import os
from typing import Callable, Iterable, Iterator, Sequence

from ...storage import cache, files
from ...storage.allowance import Allowance
from ...storage.compression import NONE
from ...storage.limits import MIB
from ...storage.parallel import ordered_map, threads_for, threads_to_ask
from ...storage.sniff import FOLDER
from . import record_file
from .record_file import EDGE_BYTES, RecordFile
from .scanner import Scan
from .summary import Summary

SPAN_BYTES = 32 * MIB  # Threads share a plain local file in pieces of this size.

_MOST_READS = 3  # Of a file that changes each time.
_KEPT_BYTES, _KEEPING_FILES = 4 * MIB, 256  # The sample of remote records, and where it is from.
_MANY_FILES = 2048  # From here on, summaries are packed, which trades time for memory.


class FileSet:
    """What is known of some files. With `reuse`, it starts from what this process has read."""

    def __init__(self, paths: Sequence[str], *, reuse: bool = False) -> None:
        self.files = {path: RecordFile(path) for path in paths}
        self.identities: dict[str, object] = {}  # Equal for two paths to one file.
        # These leave `files` once they are known.
        self.absent: set[str] = set()  # Remote names that were assumed to exist.
        self.pipes: set[str] = set()
        self._reuse = reuse
        self._rooms: dict[str, int] = {}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def unfinished(self) -> list[str]:
        return [path for path, file in self.files.items() if not file.finished]

    def facts(self, path: str) -> dict[object, int]:
        """Where to note what has been spent on a file as it is now."""
        return cache.facts_about(path, self.files[path].version) if self._reuse else {}

    def adopt(self, file: RecordFile) -> None:
        """Takes in newer facts about one of the files."""
        if file.finished and len(self.files) >= _MANY_FILES:
            file.summary.pack()
        self.files[file.path] = file
        if self._reuse and file.version and not file.unreadable:
            cache.facts_about(file.path, file.version)[RecordFile] = file

    def look_up(self, deadline: float = math.inf) -> None:
        """Learns the sizes. A file that is not reached in time is left for a later call."""
        paths = [path for path in self.unfinished() if self.files[path].version is None]
        found = dict(self.files)  # Another thread may be going through the old one.
        for path, status in ordered_map(_status, paths, threads_to_ask(paths), deadline):
            if isinstance(status, FileNotFoundError) and files.has_scheme(path):
                self.absent.add(path)
                del found[path]
            elif isinstance(status, OSError):
                found[path] = found[path].failed(status)
            elif status.is_stream:
                self.pipes.add(path)
                del found[path]
            else:
                self.identities[path] = status.identity
                found[path] = self._recalled(path, status)
        self.files = found
        remote = [file for file in found.values() if file.size and files.has_scheme(file.path)]
        keeping = remote[:: len(remote) // _KEEPING_FILES + 1]
        total = sum(file.size for file in keeping)
        self._rooms = {file.path: _KEPT_BYTES * file.size // total + 1 for file in keeping}

    def read_head_and_tail(self, paths: Iterable[str], allowance: Allowance | None = None) -> None:
        """Reads the heads and tails of local files, and the tails of remote ones."""
        granted = allowance or Allowance()
        unseen = [self.files[path] for path in paths]
        unseen = [file for file in unseen if file.version and not (file.finished or file.ends_read)]

        def work(file: RecordFile) -> RecordFile:
            if granted.is_over():
                return file
            return _confirmed(
                record_file.read_head_and_tail(file, granted, self._rooms.get(file.path, 0))
            )

        threads = threads_for([file.path for file in unseen], EDGE_BYTES)
        for file in ordered_map(work, unseen, threads, granted.deadline):
            self.adopt(file)
        self._charge(granted)

    def read(
        self,
        paths: Sequence[str],
        allowance: Allowance | None = None,
        progress: Callable[[int], None] | None = None,
        threads: int | None = None,
    ) -> None:
        """Reads the files to their ends, in order, as far as allowed. `progress` gets bytes."""
        granted = allowance or Allowance()
        todo = [file for file in map(self.files.__getitem__, paths) if file.version]
        try:
            while todo:
                self._read_once(todo, granted, progress, threads)
                now = [self.files[file.path] for file in todo]
                todo = [new for old, new in zip(todo, now) if new.version != old.version]
        except BaseException:
            granted.end()  # The threads stop too.
            raise
        finally:
            self._charge(granted)

    def _read_once(
        self,
        todo: Sequence[RecordFile],
        allowance: Allowance,
        progress: Callable[[int], None] | None,
        threads: int | None,
    ) -> None:
        paths, largest = [file.path for file in todo], max(file.size for file in todo)
        threads = threads or threads_for(paths, largest)
        # Many small files go in batches, as long as each thread still gets a good many of those.
        batch = max(min(SPAN_BYTES // (largest + 1), len(todo) // (32 * threads)), 1)

        def work(task: tuple[RecordFile, range | None]) -> tuple[RecordFile, range, Summary | None]:
            file, span = task
            if span:
                return file, span, record_file.read_span(file, span, allowance)
            file = record_file.read_on(file, allowance, room=self._rooms.get(file.path, 0))
            return _confirmed(file), range(file.size), None

        tasks = self._tasks(paths, allowance, shared=threads > 1)
        for file, span, piece in ordered_map(work, tasks, threads, allowance.deadline, batch):
            current = self.files[file.path]
            if piece is None:
                self.adopt(file)
            elif current.version == file.version and not current.finished:
                self.adopt(_confirmed(_stitched(current, span, piece, allowance)))
            if progress:
                progress(len(span))

    def _tasks(
        self, paths: Sequence[str], allowance: Allowance, shared: bool
    ) -> Iterator[tuple[RecordFile, range | None]]:
        for path in paths:
            file = self.files[path]
            spans: Iterable[range | None] = [None]
            if shared and file.size > SPAN_BYTES and not files.has_scheme(path):
                if file.compression is None and not file.finished:
                    file = record_file.read_on(file, allowance, stop=0)
                    self.adopt(file)
                if file.compression == NONE:
                    starts = range(file.summary.end, file.size, SPAN_BYTES)
                    spans = [range(start, min(start + SPAN_BYTES, file.size)) for start in starts]
            for span in spans:
                if allowance.is_over():
                    return
                if not self.files[path].finished:
                    yield file, span

    def _recalled(self, path: str, status: files.Status) -> RecordFile:
        if status.is_folder:
            return RecordFile(path, foreign=FOLDER, finished=True)
        known = self._reuse and cache.facts_about(path, status.version).get(RecordFile)
        if known:
            return known.but(path=path, earlier_sizes=())
        return self.files[path].but(size=status.size, version=status.version)

    def _charge(self, allowance: Allowance) -> None:
        for path in list(allowance.paid):
            facts = self.facts(path)
            facts["fetched"] = facts.get("fetched", 0) + allowance.paid.pop(path)


def _status(path: str) -> tuple[str, files.Status | OSError]:
    try:
        return path, files.status(path)
    except OSError as error:
        return path, error


def _confirmed(file: RecordFile) -> RecordFile:
    """A verdict holds only if the file is still as it was found. If not, it is unread again."""
    if not (file.finished or file.tail_damage) or file.transient or not file.version:
        return file
    _, now = _status(file.path)
    if isinstance(now, FileNotFoundError):
        return _unsettled(file, "it was removed")
    if isinstance(now, OSError) or now.version[:2] == file.version[:2]:  # Size and time.
        return file
    if len(file.earlier_sizes) + 1 == _MOST_READS:
        return _unsettled(file, "it kept changing")
    sizes = (*file.earlier_sizes, file.size)
    return RecordFile(file.path, now.size, version=now.version, earlier_sizes=sizes)


def _unsettled(file: RecordFile, what: str) -> RecordFile:
    error = OSError(errno.ESTALE, f"{what} while it was being read")
    return RecordFile(file.path, file.size, file.compression, version=file.version).failed(error)


def _stitched(file: RecordFile, span: range, piece: Summary, allowance: Allowance) -> RecordFile:
    """A thread guesses where its span's first record starts; only an unbroken chain is trusted."""
    if piece.start == file.summary.end:
        file = file.after(Scan(piece))
    if not file.finished and file.summary.end < span.stop and not allowance.is_over():
        file = record_file.read_on(file, allowance, span.stop)
    return file


def compressions_of(record_files: Sequence[RecordFile]) -> dict[str, str]:
    """Each file's compression. Unopened remote shards are assumed to match others by suffix."""

    def suffix_group(file: RecordFile) -> object:
        if not files.has_scheme(file.path):
            return file.path
        suffix = os.path.splitext(file.path)[1]
        return "".join(filter(str.isalpha, suffix)), file.ends_read and not file.tail

    def opened(file: RecordFile) -> RecordFile:
        if files.has_scheme(file.path) and file.version and not file.ends_read:
            file = record_file.read_head_and_tail(file, Allowance())
        if file.compression or files.is_stream(file.path):
            return file
        return record_file.read_on(file, Allowance(), stop=0)

    known = {suffix_group(file): file.compression for file in record_files if file.compression}
    unknown = {suffix_group(file): file for file in record_files if suffix_group(file) not in known}
    threads = threads_for([file.path for file in unknown.values()])
    found = ordered_map(opened, unknown.values(), threads)
    known.update({key: file.compression or NONE for key, file in zip(unknown, found)})
    return {file.path: file.compression or known[suffix_group(file)] for file in record_files}
