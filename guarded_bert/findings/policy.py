"""How strict the guard is, and how long it may take."""

from __future__ import annotations

import dataclasses
import os
from typing import Collection, Iterable, Mapping

from .failure import Failure
from .finding import NOTE, SEVERITIES, Finding
from .rules import RULES, unknown_rule

IGNORE = "ignore"


@dataclasses.dataclass(frozen=True)
class Policy:
    """Settings for every guard.

    Attributes:
        severity: rule id to "error", "warning", "note" or "ignore".
        ignore: rule ids to leave out altogether.
        scan_seconds: how long a job waits for its records to be read. The hook reads the rest in
            the background. Sizes, and the heads and tails of local files, get 2 s at least.
        damage_budget: the share of the data, from 0 to 1, that may be lost to damaged shards. With
            one, all records are read before the job starts, whatever the other budgets.
        stall_seconds: how long a step may take before the hook warns.
        remote_bytes: how much a job may fetch of each input on remote storage, to check it.
    """

    severity: Mapping[str, str] = dataclasses.field(default_factory=dict)
    ignore: Collection[str] = ()
    scan_seconds: float = 30.0
    damage_budget: float = 0.0
    stall_seconds: float = 600.0
    remote_bytes: float = 2e9

    def __post_init__(self) -> None:
        ignore = _split(self.ignore) if isinstance(self.ignore, str) else self.ignore
        object.__setattr__(self, "ignore", tuple(ignore))
        for rule in (*self.severity, *self.ignore):
            if rule not in RULES:
                raise ValueError(unknown_rule(rule))
        for level in self.severity.values():
            if level not in (*SEVERITIES, IGNORE):
                raise ValueError(f"a severity is error, warning, note or ignore, not {level!r}")
        if not 0 <= self.damage_budget < 1:
            raise ValueError(f"the damage budget is a share below 1, not {self.damage_budget}")
        if not self.scan_seconds >= 0:
            raise ValueError(f"the scan budget is 0 seconds or more, not {self.scan_seconds}")
        if not self.remote_bytes >= 0:
            raise ValueError(f"remote_bytes is 0 or more, not {self.remote_bytes}")
        if not self.stall_seconds > 0:
            raise ValueError(f"stall_seconds must be above 0, not {self.stall_seconds}")

    def apply(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings at the severity that this policy and the environment give them."""
        ignored = {*self.ignore, *_ignored_by_environment()}
        weighed = []
        for finding in findings:
            level = self.severity.get(finding.rule, finding.severity)
            if level != IGNORE and finding.rule not in ignored:
                # A note, such as that a job resumes, reports no fault that could be made worse.
                level = NOTE if finding.severity == NOTE else level
                weighed.append(dataclasses.replace(finding, severity=level))
            elif isinstance(finding, Failure):  # It must not pass for a check that was made.
                weighed.append(dataclasses.replace(finding, severity=NOTE))
        return weighed


def guards_disabled() -> bool:
    """Whether GUARDED_BERT_DISABLE has switched off every guard on a job."""
    return os.environ.get("GUARDED_BERT_DISABLE", "").strip().lower() in ("1", "true", "yes")


def _ignored_by_environment() -> list[str]:
    rules = _split(os.environ.get("GUARDED_BERT_IGNORE", ""))
    for rule in rules:
        if rule not in RULES:  # A typo here must not end a healthy job.
            from .log import warn_once  # `check` starts without the logging module.

            warn_once(f"GUARDED_BERT_IGNORE: {unknown_rule(rule)}")
    return rules


def _split(rules: str) -> list[str]:
    return [rule.strip() for rule in rules.split(",") if rule.strip()]
