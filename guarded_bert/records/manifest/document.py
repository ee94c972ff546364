"""The manifest file: what each shard of a healthy data set holds."""

from __future__ import annotations

import contextlib
import json
import math
import os
import posixpath
from typing import Any, Iterable, Iterator

from ...storage import files, limits
from ...storage.compression import COMPRESSIONS
from ...storage.text_files import read_json
from ..scan.record_file import RecordFile, edges_of
from ..scan.summary import Extreme, FeatureSummary, Seen, Summary

FORMAT = "guarded-bert-manifest"
VERSION = 1

_MALFORMED = (AttributeError, KeyError, OverflowError, TypeError, ValueError)


def manifest_lines(path: str, shards: Iterable[RecordFile]) -> Iterator[bytes]:
    """The contents for a manifest at `path`, with the shards' paths relative to it."""
    folder = os.path.dirname(files.absolute(path))
    yield f'{{"format": "{FORMAT}", "version": {VERSION}, "files": ['.encode()
    for number, shard in enumerate(shards):
        entry = {"path": _relative(shard.path, folder), **to_json(shard)}
        yield (b",\n" if number else b"\n") + json.dumps(entry, allow_nan=False).encode()
    yield b"\n]}\n"


def read_manifest(path: str) -> list[RecordFile]:
    """The shards as they were. Raises OSError, BeyondLimit or ValueError."""
    folder = os.path.dirname(path)

    def converted(value: dict[str, Any]) -> object:
        """Entries shrink as they are parsed. One that does not is judged once the version is."""
        if "record_bytes" in value:
            with contextlib.suppress(*_MALFORMED):
                return shard_of(value)
        return value

    def shard_of(entry: Any) -> RecordFile:
        shard = from_json(_resolved(entry["path"], folder), entry)
        shard.summary.pack()
        return shard

    document = read_json(path, limits.MANIFEST_BYTES, object_hook=converted)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it was not written by `guarded-bert manifest`")
    if document.get("version") != VERSION:
        raise ValueError(
            f"it has format version {document.get('version')!r}, and this release reads {VERSION}"
        )
    try:
        return [e if isinstance(e, RecordFile) else shard_of(e) for e in document["files"]]
    except _MALFORMED as error:
        raise ValueError(f"an entry is malformed ({type(error).__name__}: {error})") from error


def to_json(shard: RecordFile) -> dict[str, Any]:
    summary = shard.summary
    return {
        "size": shard.size,
        "records": summary.records,
        "checksum": f"{summary.checksum:016x}",
        "edges": None if shard.unreadable or shard.foreign else edges_of(shard),
        "compression": shard.compression,
        "gzip_members": shard.gzip_members,
        "record_bytes": summary.end,
        "first_example": summary.first_example,
        "oddities": {name: seen._asdict() for name, seen in summary.oddities.items()},
        "features": {name: _feature_json(feature) for name, feature in summary.features.items()},
    }


def from_json(path: str, entry: dict[str, Any]) -> RecordFile:
    if entry["compression"] not in (*COMPRESSIONS, None):
        raise ValueError("unknown compression")
    first = entry["first_example"]
    summary = Summary(
        end=int(entry["record_bytes"]),
        records=int(entry["records"]),
        checksum=int(entry["checksum"], 16),
        features={name: _feature(value) for name, value in entry["features"].items()},
        oddities={name: _seen(value) for name, value in entry["oddities"].items()},
        first_example=first and (int(first[0]), int(first[1])),
    )
    return RecordFile(
        path,
        int(entry["size"]),
        entry["compression"],
        summary,
        finished=True,
        edges=entry["edges"],
        gzip_members=int(entry["gzip_members"]),
    )


def _feature_json(feature: FeatureSummary) -> dict[str, Any]:
    return {
        "shapes": [
            {"type": kind, "length": length, **seen._asdict()}
            for (kind, length), seen in feature.shapes.items()
        ],
        "ranges": {
            kind: {"min": _extreme_json(low), "max": _extreme_json(high)}
            for kind, (low, high) in feature.ranges.items()
        },
        "nan": feature.nan and _extreme_json(feature.nan),
    }


def _feature(value: dict[str, Any]) -> FeatureSummary:
    return FeatureSummary(
        {(str(shape["type"]), int(shape["length"])): _seen(shape) for shape in value["shapes"]},
        {
            kind: (_extreme(ends["min"]), _extreme(ends["max"]))
            for kind, ends in value["ranges"].items()
        },
        value["nan"] and _extreme(value["nan"]),
    )


def _seen(value: dict[str, Any]) -> Seen:
    return Seen(*(int(value[key]) for key in Seen._fields))


def _extreme_json(extreme: Extreme) -> dict[str, Any]:
    value = (
        extreme.value if math.isfinite(extreme.value) else str(extreme.value)
    )  # JSON has no NaN.
    return {**extreme._asdict(), "value": value}


def _extreme(value: dict[str, Any]) -> Extreme:
    number = value["value"] if isinstance(value["value"], int) else float(value["value"])
    return Extreme(number, int(value["record"]), int(value["offset"]))


def _split_root(path: str) -> tuple[str, str]:
    """The scheme and host, if any, and the rest."""
    if not files.has_scheme(path):
        return "", path.replace(os.sep, "/")
    scheme, rest = path.split("://", 1)
    host, _, rest = rest.partition("/")
    return f"{scheme}://{host}", "/" + rest


def _relative(path: str, folder: str) -> str:
    root, rest = _split_root(files.absolute(files.on_this_machine(path) or path))
    folder_root, folder_rest = _split_root(files.on_this_machine(folder) or folder)
    return posixpath.relpath(rest, folder_rest) if root == folder_root else root + rest


def _resolved(path: str, folder: str) -> str:
    if files.has_scheme(path) or os.path.isabs(path):
        return path
    root, rest = _split_root(folder)
    return root + posixpath.normpath(posixpath.join(rest, path))
