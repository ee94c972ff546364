"""Evaluation rows that are also training rows. Rows are compared whole, so the count is exact."""

from __future__ import annotations

import dataclasses
import math
import re
import time
from typing import Iterable, Iterator, Sequence

from ..families.flags import EVAL_INPUT, INPUT
from ..findings import NOTE, WARNING, Finding, unchecked
from ..findings.text import plural
from ..storage.limits import MIB
from .format.example import INT64, encode_feature
from .input_check import InputCheck
from .rules.tokenization import shown
from .scan.record_file import RecordFile
from .scan.sample import Row, rows
from .texts import Roles, texts_in

HELD_BYTES = 128 * MIB  # Of evaluation rows. The training files are read once for each such part.
_ENTRY_BYTES = 400
_SMALL_VALUES = 255  # A list that holds no more is a mask or a tag, and not text.
_NATURAL_SHARE = 0.01  # Real data sets repeat a few short texts.
_PACKED = re.compile(rb"\x1a[\x80-\xff]*[\0-\x7f]\n[\x80-\xff]*[\0-\x7f]")  # Two tags, two lengths.


@dataclasses.dataclass
class _Held:
    first: Row  # Without its features.
    copies: int = 0


def check_overlap(
    trained_on: InputCheck, evaluated_on: InputCheck, seconds: float = math.inf
) -> Iterator[Finding]:
    """Both have been reported on."""
    roles, vocabulary = trained_on.texts.roles, trained_on.vocabulary
    training, evaluation = _intact_files(trained_on), _intact_files(evaluated_on)
    # run_pretraining.py evaluates on its training files by design.
    by_design = roles.is_pretraining and shares_files(trained_on, evaluated_on)
    if by_design or not roles.tokens or roles.tokens != evaluated_on.texts.roles.tokens:
        return
    deadline, names = time.monotonic() + seconds, _text_features([*training, *evaluation], roles)
    total = shared = 0
    example: tuple[Row, Row] | None = None
    for part in _parts(_keyed(evaluation, names, deadline)):
        total += sum(held.copies for held in part.values())
        for key, row in _keyed(training, names, deadline):
            held = part.pop(key, None)
            if held:
                shared, example = shared + held.copies, example or (held.first, row)
            if not part:
                break
    is_whole = time.monotonic() < deadline
    if example:
        theirs, ours = example
        texts = [shown(text, vocabulary) for text, _ in texts_in(ours, roles, None)]
        example_note = f"this one is record {ours.record} of {ours.path}: {texts[0]}"
        finding = overlap_finding(shared, total, roles.tokens, example_note, is_whole=is_whole)
        yield dataclasses.replace(
            finding, path=theirs.path, record=theirs.record, offset=theirs.offset
        )
    elif not is_whole:
        why = f"the scan budget of {seconds:g} s ran out"
        help = f"run `guarded-bert check` with --{INPUT.flag} and --{EVAL_INPUT.flag}"
        finding = unchecked("the overlap of training and evaluation", why, help=help)
        yield dataclasses.replace(finding, severity=NOTE)


def overlap_finding(
    shared: int, total: int, name: str, example: str, *, is_whole: bool = True
) -> Finding:
    return Finding(
        "train-eval-overlap",
        f"{'' if is_whole else 'at least '}{shared:,} of {plural(total, 'evaluation row')} "
        f"({shared / total:.1%}) are also training rows",
        severity=WARNING if shared >= _NATURAL_SHARE * total else NOTE,
        name=name,
        found=round(shared / total, 4),
        count=shared,
        notes=(example,),
        help="take these rows out of one of the two sets, or the score will be too good",
    )


def shares_files(first: InputCheck, second: InputCheck) -> bool:
    ours, theirs = (set(c.file_set.identities.values()) for c in (first, second))
    return not ours.isdisjoint(theirs)


def _intact_files(check: InputCheck) -> list[RecordFile]:
    return [file for file in check.file_set.files.values() if file.known.examples]


def _text_features(files: Sequence[RecordFile], roles: Roles) -> list[str]:
    """The tokens, and any other text that both sets have: a query may recur with new passages."""
    summaries = [file.known for file in files]

    def is_text(name: str) -> bool:
        features = [summary.features.get(name) for summary in summaries]
        highs = [each.ranges[INT64][1].value for each in features if each and INT64 in each.ranges]
        return len(highs) == len(features) and max(highs, default=0) > _SMALL_VALUES

    lists = (name for name, (_, length) in roles.shapes.items() if length != 1)
    return list(dict.fromkeys([roles.tokens, *filter(is_text, lists)]))


def _keyed(
    files: Sequence[RecordFile], names: Sequence[str], deadline: float
) -> Iterator[tuple[bytes, Row]]:
    for row in (row for file in files for row in rows(file)):
        if time.monotonic() >= deadline:
            return
        parts = [_unpadded(row, name) for name in names]
        if parts[0]:  # All-zero rows only fill a last batch.
            yield b"\0\0".join(parts), row


def _unpadded(row: Row, name: str) -> bytes:
    """The packed values without their trailing zeros. Decoding them would take most of the time."""
    encoded = row.features.get(name, b"")
    start = _PACKED.match(encoded)
    if start is None:
        encoded = encode_feature(INT64, row.values(name))
        start = _PACKED.match(encoded)
    return encoded[start.end() :].rstrip(b"\0") if start else b""


def _parts(keyed: Iterable[tuple[bytes, Row]]) -> Iterator[dict[bytes, _Held]]:
    part: dict[bytes, _Held] = {}
    size = 0
    for key, row in keyed:
        if key not in part:
            part[key], size = _Held(row._replace(features={})), size + len(key) + _ENTRY_BYTES
        part[key].copies += 1
        if size >= HELD_BYTES:
            yield part
            part, size = {}, 0
    if part:
        yield part
