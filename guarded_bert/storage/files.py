"""Local and remote files behind one set of calls. Every failure is an OSError."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import re
import stat
from typing import Any, BinaryIO, Iterator, NamedTuple, cast

from .limits import MIB, BeyondLimit

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9.+-]+://")
_WILDCARD = re.compile(r"[*?[]")


class Status(NamedTuple):
    size: int
    is_folder: bool
    version: tuple[int, ...]  # Differs once the file has changed.
    identity: object  # Equal for two paths to one file.


def has_scheme(path: str) -> bool:
    return _SCHEME.match(path) is not None


def has_wildcard(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def on_this_machine(path: str) -> str | None:
    """The path as the operating system knows it, or None if the file is elsewhere."""
    if path.startswith("file://"):
        return path[len("file://") :]
    return None if has_scheme(path) else path


def absolute(path: str) -> str:
    return path if has_scheme(path) else os.path.abspath(path)


class NeedsTensorFlow(OSError):
    """A path has a scheme, and there is no TensorFlow to open it with."""


@contextlib.contextmanager
def _gfile(path: str) -> Iterator[Any]:
    try:
        import tensorflow as tf
    except ImportError as error:
        raise NeedsTensorFlow(errno.ENOSYS, "a path with a scheme needs TensorFlow") from error
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        codes = {"NotFoundError": errno.ENOENT, "AlreadyExistsError": errno.EEXIST}
        raise OSError(codes.get(type(error).__name__, errno.EIO), error.message, path) from error


def status(path: str) -> Status:
    if has_scheme(path):
        with _gfile(path) as gfile:
            found = gfile.stat(path)
        return Status(found.length, found.is_directory, (found.length, found.mtime_nsec), path)
    found = os.stat(path)
    version = (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
    identity = (found.st_dev, found.st_ino) if found.st_ino else os.path.realpath(path)
    return Status(found.st_size, stat.S_ISDIR(found.st_mode), version, identity)


def exists(path: str) -> bool:
    if has_scheme(path):
        with _gfile(path) as gfile:
            return gfile.exists(path)
    return os.path.lexists(path)


def is_folder(path: str) -> bool:
    if has_scheme(path):
        with _gfile(path) as gfile:
            return gfile.isdir(path)
    return os.path.isdir(path)


def is_stream(path: str) -> bool:
    """Whether the path is a pipe or the like, whose bytes a check would take from the job."""
    try:
        mode = os.stat(on_this_machine(path) or "").st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder; none if it cannot be listed."""
    try:
        if has_scheme(folder):
            with _gfile(folder) as gfile:
                return sorted(name.rstrip("/") for name in gfile.listdir(folder))
        return sorted(os.listdir(folder or "."))
    except OSError:
        return []


def glob(pattern: str) -> list[str]:
    """Sorted matches. As in TensorFlow, and unlike in a shell, `*` matches a leading dot."""
    if not has_wildcard(pattern):
        return [pattern] if exists(pattern) else []
    if has_scheme(pattern):
        with contextlib.suppress(FileNotFoundError), _gfile(pattern) as gfile:
            return sorted(gfile.glob(pattern))
        return []
    if exists(pattern):
        return [pattern]
    parent, name = os.path.split(pattern)
    return [
        os.path.join(folder, match)
        for folder in (glob(parent) if parent else [""])
        for match in fnmatch.filter(names_in(folder), name)
    ]


class _RemoteFile:
    """The part of a binary file's interface that this package uses, on top of GFile."""

    def __init__(self, path: str, mode: str) -> None:
        self._path = path
        with _gfile(path) as gfile:
            self._file = gfile.GFile(path, mode)

    def _call(self, method: str, *args: Any) -> Any:
        with _gfile(self._path):
            return getattr(self._file, method)(*args)

    def seek(self, offset: int) -> None:
        self._call("seek", offset)

    def read(self, size: int) -> bytes:
        return self._call("read", size)

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: bytes) -> None:
        self._call("write", data)

    def __enter__(self) -> _RemoteFile:
        return self

    def __exit__(self, *error: object) -> None:
        self._call("close")


def open_binary(path: str) -> Any:
    """A context manager with `seek`, `read` and `readinto`."""
    return _RemoteFile(path, "rb") if has_scheme(path) else open(path, "rb")


def block_size(path: str) -> int:
    """How much to read at once: little enough for the CPU's cache, or a lot for the network."""
    return 8 * MIB if has_scheme(path) else MIB


def read_range(path: str, offset: int, size: int) -> bytes:
    with open_binary(path) as file:
        if offset:
            file.seek(offset)
        return file.read(size)


def read_whole(path: str, limit: int) -> bytes:
    # A pipe, as in --bert_config_file=<(...), has no size to ask for.
    size = limit if is_stream(path) else status(path).size
    if size > limit:
        raise BeyondLimit(f"the file is above the limit of {limit // MIB} MiB")
    return read_range(path, 0, size)


def make_folder(path: str) -> None:
    if has_scheme(path):
        with _gfile(path) as gfile:
            gfile.makedirs(path)
    elif path:
        os.makedirs(path, exist_ok=True)


@contextlib.contextmanager
def write_atomically(path: str, *, replace: bool = False) -> Iterator[BinaryIO]:
    """A file that gets its name only once it is whole. Raises FileExistsError unless `replace`."""
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.partial")
    if has_scheme(path):
        try:
            with _RemoteFile(temporary, "wb") as remote:
                remote.write(b"")  # GFile creates nothing until the first write.
                yield cast(BinaryIO, remote)
            with _gfile(path) as gfile:
                gfile.rename(temporary, path, overwrite=replace)
        finally:
            with contextlib.suppress(OSError), _gfile(path) as gfile:
                gfile.remove(temporary)
        return
    try:
        with open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else _name_without_replacing)(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def _name_without_replacing(temporary: str, path: str) -> None:
    try:
        os.link(temporary, path)  # Unlike a rename, this fails if the name is taken.
    except OSError:  # Or the file system has no links.
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path) from None
        os.rename(temporary, path)


def reason(error: Exception) -> str:
    """An error's own words, without the errno and path that OSError adds."""
    return getattr(error, "strerror", None) or str(error)
