"""One file of a checkpoint under another name, as a browser's `model.ckpt (1).index`.

The files are matched by content: an index holds the checksums of its own data and no other.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import Callable

from ..findings.text import quote
from ..storage import files, limits
from ..storage.crc import masked_crc
from ..storage.wire import Malformed
from .format import sstable
from .format.checkpoint import Checkpoint, parse_index

_PART = re.compile(r"(.+)\.(index|data-\d+-of-\d+)")
_MOST_CANDIDATES = 50
_MOST_PIECES = 16


def renamed_index(prefix: str) -> str | None:
    """Help, if the index that belongs to the prefix's data lies beside it under another name."""

    def fits(path: str) -> bool:
        if not ends_like_an_index(path):
            return False
        checkpoint = parse_index(prefix, files.read_whole(path, limits.INDEX_BYTES))
        return _holds(checkpoint.shard_path(0), checkpoint, 0)

    return _rename_back(prefix + ".index", fits)


def renamed_shard(checkpoint: Checkpoint, shard: int) -> str | None:
    """Help, if a missing data file lies beside the index under another name."""
    return _rename_back(checkpoint.shard_path(shard), lambda path: _holds(path, checkpoint, shard))


def ends_like_an_index(path: str) -> bool:
    status = files.status(path)
    if status.is_folder or status.size < sstable.FOOTER:
        return False
    return sstable.has_footer(files.read_range(path, status.size - sstable.FOOTER, sstable.FOOTER))


def _rename_back(wanted: str, fits: Callable[[str], bool]) -> str | None:
    folder, name = os.path.split(wanted)
    strays = sorted(_strays(folder), key=lambda other: -len(os.path.commonprefix([name, other])))
    for path in (os.path.join(folder, other) for other in strays[:_MOST_CANDIDATES]):
        with contextlib.suppress(OSError, Malformed, limits.BeyondLimit):
            if fits(path):
                old, new = files.on_this_machine(path), files.on_this_machine(wanted)
                if old is None or new is None:
                    return f"it was renamed: give {quote(path)} the name {quote(name)}"
                return f"it was renamed: run `mv {quote(old)} {quote(new)}`"
    return None


def _strays(folder: str) -> list[str]:
    """The names that are not part of a checkpoint with both an index and data."""
    parts = {name: _PART.fullmatch(name) for name in files.names_in(folder)}
    with_data = {part.group(1) for part in parts.values() if part and part.group(2) != "index"}
    whole = {stem for stem in with_data if f"{stem}.index" in parts}
    return [name for name, part in parts.items() if not (part and part.group(1) in whole)]


def _holds(path: str, checkpoint: Checkpoint, shard: int) -> bool:
    tensors = checkpoint.tensors.values()
    pieces = {p: t.dtype for t in tensors for p in t.pieces if p.shard == shard and p.size}
    if files.status(path).size != max((p.offset + p.size for p in pieces), default=-1):
        return False
    plain = [piece for piece, dtype in pieces.items() if dtype not in ("string", "variant")]
    smallest = sorted(plain, key=lambda piece: piece.size)[:_MOST_PIECES]
    return all(masked_crc(files.read_range(path, p.offset, p.size)) == p.crc for p in smallest)
