"""The shape of a symptom, and the pieces that their patterns share."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple, Tuple

from ...families import flags
from ...families.layouts import LENGTH, PREDICTIONS
from ...findings.advice import Setting
from ..phrases import Phrase

# A path ends at white space, or where a lost line break runs it into the next log line.
PATH_END = r"(?=[\s'\"]|INFO:|WARNING:|ERROR:|Traceback|[IWE]\d{4}\s|$)"
PATH = rf"(?P<path>\S{{1,400}}?){PATH_END}"
KEY = r"(?P<name>[^\s,]{1,200}?)"
NUMBER = r"\d{1,19}"
SHAPE = r"[\d,\s]{0,60}"

Check = Tuple[Setting, ...]  # What `guarded-bert check` needs. It must have the first.

RECORDS = (flags.INPUT, flags.SIZES[LENGTH], flags.SIZES[PREDICTIONS])
INIT = (flags.INIT, flags.CONFIG)
OUTPUT = (flags.OUTPUT, flags.CONFIG, flags.INIT)
VOCABULARY = (flags.VOCABULARY_FILE, flags.CONFIG)

# Texts say {output} where the script at hand has --output_dir, --model_dir or no flag at all.
NAMED_SETTINGS = {"output": flags.OUTPUT, "init": flags.INIT, "length": flags.SIZES[LENGTH]}


class Symptom(NamedTuple):
    rule: str
    phrase: Phrase
    message: str  # With the phrase's groups, and NAMED_SETTINGS, in braces.
    note: str = ""  # What the log cannot tell, or a common misreading.
    settled_by: Check = ()
    perhaps: tuple[Check, ...] = ()  # Of use only if the log shows that the job has such files.
    # Worded like the message, or made from the groups. Without this or a check, the rule's fix.
    help: str | Callable[[Mapping[str, str]], str] = ""
    severity: str = ""
    only_with: str = ""  # A phrase of the context, without which this symptom does not apply.
