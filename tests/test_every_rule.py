"""Each rule of the registry is set off through a command, and is named in what that prints."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from support import copier, data
from support.commands import command, process
from support.text import SEP, UNK, labelled, sentences

from guarded_bert.findings.rules import RULES
from guarded_bert.storage import files

ROWS = data.records()


def read(records, *words):
    return command("check", f"--input_file={data.write('a', records)}", *words)


def spoiled(spoil, *words):
    spoil(data.write("a", ROWS))
    return command("check", "--input_file=a", *words)


def changed(**features):
    return read(data.with_change(3, **features), *data.LENGTHS, config())


def config(**changes):
    return f"--bert_config_file={data.config(**changes)}"


def compress(path):
    data.save(path, gzip.compress(Path(path).read_bytes()))


def logged(line):
    return command("diagnose", data.save("log", line))


def flow():
    return pytest.importorskip("support.flow")


def loaded(spoil=lambda prefix: None, values=None, **changes):
    spoil(flow().save("m/ckpt", {**flow().weights(), **(values or {})}))
    return command("check", "--init_checkpoint=m/ckpt", config(**changes))


def trains(*words, **changes):
    return read(ROWS, *data.LENGTHS, config(**changes), "--output_dir=out", "--do_train", *words)


def resumes(step, *words, **changes):
    flow().save(f"out/model.ckpt-{step}", flow().with_slots(flow().weights(), step), state=True)
    return trains(*words, **changes)


def against_a_manifest():
    command("manifest", f"--input_file={data.write('a', ROWS)}", "--manifest=m")
    return read(ROWS[1:], "--manifest=m")


def while_it_shrinks():
    real, left = files.open_binary, [ROWS[:5]]

    def opening(path, *args):
        if path == "a" and left:
            data.write(path, left.pop())
        return real(path, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "open_binary", opening)
        return read(ROWS)


def stalling():
    flow()
    script = """if True:
        import logging, threading
        import tensorflow.compat.v1 as tf
        from guarded_bert import GuardHook, Policy

        warned, handler = threading.Event(), logging.StreamHandler()
        handler.addFilter(lambda record: record.levelname != "WARNING" or not warned.set())
        logging.getLogger("guarded_bert").addHandler(handler)
        with tf.Graph().as_default():
            step = tf.py_func(lambda: warned.wait(60), [], tf.bool)
            hook = GuardHook(policy=Policy(stall_seconds=0.1))
            with tf.train.MonitoredSession(hooks=[hook]) as session:
                session.run(step)
    """
    return process("run", data.save("job.py", script))


TEXTS = sentences(100)
TRIGGERS = {
    "feature-length": lambda: read(ROWS, "--max_seq_length=9"),
    "missing-feature": lambda: read(ROWS, "--layout=classifier"),
    "feature-type": lambda: changed(input_mask=[1.0] * 16),
    "truncated-record": lambda: spoiled(lambda path: data.cut(path, -9)),
    "corrupt-record": lambda: spoiled(lambda path: data.flip(path, 700)),
    "not-a-tfrecord": lambda: spoiled(lambda path: data.save(path, "one\ttwo\n" * 9)),
    "not-an-example": lambda: read([b"\xff\xff"]),
    "unreadable-file": lambda: spoiled(lambda path: os.symlink("gone", "a0"), "--input_file=a*"),
    "compressed-input": lambda: spoiled(compress),
    "wrong-compression": lambda: spoiled(compress, "--compression_type=NONE"),
    "no-input-files": lambda: command("check", "--input_file=none*"),
    "no-records": lambda: read([]),
    "duplicate-input": lambda: read(ROWS, "--input_file=a,a"),
    "missing-shard": lambda: read(
        ROWS, f"--input_file={data.write('b-0-of-3', ROWS)},{data.write('b-2-of-3', ROWS)}"
    ),
    "input-changed": while_it_shrinks,
    "value-out-of-range": lambda: changed(input_ids=[300] * 16),
    "row-layout": lambda: read(
        data.records(layout="zeshel"), "--num_cands=2", "--max_seq_length=32"
    ),
    "malformed-sequence": lambda: changed(input_mask=[1, 0] * 8),
    "mostly-unknown-tokens": lambda: read(
        labelled([[UNK] * 9 + ids[:1] for ids in TEXTS]), f"--vocab_file={data.vocabulary()}"
    ),
    "manifest-mismatch": against_a_manifest,
    "repair-refused": lambda: command(
        "repair", f"--input_file={data.write('a', ROWS)}", "--output_dir=b", "--max_seq_length=6"
    ),
    "checkpoint-data-mismatch": lambda: read(labelled(TEXTS), *copier.save()),
    "casing-mismatch": lambda: read(labelled([[UNK, *ids[:5], UNK, *ids[5:]] for ids in TEXTS])),
    "mostly-truncated": lambda: read(labelled([ids[:30] for ids in sentences(100, 0, 20, 80)])),
    "mostly-padding": lambda: read(labelled(sentences(200), length=128)),
    "degenerate-labels": lambda: read(
        labelled(TEXTS, [1] * 100), "--layout=classifier", "--max_seq_length=32", "--do_train"
    ),
    "degenerate-text": lambda: read(labelled([[SEP]] * 100)),
    "train-eval-overlap": lambda: read(
        labelled(TEXTS), f"--eval_file={data.write('b', labelled(TEXTS[:50]))}"
    ),
    "checkpoint-path": lambda: command("check", "--init_checkpoint=none"),
    "checkpoint-format": lambda: command(
        "check", "--init_checkpoint", data.save("m.zip", b"PK\x03\x04" + bytes(50))
    ),
    "checkpoint-truncated": lambda: loaded(lambda prefix: data.cut(flow().shard(prefix), 99)),
    "checkpoint-corrupt": lambda: loaded(lambda prefix: flow().spoil(prefix, flow().WORDS)),
    "checkpoint-not-finite": lambda: loaded(values={flow().WORDS: np.full([300, 8], np.nan, "f")}),
    "variable-mismatch": lambda: loaded(hidden_size=4),
    "weights-not-loaded": lambda: loaded(num_hidden_layers=3),
    "weights-unused": lambda: loaded(num_hidden_layers=1),
    "init-checkpoint-ignored": lambda: resumes(
        0, f"--init_checkpoint={flow().save('m/ckpt', flow().weights(seed=1))}"
    ),
    "resume-mismatch": lambda: resumes(5, hidden_size=4),
    "nothing-to-train": lambda: resumes(5, "--num_train_steps=5"),
    "untrained-model": lambda: trains("--nodo_train", "--do_eval"),
    "invalid-config": lambda: trains(num_attention_heads=3),
    "sequence-too-long": lambda: trains(max_position_embeddings=8),
    "vocab-mismatch": lambda: trains(f"--vocab_file={data.vocabulary(size=400)}"),
    "unknown-label": lambda: logged(
        'Traceback (most recent call last):\n  File "run.py", line 9, in convert\n'
        "    label_id = label_map[example.label]\nKeyError: '2'\n"
    ),
    "unknown-flag": lambda: trains("--init_checkpiont=m"),
    "output-not-writable": lambda: trains("--output_dir=a/out"),
    "tpu-local-path": lambda: trains("--use_tpu", "--tpu_name=node"),
    "tpu-batch-size": lambda: trains("--use_tpu", "--train_batch_size=9"),
    "input-ended-early": lambda: logged("OutOfRangeError: End of sequence"),
    "input-stalled": stalling,
    "nan-loss": lambda: logged("NanLossDuringTrainingError: NaN loss during training."),
    "out-of-memory": lambda: logged(
        "ResourceExhaustedError: OOM when allocating tensor with shape[9]"
    ),
    "time-limit": lambda: logged(
        "slurmstepd: error: *** JOB 1 ON n CANCELLED DUE TO TIME LIMIT ***"
    ),
    "tensorflow-version": lambda: logged(
        "AttributeError: module 'tensorflow' has no attribute 'contrib'"
    ),
    "unchecked": lambda: read([{"text": [b"a"]}], "--max_seq_length=9"),
    "warmup-too-long": lambda: trains("--num_train_steps=5", "--num_warmup_steps=9"),
    "no-step-reached": lambda: process("run", "--dry_run", data.save("job.py", "")),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_triggered(rule):
    result = TRIGGERS[rule]()
    assert f"[{rule}]: " in result.out + result.err, result
