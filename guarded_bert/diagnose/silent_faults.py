"""Faults that raise nothing, and show only in ordinary log lines taken together."""

from __future__ import annotations

import math
import re
from typing import Iterator, Sequence

from ..families import flags
from ..families.log_marks import LOADED_MARK, PRETRAINING_HEAD
from ..families.variables import encoder_part
from ..findings import WARNING, Finding
from ..findings.text import fold_names, listing, plural
from .context import LINE_PREFIX, LogContext
from .phrases import phrase
from .symptoms.symptom import INIT, OUTPUT, RECORDS

_METRIC = re.compile(r"""(\w+)(?:\s*=|["']:)\s*(?:np\.\w+\()?(-?[\d.]+(?:e-?\d+)?|nan)""")
_RESULTS = ("results-bare", "results-dict", "results-block", "results")

SETTLED_BY = {
    "weights-not-loaded": INIT,
    "untrained-model": OUTPUT,
    "init-checkpoint-ignored": OUTPUT,
    "resume-mismatch": OUTPUT,
    "no-records": RECORDS,
    "no-input-files": RECORDS,
}

SIGNS = {
    "restored": phrase(
        "Restoring", r"Restoring parameters from (?P<path>[^\n]{1,400}?ckpt-(?P<step>\d{1,18}))"
    ),
    "clash": phrase(
        "reshape|ncompatible",
        r"Input to reshape is a tensor with|Incompatible shapes|Matrix size-incompatible",
    ),
    "unrestored": phrase(
        "trained",
        r"Could not find trained model in model_dir"
        r"(: (?P<path>[^\n,]{1,400}), running)?",
    ),
    "results": phrase(
        "Saving dict",
        r"Saving dict for global step \d+:(?P<text>(,? [\w/]{1,60} = "
        r"[-\w.]{1,30}?(?=,|\s|INFO|I\d{4}|$)){1,30})",
    ),
    "results-block": phrase("results", r"\*\*\* Eval results \*\*\*(?P<text>[\s\S]{0,2000})"),
    "results-bare": phrase(
        "global_step =|global_step=",
        r"(?P<text>global_step = 0(?![\d.])[\s\S]{0,200}?\bloss = [\d.]{1,20})",
    ),
    "results-dict": phrase(
        "global_step'|global_step\"",
        r"""\{(?P<text>[^{}]{0,999}global_step["']: (np\.\w+\()?\d[^{}]{0,999})\}""",
    ),
}


def silent_faults(log: LogContext, crashed: bool) -> Iterator[Finding]:
    variables = [shape for shape in log.variants("shape") if "variable" in shape]
    loaded = {shape["name"] for shape in variables if "loaded" in shape}
    names = list(dict.fromkeys(shape["name"] for shape in variables))
    fresh = [name for name in names if name not in loaded]
    restored = log.variants("restored")
    if log.listed_inputs() == []:
        yield Finding("no-input-files", "the script's list of input files is empty")
    yield from _not_loaded(log, names, fresh)
    yield from _results(log, names, fresh, crashed)
    if loaded and restored and restored[0]["step"] == "0":
        yield Finding(
            "init-checkpoint-ignored",
            log.worded("a step-0 checkpoint in {output} was restored in place of {init}"),
            severity=WARNING,
            path=restored[0]["path"],
            notes=("the log cannot tell whether their weights are the same",),
        )
    if restored and log.variants("clash"):
        yield Finding(
            "resume-mismatch",
            log.worded("shapes clashed after a restore, so {output} probably holds another model"),
            path=restored[-1]["path"],
            notes=("TensorFlow 2 restores a tensor of the wrong shape without a word",),
        )


def _not_loaded(log: LogContext, names: Sequence[str], fresh: Sequence[str]) -> Iterator[Finding]:
    random = [name for name, p in zip(fresh, map(encoder_part, fresh)) if p and not p.is_pooler]
    from_scratch = len(fresh) == len(names) and not log.shows_flag(flags.INIT)
    pretraining = any(name.startswith(PRETRAINING_HEAD) for name in names)
    if random and not (from_scratch and (pretraining or log.variants("restored"))):
        yield Finding(
            "weights-not-loaded",
            f"{plural(len(random), 'encoder variable')} did not load from a checkpoint",
            severity=WARNING if from_scratch else "",
            name=random[0],
            count=len(random),
            notes=(
                f"without {LOADED_MARK}: {listing(fold_names(random, names))}",
                log.worded("the log does not show whether {init} was given") * from_scratch,
            ),
        )


def _results(
    log: LogContext, names: Sequence[str], fresh: Sequence[str], crashed: bool
) -> Iterator[Finding]:
    texts = [variant.get("text", "") for name in _RESULTS for variant in log.variants(name)]
    metrics = dict(pair for text in texts for pair in _METRIC.findall(LINE_PREFIX.sub(" ", text)))
    loss = _number(metrics.get("loss"))
    scores = (value for key, value in metrics.items() if key.endswith(("loss", "accuracy")))
    if loss == 0 and all(_number(score) == 0 for score in scores):
        yield Finding(
            "no-records",
            "every metric is 0.0, so the evaluation probably saw no batch",
            notes=("the log cannot tell empty files from a pattern that matched nothing",),
        )
        return
    unrestored = log.variants("unrestored")
    at_step_zero = unrestored or metrics.get("global_step") == "0"
    if not at_step_zero or (names and not fresh) or (crashed and not texts):
        return
    classes = round(math.exp(loss)) if 0 < loss < 30 else 0
    at_chance = classes > 1 and abs(loss - math.log(classes)) < 0.05
    yield Finding(
        "untrained-model",
        "the model was probably run with weights that were never trained",
        severity="" if unrestored or at_chance or fresh else WARNING,
        path=unrestored[0].get("path") if unrestored else None,
        notes=(
            log.worded("{output} held no checkpoint") if unrestored else "global_step is 0",
            f"the loss of {loss:.4g} is about ln({classes}), a guess among {classes} classes"
            * at_chance,
            f"without {LOADED_MARK}: {listing(fold_names(fresh, names))}"
            if fresh
            else log.worded("that is fine only if {init} supplied every variable"),
        ),
    )


def _number(text: str | None) -> float:
    try:
        return float((text or "").rstrip("."))
    except ValueError:
        return math.nan
