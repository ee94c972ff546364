"""Model Garden's way from a name-based BERT checkpoint to one that its tasks load."""

from __future__ import annotations

from ..findings.text import flag, quote
from .flags import CONFIG

_CONVERTER = "official.nlp.tools.tf2_bert_encoder_checkpoint_converter"


def convert_for_model_garden(prefix: str = "", config: str = "", folder: str = "") -> str:
    """Returns the help to convert a checkpoint: a command if all paths are known, else words.

    Model Garden's fine-tuning tasks take the converted `folder` as it is.
    """
    if not (prefix and config and folder):
        return (
            f"convert the checkpoint with Model Garden's module {_CONVERTER}, which also needs "
            "the model's config, and start from the folder that it writes"
        )
    words = [
        f"python -m {_CONVERTER}",
        flag(CONFIG.flag, config),
        flag("checkpoint_to_convert", prefix),
        flag("converted_checkpoint_path", f"{folder}/bert_model.ckpt"),
    ]
    return f"run `{' '.join(words)}`, and start from the folder {quote(folder)}"
