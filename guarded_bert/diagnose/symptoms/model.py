"""The model's config, its vocabulary and its labels, against the data."""

from __future__ import annotations

import re

from ...families import flags
from ...families.config import HEADS, SPECIAL_TOKENS, WIDTH
from ...families.layouts import LENGTH
from ...families.log_marks import LABEL_COLUMNS
from ..phrases import phrase
from .symptom import NUMBER, RECORDS, SHAPE, VOCABULARY, Symptom

_LENGTHS = (flags.CONFIG, flags.SIZES[LENGTH])
_TOO_LONG = "{length} is probably above {positions}"
_SHORTEN = "cut the sequences to the model's number of positions"
_BAD_LABEL = (
    rf"Received a label value of (?P<found>-?{NUMBER}) which is outside the valid range "
    rf"of \[0, (?P<expected>{NUMBER})\)"
)
# A traceback's last line of code looks a value up in a table of labels, and the error follows.
_LABEL_LOOKUP = (
    r"((label|tag)s?_?(map|dict|index|ids?|(2|to_)(id|idx|index)))"
    r"\[[^\n'\"]{1,80}\][^\n]{0,200}?[\s~^]{0,400}KeyError: "
)

SYMPTOMS = {
    "too-long": Symptom(
        "sequence-too-long",
        phrase(
            "Cannot",
            rf"Cannot use sequence length (?P<found>{NUMBER}) because the BERT model was "
            rf"only trained up to sequence length (?P<expected>{NUMBER})",
        ),
        "{length} is {found}, but {positions} is {expected}",
        help=f"{_SHORTEN}, {{expected}}",
    ),
    "paddings": Symptom(
        "sequence-too-long",
        phrase("Paddings", r"Paddings must be non-negative"),
        _TOO_LONG,
        perhaps=(_LENGTHS,),
        help=f"{_SHORTEN}, which is 512 for Google's BERT",
    ),
    "positions-assert": Symptom(
        "sequence-too-long",
        phrase(
            "Condition", r"Condition x <= y did not hold[\s\S]{0,300}?embeddings/assert_less_equal"
        ),
        _TOO_LONG,
        perhaps=(_LENGTHS,),
        help=f"{_SHORTEN}, which is 512 for Google's BERT",
    ),
    # A position is its own index. Below 10, a class or an id may be so by chance.
    "bad-position": Symptom(
        "sequence-too-long",
        phrase(
            "indices[",
            r"indices\[(\d{1,9},){0,4}(?P<position>\d{2,9})\] = (?P=position) is not in "
            rf"\[0, (?P<expected>{NUMBER})\)",
        ),
        "a sequence is probably longer than the model's {expected} positions",
        "the value that was looked up equals its own place in the sequence, as positions do",
        help="cut the sequences to {expected} tokens; a Hugging Face tokenizer does so with "
        "truncation=True, max_length={expected}",
    ),
    "negative-index": Symptom(
        "value-out-of-range",
        phrase(
            "indices[",
            rf"indices\[{SHAPE}\] = (?P<found>-{NUMBER}) is not in \[0, (?P<expected>{NUMBER})\)",
        ),
        "an id of {found} was looked up in a table of {expected} rows",
        "a negative id usually marks padding or an unknown token; no table has a row for it",
        perhaps=(RECORDS,),
        help="replace {found} with the id of the padding or unknown token, and mask the padding",
    ),
    "bad-index": Symptom(
        "value-out-of-range",
        phrase(
            "indices[",
            rf"indices\[{SHAPE}\] = (?P<found>-?{NUMBER}) is not in \[0, (?P<expected>{NUMBER})\)",
        ),
        "an id or position of {found} was looked up in a table of {expected} rows",
        "the log names neither the feature nor the file; most often, the vocabulary is larger "
        "than the model's",
        perhaps=((*RECORDS, flags.CONFIG), VOCABULARY),
        help="make the ids with the model's own vocabulary, or give the table more rows",
    ),
    "negative-label": Symptom(
        "value-out-of-range",
        phrase("outside", _BAD_LABEL.replace("-?", "-")),
        "a label is {found}, but the model has {expected} classes, counted from 0",
        "a negative label usually marks padding, or a token that the loss should skip",
        help="give SparseCategoricalCrossentropy ignore_class={found}, or mask these labels out "
        "before the loss; if {found} is a real class, number the labels from 0",
    ),
    "bad-label": Symptom(
        "value-out-of-range",
        phrase("outside", _BAD_LABEL),
        "a label is {found}, but the model has {expected} classes, counted from 0",
        help="number the labels from 0, or give the model's last layer more outputs",
    ),
    "heads": Symptom(
        "invalid-config",
        phrase(
            "multiple",
            r"hidden size \((?P<width>\d{1,9})\) is not a multiple of the number of "
            r"attention heads \((?P<heads>\d{1,9})\)",
        ),
        f"{HEADS} ({{heads}}) does not divide {WIDTH} ({{width}})",
        settled_by=(flags.CONFIG,),
    ),
    "json": Symptom(
        "invalid-config",
        phrase(
            "JSONDecodeError",
            r"JSONDecodeError: (?P<problem>[^\n]{1,80}?: line \d{1,9} column \d{1,9})",
        ),
        "the model config is probably not valid JSON ({problem})",
        "the log does not say which file was being read",
        (flags.CONFIG,),
    ),
    "special-token": Symptom(
        "vocab-mismatch",
        phrase(
            "KeyError",
            rf"KeyError: u?\W{{1,2}}(?P<name>{'|'.join(map(re.escape, SPECIAL_TOKENS))})",
        ),
        "the vocabulary lacks {name}",
        settled_by=VOCABULARY,
    ),
    "header-row": Symptom(
        "unknown-label",
        phrase("KeyError", rf"{_LABEL_LOOKUP}u?'(?P<name>(?i:{LABEL_COLUMNS}))'"),
        "a row has the label '{name}', so the file probably starts with a header row",
        "the script reads that row as an example",
        help="remove the header row, or make the script skip it",
    ),
    "other-label": Symptom(
        "unknown-label",
        phrase(
            "KeyError", rf"""{_LABEL_LOOKUP}u?(?P<name>'[^'\n]{{0,200}}'|"[^"\n]{{0,200}}"|-?\d+)"""
        ),
        "a row has the label {name}, which is not among the script's labels",
        "a header row, or labels in another column than the script reads, look the same",
    ),
}
