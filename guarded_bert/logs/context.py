"""What a log says about the job apart from its errors: flags, paths, shapes and results."""

from __future__ import annotations

import math
import re
from typing import Iterator, Sequence

from ..families.layouts import CANDIDATES, LENGTH, PREDICTIONS, layout_with
from ..families.variables import encoder_part
from ..findings import WARNING, Finding
from ..findings.rules import RULES
from ..findings.text import flag, fold_names, listing, plural
from .phrases import Found, phrase
from .symptoms import PATH_END

_FLAGS = (
    "input_file|bert_config_file|init_checkpoint|output_dir|vocab_file|"
    f"{LENGTH}|{PREDICTIONS}|{CANDIDATES}"
)
_PLACEHOLDERS = {
    "input_file": "YOUR_INPUT_PATTERN",
    "init_checkpoint": "YOUR_CHECKPOINT",
    "output_dir": "YOUR_OUTPUT_DIR",
    "bert_config_file": "YOUR_CONFIG",
    "vocab_file": "YOUR_VOCABULARY",
}
_METRIC = re.compile(r"(\w+)\s*=\s*(-?[\d.]+(?:e-?\d+)?|nan)")
_PREFIX = re.compile(r"(INFO:tensorflow:|[IWE]\d{4}\s[\d:.]+\s+\d+\s\S+\])")

CONTEXT = {
    "flag": phrase(
        "--",
        rf"""--(?P<name>{_FLAGS})[=\s](?P<value>'[^']{{1,999}}'|"[^"]{{1,999}}"|\S{{1,999}}?{PATH_END})""",
    ),
    "inputs": phrase(
        "Files",
        r"\*\*\* Input Files \*\*\*(?P<text>[\s\S]{0,4000}?)(?=WARNING|Using|\*\*\*|W\d{4}\s)",
    ),
    "model-dir": phrase("_model_dir", r"'_model_dir': '(?P<path>[^']{1,999})'"),
    "restored": phrase(
        "Restoring", r"Restoring parameters from (?P<path>[^\n]{1,400}?ckpt-(?P<step>\d{1,18}))"
    ),
    "shape": phrase(
        "shape",
        r"name = (?P<name>[^\s,]{1,200}?)(?P<variable>:0)?, shape = "
        r"\((?P<shape>[\d?,\sNone]{0,60})\)"
        r"(?P<loaded>, \*INIT_FROM_CKPT\*)?",
    ),
    "dense": phrase(
        "dense_keys",
        r"dense_keys=\[(?P<keys>[^\]]{0,999})\], dense_shapes=\[(?P<shapes>[\d\[\],\s]{0,999})\]",
    ),
    "reshape": phrase("reshape", r"Input to reshape is a tensor with"),
    "incompatible": phrase("ncompatible", r"Incompatible shapes|Matrix size-incompatible"),
    "untrained": phrase(
        "trained", r"Could not find trained model in model_dir(: (?P<path>[^\n,]{1,400}), running)?"
    ),
    "results": phrase(
        "dict",
        r"Saving dict for global step \d+:(?P<text>(,? \w{1,60} = "
        r"[-\w.]{1,30}?(?=,|\s|INFO|I\d{4}|$)){1,30})",
    ),
    "results-block": phrase("results", r"\*\*\* Eval results \*\*\*(?P<text>[\s\S]{0,2000})"),
    "results-bare": phrase(
        "global_step", r"(?P<text>global_step = 0(?![\d.])[\s\S]{0,200}?\bloss = [\d.]{1,20})"
    ),
    "verdict": phrase(
        "]: ",
        r"(?P<severity>error|warning)\[(?P<rule>[a-z-]{1,40})\]: "
        r"(?P<message>[^\n]{1,300}?)(?=\s\s-->|\s\snote:|\s\shelp:|\n|$)",
    ),
}


