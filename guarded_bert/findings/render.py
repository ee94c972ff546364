"""Formats findings as plain text."""

from __future__ import annotations

from typing import Sequence

from .finding import Finding
from .text import printable


def render(findings: Sequence[Finding], max_lines: int | None = None) -> str:
    """Returns the findings as text, shortened if needed to fit in `max_lines`.

    Notes are dropped first, then findings shrink to one line each, and last of all some are left
    out.
    """
    text = "\n\n".join("\n".join(_lines(finding)) for finding in findings)
    if max_lines is None or text.count("\n") < max_lines:
        return text
    for notes in (2, 1, 0):
        lines = [line for finding in findings for line in _lines(finding, notes)]
        if len(lines) <= max_lines:
            return "\n".join(lines)
    return _shrunk(findings, max_lines)


def _shrunk(findings: Sequence[Finding], max_lines: int) -> str:
    """Fits findings without notes in `max_lines`, shrinking the least severe to one line first."""
    blocks = [_lines(finding, 0) for finding in findings]
    for index in reversed(range(len(blocks))):
        if sum(map(len, blocks)) > max_lines:
            blocks[index] = [" ".join(line.strip() for line in blocks[index])]
    lines = [line for block in blocks for line in block]
    if len(lines) > max_lines:
        hidden = len(lines) - max_lines + 1
        lines[max_lines - 1 :] = [f"and {hidden} more; `guarded-bert check` lists them all"]
    return "\n".join(lines)


def _lines(finding: Finding, notes: int | None = None) -> list[str]:
    """Returns the lines of one finding, with at most `notes` of its notes."""
    lines = [f"{finding.severity}[{finding.rule}]: {finding.message}"]
    if finding.path is not None:
        place = [finding.path]
        if finding.record is not None:
            place.append(f"record {finding.record}")
        if finding.offset:
            place.append(f"offset {finding.offset}")
        lines.append(f"  --> {', '.join(place)}")
    lines += [f"  note: {note}" for note in finding.notes[:notes]]
    if finding.help:
        lines.append(f"  help: {finding.help}")
    return [printable(line) for line in lines]
