"""The likely cause of a failure, from its log or from the text of its error."""

from __future__ import annotations

import dataclasses
import re
from typing import Iterable

from ..findings import ERROR, Finding
from ..findings.rules import RULES
from ..findings.text import clip, listing
from .context import CONTEXT, LogContext
from .phrases import Hits, find_phrases
from .symptoms import INIT, OUTPUT, RECORDS, SYMPTOMS, Symptom

GET_ESTIMATOR = "use TensorFlow 2.15 on Python 3.9 to 3.11, or 1.15 on Python 3.7"

_PHRASES = {**{name: symptom.phrase for name, symptom in SYMPTOMS.items()}, **CONTEXT}
_SILENT_SETTLED_BY = {
    "weights-not-loaded": INIT,
    "untrained-model": OUTPUT,
    "init-checkpoint-ignored": OUTPUT,
    "resume-mismatch": OUTPUT,
    "no-records": RECORDS,
}

# What a finding explains away, because TensorFlow prints it for the same fault.
_CONSEQUENCES = {
    "truncated-record": ("checkpoint-truncated", "input-ended-early"),
    "checkpoint-truncated": ("input-ended-early", "resume-mismatch", "init-checkpoint-ignored"),
    "checkpoint-corrupt": ("resume-mismatch", "init-checkpoint-ignored"),
    "resume-mismatch": ("init-checkpoint-ignored", "untrained-model"),
    "tpu-local-path": ("input-ended-early", "checkpoint-path"),
    "no-input-files": ("no-records", "input-ended-early"),
    "weights-not-loaded": ("untrained-model",),
    "wrong-compression": ("corrupt-record",),
}


def diagnose(chunks: Iterable[str]) -> list[Finding]:
    """One finding to a rule, the likeliest first."""
    found = find_phrases(chunks, _PHRASES)
    context = LogContext(found)
    by_rule: dict[str, Finding] = {}
    for name, symptom in SYMPTOMS.items():
        if name in found:
            by_rule.setdefault(symptom.rule, _finding(symptom, found[name], context))
    died_without_results = bool(by_rule) and not any(name.startswith("results") for name in found)
    for finding in context.silent_failures():
        if finding.rule == "untrained-model" and died_without_results:
            continue
        help = _help(finding, _SILENT_SETTLED_BY.get(finding.rule, ()), context)
        by_rule.setdefault(finding.rule, dataclasses.replace(finding, help=help))
    explained: set[str] = set()
    for rule in sorted(by_rule, key=lambda rule: rule != "truncated-record"):
        explained.update(() if rule in explained else _CONSEQUENCES.get(rule, ()))
    findings = [finding for rule, finding in by_rule.items() if rule not in explained]
    return sorted(findings, key=lambda finding: finding.severity != ERROR)


def _finding(symptom: Symptom, hits: Hits, context: LogContext) -> Finding:
    groups = {key: clip(" ".join(text.split()), 400) for key, text in hits.variants[0].items()}
    groups = {key: text.rstrip(",:;") for key, text in groups.items()}
    names = list(dict.fromkeys(variant["name"] for variant in hits.variants if "name" in variant))
    unsaid = [key for key in ("expected", "found") if key in groups and key not in symptom.message]
    finding = Finding(
        symptom.rule,
        re.sub(r"\{(\w+)\}", lambda match: groups.get(match.group(1), ""), symptom.message),
        path=groups.get("path"),
        offset=int(groups["offset"]) if "offset" in groups else None,
        name=groups.get("name"),
        expected=_value(groups.get("expected")),
        found=_value(groups.get("found")),
        count=hits.count,
        notes=(
            listing(f"{key}: {_value(groups[key])}" for key in unsaid),
            context.reader_note() if symptom.rule == "feature-length" else "",
            f"the same is said of {listing(names[1:])}" if names[1:] else "",
            symptom.note,
        ),
    )
    return dataclasses.replace(finding, help=_help(finding, symptom.settled_by, context))


def _value(text: str | None) -> object:
    if text is None or not re.fullmatch(r"-?[\d,\s]+", text):
        return text
    numbers = [int(number) for number in re.findall(r"-?\d+", text)]
    return numbers[0] if len(numbers) == 1 else numbers


def _help(finding: Finding, settled_by: tuple[str, ...], context: LogContext) -> str:
    if finding.rule == "tensorflow-version" and finding.name == "estimator":
        return GET_ESTIMATOR
    if finding.rule == "tensorflow-version":
        return "use TensorFlow 1.15, on Python 3.7 with protobuf<3.21"
    if not settled_by:
        fix = RULES[finding.rule].fix
        return fix[0].lower() + fix[1:].rstrip(".")
    known = {}
    if finding.path and settled_by[0] == "init_checkpoint":
        known["init_checkpoint"] = (
            re.sub(r"\.data-\d+-of-\d+$", "", finding.path)
            if finding.rule == "checkpoint-truncated"
            else finding.path
        )
    elif finding.path and finding.rule in ("no-input-files", "untrained-model"):
        known[settled_by[0]] = finding.path
    command = context.check_command(settled_by, known)
    if settled_by == OUTPUT:
        command += " --do_eval" if finding.rule == "untrained-model" else " --do_train"
    return f"to settle it, run `{command}`"