class LogContext:
    def __init__(self, found: Found) -> None:
        self._found = found
        self._shapes = self._feature_shapes()
        self.flags = self._flags()

    def variants(self, name: str) -> list[dict[str, str]]:
        return self._found[name].variants if name in self._found else []

    def check_command(self, needed: Sequence[str], known: dict[str, str]) -> str:
        """With the values that the log holds. A name in capitals is for the user to fill in."""
        values = {**known, **self.flags}
        if "input_file" in needed:
            needed = [*needed, CANDIDATES]
            layout = layout_with(self._shapes)
            values.update({"layout": layout.name} if layout else {})
            needed += ["layout"]
        values.setdefault(needed[0], _PLACEHOLDERS[needed[0]])
        words = [flag(name, values[name]) for name in dict.fromkeys(needed) if name in values]
        return " ".join(["guarded-bert check", *words])

    def reader_note(self) -> str:
        sizes = [
            f"{n} {self.flags[n]}" for n in (CANDIDATES, LENGTH, PREDICTIONS) if n in self.flags
        ]
        return f"the job ran with {listing(sizes)}" if sizes else ""

    def silent_failures(self) -> Iterator[Finding]:
        """Faults that raise nothing, and show only in ordinary log lines."""
        variables = [shape for shape in self.variants("shape") if "variable" in shape]
        loaded = {shape["name"] for shape in variables if "loaded" in shape}
        names = list(dict.fromkeys(shape["name"] for shape in variables))
        fresh = [name for name in names if name not in loaded]
        restored = self.variants("restored")
        yield from self._not_loaded(names, fresh)
        yield from self._results(supplied=bool(names) and not fresh)
        if loaded and restored and restored[0]["step"] == "0":
            yield Finding(
                "init-checkpoint-ignored",
                "a step-0 checkpoint in output_dir was restored in place of init_checkpoint",
                severity=WARNING,
                path=restored[0]["path"],
                notes=("the log cannot tell whether its weights are init_checkpoint's",),
            )
        if restored and (self.variants("reshape") or self.variants("incompatible")):
            yield Finding(
                "resume-mismatch",
                "shapes clashed after a restore, so output_dir probably holds another model",
                path=restored[-1]["path"],
                notes=("TensorFlow 2 restores a tensor of the wrong shape without a word",),
            )
        for verdict in self.variants("verdict"):
            if verdict["rule"] in RULES:
                note = "guarded_bert said so in this log, with the details"
                yield Finding(
                    verdict["rule"], verdict["message"], verdict["severity"], notes=(note,)
                )

    def _not_loaded(self, names: Sequence[str], fresh: Sequence[str]) -> Iterator[Finding]:
        random = [name for name, p in zip(fresh, map(encoder_part, fresh)) if p and not p.is_pooler]
        from_scratch = len(fresh) == len(names) and "init_checkpoint" not in self.flags
        pretraining = any(name.startswith("cls/predictions") for name in names)
        resumed = len(fresh) == len(names) and self.variants("restored") and from_scratch
        if random and not (from_scratch and pretraining) and not resumed:
            yield Finding(
                "weights-not-loaded",
                f"{plural(len(random), 'encoder variable')} did not load from a checkpoint",
                severity=WARNING if from_scratch else "",
                name=random[0],
                count=len(random),
                notes=(
                    f"without *INIT_FROM_CKPT*: {listing(fold_names(random, names))}",
                    "the log does not show whether init_checkpoint was given"
                    if from_scratch
                    else "",
                ),
            )

    def _results(self, supplied: bool) -> Iterator[Finding]:
        texts = [
            v.get("text", "")
            for n in ("results-bare", "results-block", "results")
            for v in self.variants(n)
        ]
        metrics = {
            key: value for text in texts for key, value in _METRIC.findall(_PREFIX.sub(" ", text))
        }
        loss = _number(metrics.get("loss"))
        if loss == 0 and all(
            _number(v) == 0 for k, v in metrics.items() if k.endswith(("loss", "accuracy"))
        ):
            yield Finding(
                "no-records",
                "every metric is 0.0, so the evaluation probably saw no batch",
                notes=("the log cannot tell empty files from a pattern that matched nothing",),
            )
            return
        classes = round(math.exp(loss)) if 0 < loss < 30 else 0
        at_chance = classes > 1 and abs(loss - math.log(classes)) < 0.05
        guessing = f"the loss of {loss:.4g} is about ln({classes}), a guess among {classes} classes"
        unrestored = self.variants("untrained")
        if not supplied and (unrestored or (metrics.get("global_step") == "0" and at_chance)):
            yield Finding(
                "untrained-model",
                "the model was probably evaluated with weights that were never trained",
                path=unrestored[0].get("path") if unrestored else None,
                notes=(
                    "output_dir held no checkpoint" if unrestored else "global_step is 0",
                    guessing if at_chance else "",
                    "that is fine only if init_checkpoint supplied every variable",
                ),
            )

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

    def _flags(self) -> dict[str, str]:
        flags = {}
        for name, dims in (("input_ids", (LENGTH, CANDIDATES)), ("masked_lm_ids", (PREDICTIONS,))):
            sizes = zip(dims, reversed(self._shapes.get(name, [])))
            flags.update({dim: size for dim, size in sizes if size.isdigit()})
        for inputs in self.variants("inputs")[:1]:
            lines = re.split(r"[\r\n]+", _PREFIX.sub("\n", inputs.get("text", "")))
            paths = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
            if 0 < len(paths) <= 8:
                flags["input_file"] = ",".join(paths)
        for folder in self.variants("model-dir")[:1]:
            flags["output_dir"] = folder["path"]
        for given in self.variants("flag"):
            flags[given["name"]] = given["value"].strip("'\"")
        return flags


def _number(text: str | None) -> float:
    try:
        return float((text or "").rstrip("."))
    except ValueError:
        return math.nan
