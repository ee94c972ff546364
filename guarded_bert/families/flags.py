"""The settings of BERT's scripts, by the flags that they have there."""

from __future__ import annotations

from ..findings.advice import Setting
from .layouts import CANDIDATES, LENGTH, PREDICTIONS

INPUT = Setting("input_file", "the input")
EVAL_INPUT = Setting("eval_file", "the evaluation input")
CONFIG = Setting("bert_config_file", "the model config")
VOCABULARY_FILE = Setting("vocab_file", "the vocabulary")
LOWER_CASE = Setting("do_lower_case", "lower-casing")
INIT = Setting("init_checkpoint", "the initial checkpoint")
OUTPUT = Setting("output_dir", "the output folder")
DO_TRAIN = Setting("do_train", "training")
DO_EVAL = Setting("do_eval", "evaluation")
STEPS = Setting("num_train_steps", "the number of steps")
WARMUP_STEPS = Setting("num_warmup_steps", "the number of warm-up steps")
TRAIN_BATCH = Setting("train_batch_size", "the training batch size")
EVAL_BATCH = Setting("eval_batch_size", "the evaluation batch size")
PREDICT_BATCH = Setting("predict_batch_size", "the prediction batch size")
TPU_CORES = Setting("num_tpu_cores", "the number of TPU cores")

SIZES = {
    LENGTH: Setting(LENGTH, "the reader's length"),
    PREDICTIONS: Setting(PREDICTIONS, "the reader's number of predictions"),
    CANDIDATES: Setting(CANDIDATES, "the reader's number of candidates"),
}

# A flag of these names holds what it does in BERT, even if its value equals another setting's.
UNAMBIGUOUS_FLAGS = frozenset(
    "num_train_steps num_warmup_steps train_batch_size eval_batch_size predict_batch_size "
    "batch_size num_tpu_cores save_checkpoints_steps iterations_per_loop max_eval_steps "
    "hidden_size doc_stride max_query_length n_best_size max_answer_length".split()
)
