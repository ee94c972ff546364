"""Configs and vocabularies, and the paths that name them."""

import json
import os
import shlex
from pathlib import Path

import pytest
from support import data
from support.commands import check, only

import guarded_bert

SLIPS = {
    "={}": "starts with =",
    " {}": "white space",
    "{}\r": "carriage return",
    "\u201c{}\u201d": "quotation marks",
    "'{}' ": "quotation marks",
    "{}\\": "left over",
    "\u200b{}": "invisible",
    "--flag={}": "typed twice",
    "~/{}": "~ was not expanded",
    "$HOME/{}": "$HOME was not expanded",
}


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("flag", ["bert_config_file", "vocab_file", "input_file"])
def test_a_mangled_path_is_named_with_the_file_that_it_meant(flag, slip, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    made = {"bert_config_file": data.config(), "vocab_file": data.vocabulary()}
    path = made.get(flag) or data.write("a", data.records())
    (finding,) = check(f"--{flag}", slip.format(path))
    assert SLIPS[slip] in " ".join(finding["notes"])
    assert os.path.samefile(shlex.split(finding["help"])[1], path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.encode("utf-16"), "line 1 is not UTF-8"),
        (lambda text: text.encode("utf-16-le"), "UTF-16"),
        (lambda text: text.replace("w7\n", "\xe9\n").encode("latin-1"), "line 8 is not UTF-8"),
        (lambda text: text.replace("\n", "\r").encode(), "bare CR"),
    ],
)
def test_a_vocabulary_that_the_tokenizer_cannot_read(spoil, cause):
    from support.flow import tf

    data.save("v", spoil(Path(data.vocabulary()).read_text()))
    try:
        with tf.io.gfile.GFile("v") as file:
            tokens = [line.strip() for line in file]
    except UnicodeDecodeError:
        tokens = []
    assert "[UNK]" not in tokens
    assert cause in only(check("--vocab_file=v"), "vocab-mismatch")["message"]


def test_a_config_through_a_pipe_serves_every_check():
    reading, writing = os.pipe()
    os.write(writing, json.dumps({**data.CONFIG, "vocab_size": 200}).encode())
    os.close(writing)
    for _ in range(2):
        report = guarded_bert.check_records(data.shards(), bert_config=f"/dev/fd/{reading}")
        only(report.findings, "value-out-of-range")
    os.close(reading)
