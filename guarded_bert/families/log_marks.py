"""What BERT's scripts print, and what tells their logs from anyone else's."""

from __future__ import annotations

from .flags import CONFIG, DO_EVAL, DO_TRAIN, INIT, INPUT, OUTPUT, SIZES, STEPS, VOCABULARY_FILE
from .layouts import CANDIDATES, LENGTH, PREDICTIONS

_MODEL = (CONFIG, INIT, SIZES[LENGTH])
_JOB = (*_MODEL, OUTPUT, DO_TRAIN, DO_EVAL)

# The settings that each script has a flag for. Only pretraining's input flag names records.
SCRIPT_SETTINGS = {
    "run_pretraining.py": (*_JOB, INPUT, SIZES[PREDICTIONS], STEPS),
    "run_classifier.py": (*_JOB, VOCABULARY_FILE),
    "run_squad.py": (*_MODEL, OUTPUT, DO_TRAIN, VOCABULARY_FILE),
    "extract_features.py": (*_MODEL, VOCABULARY_FILE),
    "create_pretraining_data.py": (SIZES[LENGTH], SIZES[PREDICTIONS], VOCABULARY_FILE),
}
SCRIPTS_THAT_READ_TEXT = ("extract_features.py", "create_pretraining_data.py")

LOADED_MARK = "*INIT_FROM_CKPT*"
PRETRAINING_HEAD = "cls/predictions"

# The settings behind a feature's dimensions, the last dimension first.
SIZES_IN_SHAPES = {"input_ids": (LENGTH, CANDIDATES), "masked_lm_ids": (PREDICTIONS,)}

# What the data sets of GLUE and their like call the label's column.
LABEL_COLUMNS = "labels?|gold_label|quality|is_duplicate|score|class|category|target|sentiment"
