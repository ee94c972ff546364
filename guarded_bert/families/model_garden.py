"""Model Garden's way from a name-based BERT checkpoint to one that its tasks load."""

from __future__ import annotations

from ..findings.text import flag
from .flags import CONFIG


def convert_for_model_garden(prefix: str = "YOUR_CHECKPOINT", config: str = "YOUR_CONFIG") -> str:
    """A help. Model Garden's fine-tuning tasks take the converted folder as it is."""
    words = [
        "python -m official.nlp.tools.tf2_bert_encoder_checkpoint_converter",
        flag(CONFIG.flag, config),
        flag("checkpoint_to_convert", prefix),
        flag("converted_checkpoint_path", "converted/bert_model.ckpt"),
    ]
    return f"run `{' '.join(words)}`, and start from the folder converted"
