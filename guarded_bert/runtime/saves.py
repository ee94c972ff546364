"""Reading back what a job has saved. A verdict holds only for files that nobody touched since."""

from __future__ import annotations

import dataclasses
import os
import threading
from typing import Collection, NamedTuple

from ..checkpoints.damage import checkpoint_faults
from ..findings import Finding, Policy, Report, attempt
from ..storage import files
from .background import BackgroundChecks

_CHECK_THE_DISK = (
    "check the space and health of that folder's disk; resume from an earlier checkpoint"
)


class _Save(NamedTuple):
    weights: Collection[str]  # The tensors that must be finite.
    policy: Policy
    versions: object
    doubt: str | None  # Why NaN weights need not stop the job.


class SavedCheckpoints:
    def __init__(self, background: BackgroundChecks) -> None:
        self._background = background
        self._waiting: dict[str, _Save] = {}
        self._is_reading = False
        self._lock = threading.Lock()

    def add(self, prefix: str, weights: Collection[str], policy: Policy, doubt: str | None) -> None:
        with self._lock:
            self._waiting[prefix] = _Save(weights, policy, _versions(prefix), doubt)
            was_reading, self._is_reading = self._is_reading, True
        start = self._background.start
        if not (was_reading or start("a saved checkpoint", self, policy, self._read_all)):
            self._read_all()

    def wait(self) -> None:
        """So that a job does not exit 0 on a broken checkpoint."""
        self._background.finish(self)

    def _read_all(self, _: object = None) -> None:
        while True:
            with self._lock:
                self._is_reading = bool(self._waiting)
                if not self._waiting:
                    return
                prefix = next(iter(self._waiting))
                save = self._waiting.pop(prefix)
            findings = attempt("a saved checkpoint", lambda: _verify(prefix, save))  # noqa: B023
            self._background.deliver(None, Report.of(findings, save.policy))


def just_saved(finding: Finding, doubt: str | None) -> Finding:
    finding = finding.noting("the job has just saved this")
    if finding.rule == "checkpoint-not-finite":
        return finding.softened(doubt) if doubt else finding
    if finding.rule == "unchecked":
        return finding
    if finding.rule == "unreadable-file":
        return finding.softened("a job may be allowed to write where it cannot read")
    return dataclasses.replace(finding, help=_CHECK_THE_DISK)


def _verify(prefix: str, save: _Save) -> list[Finding]:
    findings = checkpoint_faults(prefix, save.weights) if save.versions else []
    is_untouched = not findings or _versions(prefix) == save.versions
    return [just_saved(finding, save.doubt) for finding in findings if is_untouched]


def _versions(prefix: str) -> object:
    """None if the files are not here, as when a remote worker has saved them."""
    folder, name = os.path.split(prefix)
    names = [each for each in files.names_in(folder) if each.startswith(f"{name}.data-")]
    try:
        paths = [f"{prefix}.index", *(os.path.join(folder, each) for each in names)]
        return {path: files.status(path).version for path in paths} if names else None
    except OSError:
        return None
