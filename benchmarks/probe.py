"""The masked-LM probe and the casing rule on the released BERTs: their cost, or their verdicts.

Usage: python benchmarks/probe.py speed|verdicts MODELS TEXT...   (needs `tokenizers<1`)

MODELS holds bert-base-uncased, bert-base-cased and bert-base-multilingual-cased as folders that
`guarded-bert convert` wrote. Each TEXT is one kind of text, with one example a line.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

from measuring import COMMAND, medians, peak_megabytes, process
from tokenizers import BertWordPieceTokenizer

from guarded_bert.records.format.example import INT64, encode, encode_feature
from guarded_bert.records.format.tfrecord import frame

UNCASED, CASED, MULTILINGUAL = "uncased", "cased", "multilingual-cased"
LENGTH = 64


class Case(NamedTuple):
    name: str
    model: str = UNCASED
    vocabulary: str = UNCASED
    lower_case: bool = True
    offset: int = 0
    config: tuple[tuple[str, object], ...] = ()


CASES = (
    Case("healthy, uncased"),
    Case("healthy, cased", CASED, CASED, False),
    Case("healthy, multilingual", MULTILINGUAL, MULTILINGUAL, False),
    Case("ids one too high", offset=1),
    Case("another vocabulary", vocabulary=CASED, lower_case=False),
    Case("relu", config=(("hidden_act", "relu"),)),
    Case("8 heads", config=(("num_attention_heads", 8),)),
    Case("not lower-cased", lower_case=False),
    Case("lower-cased", CASED, CASED),
)


def records(vocabulary: Path, text: Path, case: Case) -> Iterator[bytes]:
    tokenizer = BertWordPieceTokenizer(str(vocabulary), lowercase=case.lower_case)
    tokenizer.enable_truncation(LENGTH)
    for line in text.read_text(encoding="utf-8").splitlines():
        ids = [id_ + case.offset for id_ in tokenizer.encode(line).ids]
        lists = {"input_ids": ids, "input_mask": [1] * len(ids), "segment_ids": []}
        padded = {name: values + [0] * (LENGTH - len(values)) for name, values in lists.items()}
        yield frame(encode({name: encode_feature(INT64, v) for name, v in padded.items()}))


def command(models: Path, text: Path, case: Case, folder: Path) -> list[str]:
    model, vocabulary = models / f"bert-base-{case.model}", models / f"bert-base-{case.vocabulary}"
    config = {**json.loads((model / "bert_config.json").read_text()), **dict(case.config)}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "data").write_bytes(b"".join(records(vocabulary / "vocab.txt", text, case)))
    return [
        "check",
        f"--input_file={folder}/data",
        f"--bert_config_file={folder}/config.json",
        f"--init_checkpoint={model}/bert_model.ckpt",
        *([f"--vocab_file={model}/vocab.txt"] if case.name == "lower-cased" else []),
    ]


def speed(case: Case, words: list[str]) -> str:
    without, whole = medians([process([*words, "--noprobe"]), process(words)], 3)
    return f"{whole:.1f} s, {peak_megabytes(words):.0f} MB; with --noprobe, {without:.1f} s"


def verdict(case: Case, words: list[str]) -> str:
    skip = ["--noprobe"] if case.name.endswith("lower-cased") else []
    done = subprocess.run([COMMAND, *words, *skip, "--format=json"], capture_output=True, text=True)
    findings = json.loads(done.stdout)["findings"]
    said = [f"{f['severity']}[{f['rule']}] {f['message']} ({f['found']})" for f in findings]
    return "; ".join(said) or f"quiet {done.stderr.rpartition(': ')[2].strip()}"


def main(what: str, models: str, *texts: str) -> None:
    measure = {"speed": speed, "verdicts": verdict}[what]
    with tempfile.TemporaryDirectory() as folder:
        for text in map(Path, texts):
            for case in CASES:
                words = command(Path(models), text, case, Path(folder))
                print(f"{text.stem:12}{case.name:24}{measure(case, words)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
