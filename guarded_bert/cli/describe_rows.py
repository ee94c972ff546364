"""Single records, for `inspect`: as text if there is a vocabulary."""

from __future__ import annotations

import itertools
from typing import Iterator

from ..families import text_features as names
from ..families.config import SEPARATOR
from ..findings.text import clip
from ..records.format import example
from ..records.input_check import InputCheck
from ..records.scan.sample import Row, rows
from ..records.texts import Text, Vocabulary, texts_in
from .terminal import UsageError

_PREDICTIONS = (names.PREDICTED_AT, names.PREDICTED_IDS, names.PREDICTION_WEIGHTS)


def describe_rows(check: InputCheck, first: int, count: int) -> Iterator[str]:
    for row in itertools.islice(_from(check, first), count):
        yield from ("", f"record {row.record} of {row.path}")
        roles, vocabulary, shown = check.texts.roles, check.vocabulary, set()
        for text, width in texts_in(row, roles, check.texts.split) if vocabulary.tokens else ():
            parts = _segments(text, vocabulary)
            padding = (width or len(text.ids)) - len(text.ids)
            parts[-1] += f" (+{padding} padding)" if padding else ""
            yield from (f"  {part}" for part in parts)
            shown |= {roles.tokens, *_PREDICTIONS, roles.mask if width else ""}
            shown |= {roles.segments} if len(parts) >= len(set(text.segments)) else set()
        for name in sorted(set(row.features) - shown):
            values = " ".join(map(str, example.decode(row.features[name])[1]))
            yield f"  {clip(name, 60)}: {clip(values, 1100)}"


def _from(check: InputCheck, number: int) -> Iterator[Row]:
    files, left = list(check.file_set.files.values()), number
    while files and left >= files[0].summary.records:
        left -= files.pop(0).summary.records
    if not files:
        raise UsageError(f"there is no record {number}: the last intact one is {number - left - 1}")
    later = itertools.dropwhile(lambda row: (row.record or 0) < left, rows(files[0]))
    row = next(later, None)
    if row is None or row.record != left:
        raise UsageError(f"record {number} is not an Example")
    return itertools.chain([row], later, *map(rows, files[1:]))


def _segments(text: Text, vocabulary: Vocabulary) -> list[str]:
    """A line for each segment. A predicted token has its answer in braces; a span, brackets."""
    words = [vocabulary.word(id_) for id_ in text.ids]
    breaks = [
        at
        for at in range(1, len(words))
        if text.segments[at] != text.segments[at - 1] and words[at - 1] == SEPARATOR
    ]
    for at, stand_in in text.hidden.items():
        words[at] = f"{vocabulary.word(stand_in)}{{{words[at]}}}"
    for start, end in zip(*map(text.row.values, (names.ANSWER_STARTS, names.ANSWER_ENDS))):
        if 0 < start <= end < len(words):
            words[start] = f"<<{words[start]}"
            words[end] += ">>"
    spans = zip([0, *breaks], [*breaks, len(words)])
    return [
        (f"segment {text.segments[start]}: " if breaks else "") + " ".join(words[start:end])
        for start, end in spans
    ]
