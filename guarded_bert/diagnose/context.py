"""What a log says about the job apart from its errors: its script, flags, paths and shapes."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from ..families import flags as settings
from ..families.config import POSITIONS
from ..families.layouts import CANDIDATES, LAYOUTS, layout_with
from ..families.log_marks import (
    LOADED_MARK,
    OWN_RECORDS,
    SCRIPT_SETTINGS,
    SCRIPTS_THAT_READ_TEXT,
    SIZES_IN_SHAPES,
)
from ..findings import Flags
from ..findings.advice import Setting
from ..findings.text import flag, listing, quote
from .phrases import Found, phrase
from .symptoms.symptom import NAMED_SETTINGS, PATH_END, Check

LINE_PREFIX = re.compile(r"(INFO:tensorflow:|[IWE]\d{4}\s[\d:.]+\s+\d+\s\S+\])")

_PLACEHOLDERS = {
    settings.INPUT: "YOUR_INPUT_PATTERN",
    settings.INIT: "YOUR_CHECKPOINT",
    settings.OUTPUT: "YOUR_OUTPUT_DIR",
    settings.CONFIG: "YOUR_CONFIG",
    settings.VOCABULARY_FILE: "YOUR_VOCABULARY",
}
_SETTINGS = (*_PLACEHOLDERS, *settings.SIZES.values())
_FLAGS = "|".join(setting.flag for setting in _SETTINGS)
_SCRIPTS = "|".join(SCRIPT_SETTINGS)
_MOST_LISTED_FILES, _MOST_PATTERNS = 8, 64

CONTEXT = {
    "flag": phrase(
        _FLAGS,
        rf"""--(?P<name>{_FLAGS})[=\s](?P<value>'[^']{{1,999}}'|"[^"]{{1,999}}"|\S{{1,999}}?{PATH_END})""",
    ),
    "script": phrase(_SCRIPTS, rf"""(?<![\w-])(?P<name>{_SCRIPTS})(?=["\s])"""),
    "records": phrase(
        "ecord|ParseExample|ParseSingleExample",
        r"(?i:tf_?record)|Parse(Single)?Example",
    ),
    "inputs": phrase(
        "Files",
        r"\*\*\* Input Files \*\*\*(?P<text>[\s\S]{0,4000}?)"
        r"(?=WARNING|Using|Traceback|\*\*\*|W\d{4}\s)",
    ),
    "model-garden": phrase("official", r"\bofficial[/\\.](nlp|core|modeling)[/\\.]"),
    "unknown-epoch": phrase("/Unknown", r"\d/Unknown"),  # Keras's progress bar.
    "model-dir": phrase("_model_dir", r"'_model_dir': '(?P<path>[^']{1,999})'"),
    "shape": phrase(
        "shape",
        r"name = (?P<name>[^\s,]{1,200}?)(?P<variable>:0)?, shape = "
        rf"\((?P<shape>[\d?,\sNone]{{0,60}})\)(?P<loaded>, {re.escape(LOADED_MARK)})?",
    ),
    "dense": phrase(
        "dense_keys",
        r"dense_keys=\[(?P<keys>[^\]]{0,999})\], dense_shapes=\[(?P<shapes>[\d\[\],\s]{0,999})\]",
    ),
}


def as_pattern(paths: Sequence[str]) -> str:
    """A few files as they are, and many with a wildcard for the numbers in their names."""
    names = dict.fromkeys(paths)
    if len(names) > _MOST_LISTED_FILES:
        names = dict.fromkeys(re.sub(r"\d+(?=[^/]*$)", "*", path) for path in paths)
    return ",".join(list(names)[:_MOST_PATTERNS])


