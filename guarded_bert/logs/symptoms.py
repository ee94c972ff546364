"""TensorFlow's error texts across versions, and what each means, the likeliest causes first."""

from __future__ import annotations

from typing import NamedTuple

from .phrases import Phrase, phrase

# A path ends at white space, or where a lost line break runs it into the next log line.
PATH_END = r"(?=[\s'\"]|INFO:|WARNING:|ERROR:|Traceback|[IWE]\d{4}\s|$)"
_PATH = rf"(?P<path>\S{{1,400}}?){PATH_END}"
_KEY = r"(?P<name>[^\s,]{1,200}?)"
_NUMBER = r"\d{1,19}"
_SHAPE = r"[\d,\s]{0,60}"

RECORDS = ("input_file", "max_seq_length", "max_predictions_per_seq")
INIT = ("init_checkpoint", "bert_config_file")
OUTPUT = ("output_dir", "bert_config_file", "init_checkpoint")

_NO_FILE = "the log does not say which file"
_NO_LENGTH = "the log says neither the records' length nor the file; which key it names is chance"
_NO_CHECKPOINT = (
    "the log does not name the file: it is output_dir's checkpoint if there "
    "is one, else init_checkpoint"
)
_OUTPUT_DIR = "this is the checkpoint in output_dir; init_checkpoint is not even read"


class Symptom(NamedTuple):
    rule: str
    phrase: Phrase
    message: str  # With the phrase's groups in braces.
    note: str = ""  # What the log cannot tell, or a common misreading.
    settled_by: tuple[str, ...] = ()  # The flags that `check` needs; it must have the first.


