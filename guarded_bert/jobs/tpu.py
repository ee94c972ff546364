"""What a TPU job gets wrong before it connects. Nothing here contacts a TPU."""

from __future__ import annotations

import re
from typing import Iterator, Mapping, Sequence

from ..findings import Finding
from ..findings.text import flag, listing
from ..storage import files

_THIS_MACHINE = re.compile(r"local|(grpc://)?(localhost|127\.[\d.]+|\[::1\])(:\d+)?")


def is_remote(address: str | None) -> bool:
    """Whether a TPU's name or address means another machine. A TPU VM reads its own disk."""
    return bool(address) and not _THIS_MACHINE.fullmatch(address or "")


def check_paths(paths: Mapping[str, Sequence[str]]) -> Iterator[Finding]:
    """`paths` are those that the TPU must read or write, by the setting that gave them."""
    local = {
        name: [path for path in given if files.on_this_machine(path)]
        for name, given in paths.items()
    }
    local = {name: found for name, found in local.items() if found}
    if local:
        yield Finding(
            "tpu-local-path",
            f"a remote TPU cannot read this machine's disk, where {listing(local)} "
            + ("is" if len(local) == 1 else "are"),
            path=next(iter(local.values()))[0],
            count=sum(map(len, local.values())),
            notes=tuple(f"{name}: {listing(found, 3)}" for name, found in local.items()),
            help="copy them to a Cloud Storage bucket, and pass their paths there",
        )


def check_batches(batches: Mapping[str, int], cores: int) -> Iterator[Finding]:
    wrong = {name: size for name, size in batches.items() if size % cores}
    if wrong:
        name, size = next(iter(wrong.items()))
        nearest = [valid for valid in (size // cores * cores, (size // cores + 1) * cores) if valid]
        fixes = (flag(name, max(size // cores, 1) * cores) for name, size in wrong.items())
        yield Finding(
            "tpu-batch-size",
            f"{listing(f'{name} ({size})' for name, size in wrong.items())} "
            f"cannot be divided among {cores} TPU cores",
            name=name,
            expected=nearest,
            found=size,
            count=len(wrong),
            notes=(f"the nearest that can: {listing(nearest)}",),
            help=f"pass {' '.join(fixes)}",
        )
