"""BERT's config keys and special tokens."""

from __future__ import annotations

from typing import NamedTuple

VOCABULARY, SEGMENTS, POSITIONS = TABLE_KEYS = (
    "vocab_size",
    "type_vocab_size",
    "max_position_embeddings",
)
WIDTH, INNER_WIDTH = "hidden_size", "intermediate_size"
DEPTH, HEADS, ACTIVATION = "num_hidden_layers", "num_attention_heads", "hidden_act"
DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob")
SPREAD = "initializer_range"
LABELS = "num_labels"  # No config holds it, but a head's shape does.

ACTIVATIONS = ("gelu", "relu", "tanh", "linear")

UNKNOWN, CLASS, SEPARATOR, MASK = SPECIAL_TOKENS = ("[UNK]", "[CLS]", "[SEP]", "[MASK]")
SENTENCEPIECE_UNKNOWN = "<unk>"  # As ALBERT spells it.

CONFIG_FILE = "bert_config.json"


class BertConfig(NamedTuple):
    """The defaults are the original's, down to its 16 segment types."""

    vocab_size: int
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    max_position_embeddings: int = 512
    type_vocab_size: int = 16
    initializer_range: float = 0.02
    num_hidden_groups: int | None = None  # Only ALBERT has it; its variables are not BERT's.
