"""Evaluating or predicting with weights that no training has touched."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from ..checkpoints.format.state_file import prefixes_in, step_in_name
from ..checkpoints.load_report import LoadReport, Pair, folded
from ..checkpoints.locate import open_checkpoint
from ..families.flags import DO_TRAIN, INIT, OUTPUT
from ..families.variables import Variable, encoder_part
from ..findings import Finding, Flags
from ..findings.advice import Change
from ..findings.text import listing
from ..storage import files
from .resuming import is_in

_MOST_CANDIDATES = 10


def check_trained(
    mode: str,
    fresh: Sequence[Variable],
    restored: str | None,
    variables: Sequence[Variable],
    loads: Sequence[LoadReport],
    folder: str | None,
    flags: Flags,
) -> Iterator[Finding]:
    """`fresh` load from no load. `restored` is a checkpoint of step 0, if the session has one."""
    # What starts at a constant among loaded variables, as a marker does, leaves them as they were.
    loaded = {name.rpartition("/")[0] for load in loads for name in load.loaded} - {""}
    fresh = [v for v in fresh if v.start == "random" or v.name.rpartition("/")[0] not in loaded]
    if not fresh and (variables or loads or restored or not folder):
        return
    why = f"{restored} was saved before any training" if restored else "there is nothing to restore"
    why += f", and {listing(s.path for s in loads)} does not supply these" if loads else ""
    nearby = _nearby(folder, variables, loads) if folder else []
    switch = flags.usual(DO_TRAIN)
    help = "train first" + (f", with --{switch}" if switch else "")
    if nearby and loads and not restored:
        help += f"; or probably {flags.advise(Change(INIT, loads[-1].path, nearby[0]))}"
    elif nearby and not is_in(folder, nearby[0]):
        help += f"; or probably {flags.advise(Change(OUTPUT, folder, os.path.dirname(nearby[0])))}"
    elif folder:
        help += f"; or point {flags.name(OUTPUT, folder)} at the trained model"
    finding = Finding(
        "untrained-model",
        f"the job would {mode} with untrained weights"
        + (f": {folded(fresh, variables)}" if fresh else ""),
        path=folder,
        name=fresh[0].name if fresh else None,
        count=len(fresh) or 1,
        notes=(why, f"trained checkpoints of this model: {listing(nearby, 3)}" if nearby else ""),
        help=help,
    )
    parts = [encoder_part(variable.name) for variable in fresh]
    only_pooler = parts and all(part and part.is_pooler for part in parts)
    yield finding.softened("only models with a pooled output use these") if only_pooler else finding


def _nearby(folder: str, variables: Sequence[Variable], loads: Sequence[LoadReport]) -> list[str]:
    folder = folder.rstrip("/")
    parent = os.path.dirname(folder)
    inside = [os.path.join(folder, name) for name in files.names_in(folder)[:50]]
    beside = [os.path.join(parent, name) for name in files.names_in(parent)[:200]]
    newest = (
        p for place in dict.fromkeys([folder, *inside, *beside]) for p in prefixes_in(place)[:1]
    )
    known = {load.path for load in loads}
    trained = [prefix for prefix in newest if step_in_name(prefix) and prefix not in known]
    return [prefix for prefix in trained[:_MOST_CANDIDATES] if _supplies(prefix, variables)]


def _supplies(prefix: str, variables: Sequence[Variable]) -> bool:
    checkpoint = open_checkpoint(prefix)[0]
    return checkpoint is not None and all(
        v.name in checkpoint.tensors and Pair(v, checkpoint.tensors[v.name]).fits
        for v in variables
        if v.trainable
    )
