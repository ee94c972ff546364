"""A checkpoint, for `inspect`."""

from __future__ import annotations

import json
from typing import Iterator

from ..families.variables import LABELS, implied_sizes, is_slot
from ..findings.text import byte_size, clip, fold_layers, plural, shape_text
from ..weights.format.checkpoint import Checkpoint
from .table import table

_USUAL_HEAD_WIDTH = 64


def describe_checkpoint(checkpoint: Checkpoint) -> Iterator[str]:
    tensors = list(checkpoint.tensors.values())
    step, size = checkpoint.step(), byte_size(sum(tensor.size for tensor in tensors))
    saved_at = "no global_step" if step is None else f"step {step}"
    yield f"{checkpoint.prefix}: {plural(len(tensors), 'tensor')}, {size}, {saved_at}"
    yield ""
    alike: dict[tuple[str, str], list[str]] = {}
    for tensor in tensors:
        if not is_slot(tensor.name):
            alike.setdefault((tensor.dtype, shape_text(tensor.shape)), []).append(tensor.name)
    rows = [(clip(name), *kind) for kind, names in alike.items() for name in fold_layers(names)]
    yield from table(sorted(rows))
    slots = sum(is_slot(tensor.name) for tensor in tensors)
    yield f"  and {plural(slots, 'optimizer slot')}" if slots else "  and no adam_m or adam_v slots"
    sizes = implied_sizes((tensor.name, tensor.shape) for tensor in tensors)
    labels = sizes.pop(LABELS, None)
    if "hidden_size" in sizes:
        yield ""
        yield f"the config that fits: {json.dumps(sizes, sort_keys=True)}"
        heads, rest = divmod(sizes["hidden_size"], _USUAL_HEAD_WIDTH)
        yield "num_attention_heads leaves no trace in a checkpoint" + (
            f"; it is probably {heads}" if heads and not rest else ""
        )
    if labels:
        yield f"its head has {plural(labels, 'label')}"