SYMPTOMS = {
    "no-files-1": Symptom(
        "no-input-files",
        phrase(
            "conversion", r"Tensor conversion requested dtype string for Tensor with dtype float32"
        ),
        "the list of input files was probably empty",
        "an empty list becomes a float tensor; the log does not say which pattern matched nothing",
        RECORDS,
    ),
    "no-files-2": Symptom(
        "no-input-files",
        phrase("tf.string", r"must (contain|be a `tf\.data\.Dataset` of) `tf\.string` elements"),
        "the list of input files was probably empty",
        "an empty list becomes a float tensor; the log does not say which pattern matched nothing",
        RECORDS,
    ),
    "no-files-matched": Symptom(
        "no-input-files",
        phrase("matched", rf"No files matched pattern: {_PATH}"),
        "an input pattern matched no file",
        settled_by=RECORDS,
    ),
    "file-not-found": Symptom(
        "no-input-files",
        phrase("directory", r"; No such file or directory[\s\S]{0,300}?Iterator"),
        "an input file does not exist",
        settled_by=RECORDS,
    ),
    "missing-name": Symptom(
        "tensorflow-version",
        phrase(
            "attribute",
            r"module \W{1,2}tensorflow[\w.]{0,40}\W{1,2} has no attribute \W{1,2}(?P<name>contrib|"
            r"estimator|flags|app|logging|gfile|python_io|Session|placeholder|get_variable|layers|"
            r"variable_scope|Optimizer|FixedLenFeature|ConfigProto|set_random_seed)\b",
        ),
        "the script needs tf.{name}, which this TensorFlow does not have",
    ),
    "missing-module": Symptom(
        "tensorflow-version",
        phrase(
            "name",
            r"(No module named \W{0,2}tensorflow(\.python|\.compat\.v1)?[._]|cannot import "
            r"name \W{0,2}"
            r"(?=\w+\W{0,2} from \W{0,2}tensorflow))(?P<name>contrib|estimator)\b",
        ),
        "the script needs tf.{name}, which this TensorFlow does not have",
    ),
    "local-path": Symptom(
        "tpu-local-path",
        phrase(
            "[local]",
            r"File system scheme \W{1,2}\[local\]\W{1,2} not implemented( \(file: "
            r"\W{1,2}(?P<path>[^'\\]{1,400}))?",
        ),
        "a remote TPU was given a path on this machine",
    ),
    "tpu-batch": Symptom(
        "tpu-batch-size",
        phrase(
            "divisible",
            rf"batch size (?P<found>{_NUMBER}) must be divisible by number of "
            rf"(replicas|shards) (?P<cores>{_NUMBER})",
        ),
        "a batch of {found} cannot be divided among {cores} TPU cores",
    ),
    "wrong-count": Symptom(
        "feature-length",
        phrase(
            "!=",
            rf"Key: {_KEY}[.,]( Index: \d+\.)? Number of \w+ values != expected\. [Vv]alues size: "
            rf"(?P<found>{_NUMBER}) but output shape: \[(?P<expected>{_SHAPE})\]",
        ),
        "records hold {found} values of {name}, but the reader expects [{expected}]",
        _NO_FILE,
        RECORDS,
    ),
    "cannot-parse": Symptom(
        "feature-length",
        phrase(
            "serialized", rf"Key: {_KEY}[.,]( Index: \d+\.)? Can\S{{1,6}}t parse serialized Example"
        ),
        "the length of {name} in the records differs from the reader's",
        _NO_LENGTH,
        RECORDS,
    ),
    "wrong-count-cut": Symptom(
        "feature-length",
        phrase("!=", r"Number of \w{1,8} values != expected"),
        "the length of a feature in the records differs from the reader's",
        _NO_FILE,
        RECORDS,
    ),
    "required": Symptom(
        "missing-feature",
        phrase(
            "required", rf"Feature: {_KEY} (\(data type: \w+\) )?is required but could not be found"
        ),
        "the records lack {name}, so they were probably written for another task",
        "the log does not say what the records do hold",
        RECORDS,
    ),
    "types": Symptom(
        "feature-type",
        phrase(
            "types",
            rf"Key: {_KEY}[.,]( Index: \d+\.)? Data types don\S{{1,6}}t match(\. Data type: "
            r"(?P<found>\w+?) but expected type: (?P<expected>int64|float|string))?",
        ),
        "{name} is stored with another type than the reader expects",
        _NO_FILE,
        RECORDS,
    ),
    "unparsable": Symptom(
        "not-an-example",
        phrase("parse", r"Could not parse example input"),
        "a record's payload is not a tf.train.Example",
        _NO_FILE,
        RECORDS,
    ),
    "cut-record": Symptom(
        "truncated-record",
        phrase("truncated", rf"truncated record at (?P<offset>{_NUMBER})"),
        "a record file ends inside the record at offset {offset}",
        f"{_NO_FILE}; it is one that is only a little longer than that offset",
        RECORDS,
    ),
    "header-check": Symptom(
        "wrong-compression",
        phrase("incorrect", r"incorrect header check"),
        "the reader expects a compression that a file does not have",
        _NO_FILE,
        RECORDS,
    ),
    "bad-start": Symptom(
        "not-a-tfrecord",
        phrase("corrupted", r"corrupted record at (?P<offset>0)(?!\d{1,3}\b)"),
        "an input file is not a TFRecord file, or it is compressed",
        f"{_NO_FILE}, nor which of the two it is",
        RECORDS,
    ),
    "bad-record": Symptom(
        "corrupt-record",
        phrase("corrupted", r"corrupted record at (?P<offset>[1-9]\d{0,18})"),
        "a record fails its checksum at offset {offset}",
        f"{_NO_FILE}, nor whether the fault was transient",
        RECORDS,
    ),
    "bad-stream": Symptom(
        "corrupt-record",
        phrase("inflate", r"inflate\(\) failed with error -\d(?!: incorrect header)"),
        "a compressed record file cannot be inflated",
        _NO_FILE,
        RECORDS,
    ),
    "restore-shape": Symptom(
        "resume-mismatch",
        phrase(
            "Assign",
            r"Assign requires shapes of both tensors to match(\. lhs shape= "
            rf"\[(?P<expected>{_SHAPE})\] rhs shape= \[(?P<found>{_SHAPE})\])?",
        ),
        "output_dir holds a checkpoint of another model",
        _OUTPUT_DIR,
        OUTPUT,
    ),
    "restore-key": Symptom(
        "resume-mismatch",
        phrase("found", rf"Key (?!_CHECKPOINTABLE){_KEY} not found in checkpoint"),
        "output_dir holds a checkpoint without {name}: another model's, or a pretrained one",
        _OUTPUT_DIR,
        OUTPUT,
    ),
    "restore-graph": Symptom(
        "resume-mismatch",
        phrase(
            "mismatch",
            r"due to a mismatch between the current graph and the graph from the checkpoint",
        ),
        "output_dir holds a checkpoint of another model",
        _OUTPUT_DIR,
        OUTPUT,
    ),
    "init-shape": Symptom(
        "variable-mismatch",
        phrase(
            "match",
            rf"Shape of variable {_KEY}(:0)? \(\((?P<expected>{_SHAPE})\)\) doesn\S{{1,6}}t "
            rf"match with shape of tensor \S{{1,200}} \(\[(?P<found>{_SHAPE})\]",
        ),
        "{name} is [{expected}] in the model, but [{found}] in init_checkpoint",
        "TensorFlow names only the first variable that differs",
        INIT,
    ),
    "init-shape-cut": Symptom(
        "variable-mismatch",
        phrase("match", r"doesn\S{1,6}t match with shape of tensor"),
        "the config describes another model than init_checkpoint holds",
        settled_by=INIT,
    ),
    "init-name": Symptom(
        "weights-not-loaded",
        phrase("found", rf"ValueError: Tensor {_KEY} (\([^)]{{0,400}}\) )?is not found in"),
        "the assignment map names {name}, which init_checkpoint does not have",
        settled_by=INIT,
    ),
    "short-read": Symptom(
        "checkpoint-truncated",
        phrase("requested", r"Read (less|fewer) bytes than requested"),
        "a checkpoint's data file is shorter than its index says",
        _NO_CHECKPOINT,
        INIT + OUTPUT[:1],
    ),
    "shard-gone": Symptom(
        "checkpoint-truncated",
        phrase(".data-", r"\s(?P<path>\S{1,400}\.data-\d{5}-of-\d{5}); No such file"),
        "a checkpoint's data file is missing",
        settled_by=INIT + OUTPUT[:1],
    ),
    "checksum": Symptom(
        "checkpoint-corrupt",
        phrase("hecksum", r"Checksum does not match|block checksum mismatch"),
        "a checkpoint fails its checksum",
        _NO_CHECKPOINT,
        INIT + OUTPUT[:1],
    ),
    "not-a-table": Symptom(
        "checkpoint-path",
        phrase(
            "sstable",
            r"(Unable to open table file (?P<path>\S{1,400}?): [\w\s]{1,20}: )?(not|too "
            r"short to be) an sstable",
        ),
        "the checkpoint path probably names a file, not a prefix",
        "the log cannot tell that from a file of another format, or from a damaged index",
        INIT,
    ),
    "no-match": Symptom(
        "checkpoint-path",
        phrase(
            "matching", rf"Failed to (find any matching files for|get matching files on) {_PATH}"
        ),
        "there is no checkpoint with this prefix",
        settled_by=INIT,
    ),
    "no-state": Symptom(
        "checkpoint-path",
        phrase(
            "given",
            rf"find \W{{1,2}}checkpoint\W{{1,2}} file or checkpoints in given directory {_PATH}",
        ),
        "the folder has no state file that points to a checkpoint",
        settled_by=INIT,
    ),
    "dead-state": Symptom(
        "checkpoint-path",
        phrase("save_path", rf"save_path is not a valid checkpoint: {_PATH}"),
        "the state file in output_dir points to a checkpoint that is not there",
        settled_by=OUTPUT,
    ),
    "too-long": Symptom(
        "sequence-too-long",
        phrase(
            "sequence",
            rf"Cannot use sequence length (?P<found>{_NUMBER}) because the BERT model was "
            rf"only trained up to sequence length (?P<expected>{_NUMBER})",
        ),
        "max_seq_length is {found}, but max_position_embeddings is {expected}",
    ),
    "paddings": Symptom(
        "sequence-too-long",
        phrase("Paddings", r"Paddings must be non-negative"),
        "max_seq_length is probably above max_position_embeddings",
        settled_by=("bert_config_file", "max_seq_length"),
    ),
    "positions-assert": Symptom(
        "sequence-too-long",
        phrase(
            "Condition", r"Condition x <= y did not hold[\s\S]{0,300}?embeddings/assert_less_equal"
        ),
        "max_seq_length is probably above max_position_embeddings",
        settled_by=("bert_config_file", "max_seq_length"),
    ),
    "bad-index": Symptom(
        "value-out-of-range",
        phrase(
            "indices[",
            rf"indices\[{_SHAPE}\] = (?P<found>-?{_NUMBER}) is not in \[0, "
            rf"(?P<expected>{_NUMBER})\)",
        ),
        "an id or position of {found} was looked up in a table of {expected} rows",
        "the log names neither the feature nor the file; most often, vocab_size is too small",
        (*RECORDS, "bert_config_file"),
    ),
    "heads": Symptom(
        "invalid-config",
        phrase(
            "multiple",
            r"hidden size \((?P<width>\d{1,9})\) is not a multiple of the number of "
            r"attention heads \((?P<heads>\d{1,9})\)",
        ),
        "num_attention_heads ({heads}) does not divide hidden_size ({width})",
        settled_by=("bert_config_file",),
    ),
    "json": Symptom(
        "invalid-config",
        phrase(
            "JSONDecodeError",
            r"JSONDecodeError: (?P<problem>[^\n]{1,80}?: line \d{1,9} column \d{1,9})",
        ),
        "the model config is probably not valid JSON ({problem})",
        "the log does not say which file was being read",
        ("bert_config_file",),
    ),
    "special-token": Symptom(
        "vocab-mismatch",
        phrase("KeyError", r"KeyError: u?\W{1,2}(?P<name>\[(UNK|CLS|SEP|MASK)\])"),
        "the vocabulary lacks {name}",
        settled_by=("vocab_file", "bert_config_file"),
    ),
    "disk-full": Symptom(
        "output-not-writable",
        phrase("space", r"No space left on device"),
        "a disk is full, probably that of output_dir",
        settled_by=OUTPUT,
    ),
    "denied": Symptom(
        "output-not-writable",
        phrase(
            "Error",
            r"(PermissionDenied|FailedPrecondition)Error: (?P<path>\S{1,400}?); (Permission "
            r"denied|Read-only file system|Not a directory)",
        ),
        "a path cannot be opened, probably in output_dir",
        "the log does not say whether it was being read or written",
        OUTPUT,
    ),
    "oom": Symptom(
        "out-of-memory",
        phrase("OOM", rf"OOM when allocating tensor( with shape\[(?P<found>{_SHAPE})\])?"),
        "the device ran out of memory",
    ),
    "tpu-oom": Symptom(
        "out-of-memory",
        phrase(
            "memory", r"Ran out of memory in memory space|Out of memory while trying to allocate"
        ),
        "the device ran out of memory",
    ),
    "nan": Symptom(
        "nan-loss",
        phrase(
            "NaN", r"NaN loss during training|diverged with loss = NaN|Found Inf or NaN global norm"
        ),
        "the loss became NaN",
        "the log cannot tell divergence from ids out of range on a GPU, or from NaN weights",
        (*RECORDS, *INIT),
    ),
    "no-steps": Symptom(
        "input-ended-early",
        phrase("steps", r"Training with estimator made no steps"),
        "training ended before its first step, and may have exited 0",
        "TensorFlow takes any OutOfRangeError for the end of the input",
        RECORDS,
    ),
    "no-loss": Symptom(
        "input-ended-early",
        phrase("final", r"Loss for final step: None"),
        "training ended before its first step, and may have exited 0",
        "TensorFlow takes any OutOfRangeError for the end of the input",
        RECORDS,
    ),
    "end-of-sequence": Symptom(
        "input-ended-early",
        phrase(
            "sequence",
            r"(OutOfRangeError[^:\n]{0,40}|recorded from infeed):[^\n]{0,200}? End of sequence",
        ),
        "the input ended before the job did",
        "on a TPU, local input paths look the same",
        RECORDS,
    ),
    "already-done": Symptom(
        "nothing-to-train",
        phrase("max_steps", r"Skipping training since max_steps has already saved"),
        "training was skipped: output_dir had already reached the last step",
    ),
}
