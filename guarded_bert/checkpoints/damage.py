"""Damage in a checkpoint's data shards, weighed by whether this run reads the tensors."""

from __future__ import annotations

import dataclasses
from typing import Collection, Iterator, Sequence

from ..findings import ERROR, Coverage, Finding, unchecked
from ..findings.failure import Failure, failed_to_check
from ..findings.text import fold_names, listing, plural
from ..storage import files, sniff
from ..storage.parallel import ordered_map, threads_to_ask
from .format import tensor_bytes
from .format.checkpoint import Checkpoint, Tensor
from .locate import DOWNLOAD_AGAIN, foreign, open_checkpoint, unreadable
from .renamed import renamed_shard


@dataclasses.dataclass
class DataCheck:
    """`needed` are the tensors that the run reads, and `weights` those that must be finite.

    With `thorough`, the others are verified too. A scalar may well be infinite, as a best loss
    so far is, so by default only tensors with a shape count as weights.
    """

    checkpoint: Checkpoint
    needed: Collection[str] | None = None
    weights: Collection[str] | None = None
    thorough: bool = False
    coverage: Coverage = dataclasses.field(default_factory=Coverage)

    def findings(self) -> list[Finding]:
        found: list[Finding] = []
        try:
            found.extend(self._findings())
        except OSError as error:
            path = str(error.filename or self.checkpoint.prefix)
            trouble = failed_to_check("the checkpoint's data", files.reason(error), path)
            found.append(unreadable(path, error) if files.is_lasting(error) else trouble)
        return found

    def _findings(self) -> Iterator[Finding]:
        tensors = list(self.checkpoint.tensors.values())
        numbers = sorted({piece.shard for tensor in tensors for piece in tensor.pieces})
        paths = [self.checkpoint.shard_path(number) for number in numbers]
        statuses = dict(zip(numbers, ordered_map(_status, paths, threads_to_ask(paths))))
        shards = {number: status for number, status in statuses.items() if status}
        sizes = {number: status.size if status else None for number, status in statuses.items()}
        lost = {
            tensor.name: tensor for tensor in tensors if _short_shard(tensor, sizes) is not None
        }
        if lost:
            yield self._truncated(list(lost.values()), sizes)
        present = [
            tensor
            for tensor in tensors
            if tensor.name not in lost and (self.thorough or self._is_needed(tensor))
        ]
        states = tensor_bytes.verify(self.checkpoint, present, shards, reuse=not self.thorough)
        self.coverage = Coverage(tensors=len(present))
        corrupt, not_finite, opaque = (
            [tensor for tensor in present if states.get(tensor.name) == state]
            for state in (tensor_bytes.CORRUPT, tensor_bytes.NOT_FINITE, tensor_bytes.OPAQUE)
        )
        if corrupt:
            note = "the index and the data are probably from different saves"
            yield self._about(
                "checkpoint-corrupt", "a checksum fails for", corrupt, DOWNLOAD_AGAIN
            ).noting(note if len(corrupt) == len(present) > 2 else "")
        not_finite = [tensor for tensor in not_finite if self._is_weight(tensor)]
        if not_finite:
            help = "the run that saved it had diverged; start from an earlier checkpoint"
            yield self._about("checkpoint-not-finite", "NaN or infinity is in", not_finite, help)
        if opaque:
            why = "their type has a checksum that only TensorFlow can compute"
            yield unchecked(self._names(opaque), why, self.checkpoint.prefix)

    def _truncated(self, lost: Sequence[Tensor], sizes: dict[int, int | None]) -> Finding:
        first = min(lost, key=lambda tensor: (not self._is_needed(tensor), min(tensor.pieces)))
        shard = _short_shard(first, sizes) or 0
        path, found = self.checkpoint.shard_path(shard), sizes[shard]
        pieces = (piece for tensor in self.checkpoint.tensors.values() for piece in tensor.pieces)
        expected = max(piece.offset + piece.size for piece in pieces if piece.shard == shard)
        kind = sniff.identify(files.read_range(path, 0, 4096)) if found else None
        if kind in (sniff.LFS_POINTER, sniff.WEB_PAGE):
            return self._weighed(foreign(path, kind or ""), lost)
        message = f"a checkpoint's data file is missing; it should have {expected:,} bytes"
        if found is not None:
            message = f"a checkpoint's data file has {found:,} bytes, but should have {expected:,}"
        earliest = min(lost, key=lambda tensor: min(tensor.pieces)).name
        finding = Finding(
            "checkpoint-truncated",
            message,
            path=path,
            name=earliest,
            expected=expected,
            found=found or 0,
            count=len(lost),
            notes=(
                f"this loses {len(lost):,} of {plural(len(self.checkpoint.tensors), 'tensor')}, "
                f"from {listing([earliest])} on",
            ),
            help=(found is None and renamed_shard(self.checkpoint, shard)) or DOWNLOAD_AGAIN,
        )
        return self._weighed(finding, lost)

    def _about(self, rule: str, lead: str, tensors: Sequence[Tensor], help: str) -> Finding:
        first = min(tensors, key=lambda tensor: not self._is_needed(tensor))
        finding = Finding(
            rule,
            f"{lead} {plural(len(tensors), 'tensor')} of the checkpoint: {self._names(tensors)}",
            path=self.checkpoint.shard_path(first.pieces[0].shard),
            name=first.name,
            count=len(tensors),
            help=help,
        )
        return self._weighed(finding, tensors)

    def _weighed(self, finding: Finding, tensors: Sequence[Tensor]) -> Finding:
        if any(map(self._is_needed, tensors)):
            return finding
        return finding.softened("this run reads none of those tensors")

    def _names(self, tensors: Sequence[Tensor]) -> str:
        return listing(fold_names((t.name for t in tensors), self.checkpoint.tensors), 3)

    def _is_needed(self, tensor: Tensor) -> bool:
        return self.needed is None or tensor.name in self.needed

    def _is_weight(self, tensor: Tensor) -> bool:
        return bool(tensor.shape) if self.weights is None else tensor.name in self.weights


def checkpoint_faults(
    prefix: str, weights: Collection[str] | None = None, *, reuse: bool = False
) -> list[Finding]:
    """What a read of the whole checkpoint finds wrong with it, or why that read failed."""
    checkpoint, findings = open_checkpoint(prefix)
    if checkpoint:
        findings = DataCheck(checkpoint, weights=weights, thorough=not reuse).findings()
    return [f for f in findings if f.severity == ERROR or isinstance(f, Failure)]


def checkpoint_errors(prefix: str, weights: Collection[str] | None = None) -> list[Finding]:
    return [finding for finding in checkpoint_faults(prefix, weights) if finding.severity == ERROR]


def _status(path: str) -> files.Status | None:
    try:
        return files.status(path)
    except FileNotFoundError:
        return None


def _short_shard(tensor: Tensor, sizes: dict[int, int | None]) -> int | None:
    for piece in tensor.pieces:
        size = sizes[piece.shard]
        if size is None or piece.offset + piece.size > size:
            return piece.shard
    return None
