"""What Hugging Face calls BERT's files and weights, and the config keys that other models add."""

from __future__ import annotations

import re

CONFIG_FILE, TOKENIZER_FILE, TOKENIZER_CONFIG_FILE = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
WEIGHTS_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
VOCABULARY_FILE = "vocab.txt"

# What Google's own downloads call theirs.
OUR_CONFIG_FILE, OUR_PREFIX = "bert_config.json", "bert_model.ckpt"

CONFIG_DEFAULTS = {"vocab_size": 30522, "type_vocab_size": 2}  # Where they differ from BERT's.
TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate")

# Keys that change what a model computes and that BERT's code never reads, with the values that
# amount to BERT. None always does.
BERT_VALUES: dict[str, tuple[object, ...]] = {
    "model_type": ("bert",),
    "position_embedding_type": ("absolute",),
    "layer_norm_eps": (1e-12,),
    "layer_norm_epsilon": (1e-12,),
    "is_decoder": (False,),
    "add_cross_attention": (False,),
    "tie_word_embeddings": (True,),
    "pruned_heads": ({},),
    "directionality": ("bidi",),
    "pooler_type": ("first_token_transform",),
    "relative_attention": (False,),
    "use_relative_position": (False,),
    "pre_layer_norm": (False,),
    "norm_first": (False,),
    "num_hidden_groups": (),
    "auto_map": (),  # The model is code that came with the download.
}
SAME_AS_WIDTH = ("embedding_size",)
RELATIVES_KEYS = ("num_hidden_groups", *SAME_AS_WIDTH)  # ALBERT's and ELECTRA's scripts read them.

# Held elsewhere in the same file, or no weights at all.
REDUNDANT = re.compile(r".*(_ids|predictions\.decoder\.weight)")

_RENAMINGS = (
    (r"^(?=(embeddings|encoder|pooler)\.)", "bert."),  # A bare encoder is saved without a scope.
    (r"layer\.(\d+)", r"layer_\1"),
    (r"LayerNorm\.weight$", "LayerNorm.gamma"),
    (r"LayerNorm\.bias$", "LayerNorm.beta"),
    (r"_embeddings\.weight$", "_embeddings"),
    (r"^qa_outputs\.", "cls.squad."),
    (r"(predictions|predictions\.decoder|seq_relationship|squad)\.bias$", r"\1.output_bias"),
    (r"\.decoder\.output_bias$", ".output_bias"),
    (r"(seq_relationship|squad)\.weight$", r"\1.output_weights"),
    (r"^classifier\.weight$", "output_weights"),
    (r"^classifier\.bias$", "output_bias"),
    (r"\.weight$", ".kernel"),
)


def tensorflow_name(name: str) -> str:
    for pattern, replacement in _RENAMINGS:
        name = re.sub(pattern, replacement, name)
    return name.replace(".", "/")


def is_transposed(tensorflow_name: str) -> bool:
    """PyTorch stores a dense layer as [outputs, inputs]."""
    return tensorflow_name.endswith("/kernel")
