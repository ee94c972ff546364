"""Finding, reading and parsing record files."""

from __future__ import annotations

from ..phrases import phrase
from .symptom import KEY, NUMBER, PATH, RECORDS, SHAPE, Symptom

_NO_FILE = "the log does not say which file"
_NO_LENGTH = "the log gives neither the file nor the records' length; other features may differ too"
_FEATURE = rf"Key: {KEY}[.,]( Index: \d+\.)?"

SYMPTOMS = {
    "empty-list": Symptom(
        "no-input-files",
        phrase(
            "conversion|tf.string|filename",
            r"Tensor conversion requested dtype string for Tensor with dtype float32|"
            r"must (contain|be a `tf\.data\.Dataset` of) `tf\.string` elements|"
            r"Input \W{1,2}filenames?\W{1,2} of \W{1,2}\w{1,40}\W{1,2} Op has type float",
        ),
        "the list of input files was probably empty",
        "an empty list becomes a float tensor; the log does not say which pattern matched nothing",
        RECORDS,
    ),
    "no-files-matched": Symptom(
        "no-input-files",
        phrase("matched", rf"No files matched pattern: {PATH}"),
        "an input pattern matched no file",
        settled_by=RECORDS,
    ),
    "file-not-found": Symptom(
        "no-input-files",
        phrase("directory", r"; No such file or directory[\s\S]{0,300}?Iterator"),
        "an input file does not exist",
        settled_by=RECORDS,
    ),
    "sized-by-nothing": Symptom(
        "no-input-files",
        phrase(
            "buffer_size|cycle_length",
            r"(?P<size>buffer_size|cycle_length)`? must be (greater than zero|> 0)",
        ),
        "a {size} is 0, so the list of input files was probably empty",
        "input pipelines usually take that size from the number of files",
        RECORDS,
    ),
    "wrong-count": Symptom(
        "feature-length",
        phrase(
            "!=",
            rf"{_FEATURE} Number of \w+ values != expected\. [Vv]alues size: "
            rf"(?P<found>{NUMBER}) but output shape: \[(?P<expected>{SHAPE})\]",
        ),
        "records hold {found} values of {name}, but the reader expects [{expected}]",
        _NO_FILE,
        RECORDS,
    ),
    "cannot-parse": Symptom(
        "feature-length",
        phrase("serialized", rf"{_FEATURE} Can\S{{1,6}}t parse serialized Example"),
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
            "required", rf"Feature: {KEY} (\(data type: \w+\) )?is required but could not be found"
        ),
        "the records lack {name}, so they were probably written for another task",
        "the log does not say what the records do hold",
        RECORDS,
    ),
    "types": Symptom(
        "feature-type",
        phrase(
            "types",
            rf"{_FEATURE} Data types don\S{{1,6}}t match(\. Data type: "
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
        phrase("truncated", rf"truncated record at (?P<offset>{NUMBER})"),
        "a record file ends inside the record at offset {offset}",
        f"{_NO_FILE}; look for one whose size is just above that offset",
        RECORDS,
    ),
    "header-check": Symptom(
        "wrong-compression",
        phrase("incorrect", r"incorrect header check"),
        "the reader expects a compression that a file does not have",
        _NO_FILE,
        help="give TFRecordDataset the compression_type that the files were written with, or "
        "none if they are not compressed",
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
        "a compressed record file cannot be decompressed",
        _NO_FILE,
        RECORDS,
    ),
}