class LogContext:
    """`script` holds the flags of the program itself, where they are known and not only logged."""

    def __init__(self, found: Found, script: Flags | None, files: Mapping[str, str]) -> None:
        self._found = found
        self._shapes = self._feature_shapes()
        self._scripts = [variant["name"] for variant in self.variants("script")]
        self._script = script or Flags(self._logged_flags())
        self._files = files
        self.values = {**self._values(), **files}

    def variants(self, name: str) -> list[dict[str, str]]:
        return self._found[name].variants if name in self._found else []

    def worded(self, text: str, groups: Mapping[str, str] | None = None) -> str:
        """The text with its braces filled in. A setting gets a flag's name only if it has one."""
        words = {key: self._name(setting) for key, setting in NAMED_SETTINGS.items()}
        positions = POSITIONS if self.has(settings.CONFIG) else "the model's number of positions"
        words.update(groups or {}, positions=positions)
        return re.sub(r"\{(\w+)\}", lambda match: words.get(match.group(1), ""), text)

    def listed_inputs(self) -> list[str] | None:
        """The files under the script's "Input Files" heading, or None without that heading."""
        # With absl and TensorFlow both logging, the heading comes twice, and once with no list.
        texts = [inputs.get("text", "") for inputs in self.variants("inputs")]
        lines = re.split(r"[\r\n]+", LINE_PREFIX.sub("\n", "\n".join(texts[:2])))
        return list(dict.fromkeys(filter(None, map(str.strip, lines)))) if texts else None

    def has(self, setting: Setting) -> bool:
        """Whether the job is seen to have such a file."""
        if setting == settings.INPUT and setting.flag not in self._files:
            return not self._reads_text() and bool(
                self.variants("records") or self.variants("inputs")
            )
        return setting.flag in self.values or self._script.usual(setting) is not None

    def check_command(self, needed: Check, known: Mapping[str, str]) -> str:
        """With the values that the log holds. A name in capitals is for the user to fill in."""
        values = {needed[0].flag: _PLACEHOLDERS[needed[0]], **known, **self.values}
        names = [setting.flag for setting in needed]
        if settings.INPUT in needed:
            layout = layout_with(self._shapes)
            values.update({"layout": layout.name} if layout else {})
            names += [CANDIDATES, "layout"]
        words = [flag(name, values[name]) for name in dict.fromkeys(names) if name in values]
        return " ".join(["guarded-bert check", *words])

    def inspect_command(self) -> str:
        pattern = self.values.get(settings.INPUT.flag, _PLACEHOLDERS[settings.INPUT])
        return f"guarded-bert inspect {quote(pattern)}"

    def shows_reader(self, rule: str, feature: str | None) -> bool:
        """Whether `check` can be told what the reader expected of this feature."""
        if rule == "missing-feature":
            return layout_with(self._shapes) is not None
        slots = [s for layout in LAYOUTS.values() for s in layout.slots if s.name == feature]
        return any(
            rule == "feature-type" or all(dim in self.values for dim in slot.dims) for slot in slots
        )

    def reader_note(self) -> str:
        sizes = [
            f"{self._name(setting)} {self.values[setting.flag]}"
            for setting in settings.SIZES.values()
            if setting.flag in self.values
        ]
        return f"the job ran with {listing(sizes)}" if sizes else ""

    def _name(self, setting: Setting) -> str:
        return self._script.usual(setting) or setting.words

    def _reads_text(self) -> bool:
        return any(name in SCRIPTS_THAT_READ_TEXT for name in self._scripts[:1])

    def _logged_flags(self) -> dict[str, str]:
        """The flags that the log shows, and without values those of a script that it names."""
        flags = {s.flag: "" for name in self._scripts[:1] for s in SCRIPT_SETTINGS[name]}
        return {**flags, **{v["name"]: v["value"].strip("'\"") for v in self.variants("flag")}}

    def _values(self) -> dict[str, str]:
        """By the flags that `check` has for them."""
        values = {}
        for name, dims in SIZES_IN_SHAPES.items():
            sizes = zip(dims, reversed(self._shapes.get(name, [])))
            values.update({dim: size for dim, size in sizes if size.isdigit()})
        for logged in self.variants("model-dir")[:1]:
            values[settings.OUTPUT.flag] = logged["path"]
        for setting in _SETTINGS:
            value = (self._script.values or {}).get(self._script.usual(setting) or "")
            if value and isinstance(value, (str, int)):
                values[setting.flag] = str(value)
        folder = values.get(settings.OUTPUT.flag)
        own = OWN_RECORDS.get("".join(self._scripts[:1]))
        listed = as_pattern(self.listed_inputs() or [])
        if folder and own:
            values[settings.INPUT.flag] = f"{folder.rstrip('/')}/{own}"
        elif listed:
            values.setdefault(settings.INPUT.flag, listed)
        return values

    def _feature_shapes(self) -> dict[str, list[str]]:
        """As the reader expected them, without the batch."""
        shapes = {}
        for dense in self.variants("dense"):
            keys = re.findall(r"[\w/]+", dense.get("keys", ""))
            for key, shape in zip(keys, re.findall(r"\[([\d,\s]*)\]", dense.get("shapes", ""))):
                shapes[key] = re.findall(r"\d+", shape)
        for entry in self.variants("shape"):
            if "variable" not in entry:
                shapes[entry["name"]] = re.findall(r"\d+|\?|None", entry.get("shape", ""))[1:]
        return shapes
