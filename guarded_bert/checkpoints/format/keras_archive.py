"""A .keras archive: a zip file with HDF5 weights in it."""

from __future__ import annotations

import errno
import io
import struct
from typing import Any

from ...storage import files
from ...storage.compression import _zlib
from ...storage.limits import MIB
from ...storage.wire import Malformed
from .hdf5_file import read_hdf5
from .weights import FileContents, Truncated

WEIGHTS_MEMBER = "model.weights.h5"
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends in the lengths of two fields that follow it.


def read_archive(path: str, values: bool) -> FileContents | None:
    """Verifies every member's checksum. None for a zip file without Keras's weights."""
    import zipfile
    import zlib

    with files.open_binary(path) as file:
        if not zipfile.is_zipfile(file):  # Its directory comes last.
            raise Truncated(files.status(path).size)
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(file, archive, values)
        # RuntimeError stands for encryption and unknown methods, which a changed byte can claim.
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise Malformed(str(error) or "a member ends early") from error
        except OSError as error:
            if error.errno != errno.EINVAL:  # Only a seek before the start is the file's fault.
                raise
            raise Malformed("its directory points outside the file") from error


def _read(file: Any, archive: Any, values: bool) -> FileContents | None:
    import shutil
    import tempfile
    import zipfile

    if WEIGHTS_MEMBER not in archive.namelist():
        return None
    weights = archive.getinfo(WEIGHTS_MEMBER)
    for member in archive.infolist():
        with archive.open(member) as content:  # zipfile verifies what is read to its end.
            while member is not weights and content.read(MIB):
                pass
    # HDF5 seeks all the time, and zipfile reads a member from its start at each seek backwards.
    if weights.compress_type == zipfile.ZIP_STORED:
        stored = _StoredMember(file, weights)
        if _checksum(stored) != weights.CRC:
            raise Malformed(f"a checksum fails for {WEIGHTS_MEMBER}")
        return read_hdf5(stored, values)
    with archive.open(weights) as content, tempfile.TemporaryFile() as unpacked:
        shutil.copyfileobj(content, unpacked, MIB)
        return read_hdf5(unpacked, values)


def _checksum(file: io.RawIOBase) -> int:
    crc32, checksum, buffer = _zlib().crc32, 0, memoryview(bytearray(MIB // 2))
    for size in iter(lambda: file.readinto(buffer), 0):
        checksum = crc32(buffer[:size], checksum)
    return checksum


class _StoredMember(io.RawIOBase):
    """An uncompressed member, read in place."""

    def __init__(self, file: Any, member: Any) -> None:
        file.seek(member.header_offset)
        skipped = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        self._file, self._start, self._size = file, file.tell() + skipped, member.file_size
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        size: int = self._file.readinto(memoryview(buffer)[: max(self._size - self._position, 0)])
        self._position += size
        return size
