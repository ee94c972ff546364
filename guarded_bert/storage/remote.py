"""Paths with a scheme, through TensorFlow's gfile. Every failure is an OSError."""

from __future__ import annotations

import errno
import io
import time
from typing import Any, Callable, TypeVar

from ..findings.signals import is_from_signal_handler
from .allowance import Allowance
from .limits import MIB

Result = TypeVar("Result")

# TensorFlow's GCS file system fetches this much on any read outside an open file's last fetch.
FETCH_BYTES = 64 * MIB
_READ_AHEAD = MIB // 2  # GFile's own.

_RETRIED = ("UnavailableError", "DeadlineExceededError", "UnknownError")  # As in TensorFlow.
_PAUSES = (0.1, 0.4, 1.0)
_ERRNOS = {
    "AlreadyExistsError": errno.EEXIST,
    "FailedPreconditionError": errno.EINVAL,
    "InvalidArgumentError": errno.EINVAL,
    "NotFoundError": errno.ENOENT,
    "PermissionDeniedError": errno.EACCES,
    "UnauthenticatedError": errno.EACCES,
}


class NeedsTensorFlow(OSError):
    """A path has a scheme, and there is no TensorFlow to open it with."""


def call(path: str, work: Callable[[Any], Result]) -> Result:
    """The result of `work` on the gfile module. It is tried again where that may help."""
    try:
        import tensorflow as tf
    except Exception as error:  # Beside the wrong NumPy, for one, the import raises anything.
        if is_from_signal_handler(error):
            raise
        raise NeedsTensorFlow(errno.ENOSYS, "a path with a scheme needs TensorFlow") from error
    pauses = list(_PAUSES)
    while True:
        try:
            return work(tf.io.gfile)
        except tf.errors.OpError as error:
            kind = type(error).__name__
            if kind not in _RETRIED or not pauses:
                raise OSError(_ERRNOS.get(kind, errno.EIO), error.message, path) from error
        time.sleep(pauses.pop(0))


class RemoteFile(io.RawIOBase):
    """A file to read. Given its size and an allowance, it counts each fetch before making it."""

    def __init__(self, path: str, size: int = 0, allowance: Allowance | None = None) -> None:
        self._path, self._size, self._allowance = path, size, allowance
        self._file: Any = None
        self._position = self._file_position = 0
        self._end: int | None = None  # Known once a read has come up short.
        self._fetched = range(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += call(self._path, lambda gfile: gfile.stat(self._path)).length
        elif whence == io.SEEK_CUR:
            offset += self._position
        if offset < 0:  # As a local file says. zipfile relies on it for short files.
            raise OSError(errno.EINVAL, "a seek before the start of the file", self._path)
        self._position = offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._end is not None and self._position >= self._end:
            return 0
        size = self._affordable(len(buffer))
        data = call(self._path, lambda gfile: self._read(gfile, size))
        buffer[: len(data)] = data
        self._position = self._file_position = self._position + len(data)
        if len(data) < size:
            self._end = self._position
        return len(data)

    def close(self) -> None:
        self._file = None  # This frees its last fetch.
        super().close()

    def _affordable(self, size: int) -> int:
        """How much of a read stays within the fetches that the allowance has counted."""
        if self._allowance is None:
            return size
        if self._position not in range(self._fetched.start, self._fetched.stop - _READ_AHEAD):
            start = self._fetched.stop if self._position in self._fetched else self._position
            self._allowance.pay(self._path, max(min(self._size - start, FETCH_BYTES), 0))
            self._fetched = range(self._position, start + FETCH_BYTES)
        return min(size, self._fetched.stop - _READ_AHEAD - self._position)

    def _read(self, gfile: Any, size: int) -> bytes:
        file, self._file = self._file, None  # A GFile that has failed once fails for ever.
        if file is None:
            file, self._file_position = gfile.GFile(self._path, "rb"), 0
        try:
            if self._position != self._file_position:
                file.seek(self._position)
        except Exception as error:
            if type(error).__name__ == "OutOfRangeError":  # A local seek past the end succeeds.
                return b""
            raise
        data = file.read(size)
        self._file = file
        return data
