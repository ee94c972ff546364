"""What code bases call the features that hold a text and its label, and where special ids sit."""

from __future__ import annotations

from typing import NamedTuple

from .layouts import SEGMENT_IDS, TOKEN_IDS, TOKEN_MASK

TOKENS = (TOKEN_IDS, "input_word_ids", "token_ids", "tokens")
MASKS = (TOKEN_MASK, "attention_mask", "padding_mask", "mask")
SEGMENTS = (SEGMENT_IDS, "token_type_ids", "input_type_ids")
CLASS_LABELS = ("label_ids", "label", "labels")
ANSWER_STARTS, ANSWER_ENDS = "start_positions", "end_positions"

PREDICTED_AT, PREDICTED_IDS = "masked_lm_positions", "masked_lm_ids"
PREDICTION_WEIGHTS, NEXT_SENTENCE = "masked_lm_weights", "next_sentence_labels"

VOCABULARY_NAME = "vocab.txt"  # In the folder of a released model.
FINE_TUNING_BUFFER = 100  # The records that BERT's fine-tuning reader shuffles.


class Frame(NamedTuple):
    """The ids of [CLS], [SEP] and [MASK]."""

    first: int
    last: int
    mask: int


GOOGLES_FRAME, GOOGLES_UNKNOWN = Frame(101, 102, 103), 100  # In all of the released vocabularies.
USUAL_FRAMES = (GOOGLES_FRAME, Frame(2, 3, 4))  # The second is what tokenizer trainers give.
