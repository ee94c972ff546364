"""The help for an index follows what its values look like, and never hides the fault."""

import json

import numpy as np
import pytest
from support import data
from support.commands import check, only
from support.events import IDS, start

import guarded_bert
from guarded_bert import GuardError, Policy
from guarded_bert.diagnose.diagnosis import diagnose
from guarded_bert.families.variables import Variable
from guarded_bert.records.expectation import TRAIN
from guarded_bert.runtime.events import (
    CROSS_ENTROPY,
    GATHER,
    Feed,
    IndexOp,
    IndexOps,
    IndexRange,
    Input,
    Step,
)
from guarded_bert.runtime.process import Process
from guarded_bert.runtime.script import Script


class OneOp(IndexOps):
    def __init__(self, kind, table, size, offset=0):
        changes = ("AddV2",) if offset else ()
        op = IndexOp(kind, table, size, (IDS,), frozenset([IDS]), not offset, computed_by=changes)
        self.ops, self.offset = (op,), offset

    def evaluate(self, batch):
        (op,), index = self.ops, batch[IDS] + self.offset
        return [IndexRange(op, int(index.min()), int(index.max()), op.size)]


def finding_for(values, *op):
    input = Input(Policy(), TRAIN, arrays=[np.array(values)], names=["x"])
    with pytest.raises(GuardError) as caught:
        start(Process(Script())).before_step(Step(TRAIN, [Feed(input, OneOp(*op), {IDS: 0})]))
    return caught.value.report.errors[0]


@pytest.mark.parametrize(
    ("values", "op", "words", "offers_more"),
    [
        (range(101, 190), (GATHER, "token_type_embeddings", 16), "probably swapped", False),
        (range(101, 190), (GATHER, "embedding_1", 2), "probably swapped", False),
        ([0, 1, 2] * 9, (GATHER, "segment_table", 2), "really has 3 segments", True),
        (range(90), (GATHER, "table", 50), "or tokens were added", True),
        ([*range(50), 9999], (GATHER, "table", 50), "find what writes 9999", False),
        ([2**40, 2**41], (GATHER, "table", 50), "into ids of the model's vocabulary", False),
        (range(50), (GATHER, "table", 50, 10), "how the step computes the index", False),
        (range(50), (GATHER, "table", 50, -1), "how the step computes the index", False),
        ([1, 2, 3] * 9, (CROSS_ENTROPY, "head", 3), "subtract 1 from each", False),
        ([0, 4] * 9, (CROSS_ENTROPY, "head", 2), "leave no number out", False),
        ([0, 1, 2, 255] * 9, (CROSS_ENTROPY, "head", 3), "find what writes 255", False),
        ([0.5, 1.2, 4.0] * 9, (CROSS_ENTROPY, "head", 2), "regression loss", False),
        ([0, 5], (CROSS_ENTROPY, "head", 3), "list the distinct labels", False),
        (sorted([*range(77)] * 9), (CROSS_ENTROPY, "head", 2), "classes to 77", True),
    ],
)
def test_a_larger_size_is_offered_only_on_evidence(values, op, words, offers_more):
    help = finding_for(values, *op).help
    assert words in help and ("or more" in help) == offers_more


def test_check_and_diagnose_do_not_enlarge_the_segment_table():
    records = data.with_change(3, segment_ids=[101, 250, *[102] * 14])
    finding = only(
        check(f"--input_file={data.write('a', records)}", f"--bert_config_file={data.config()}"),
        "value-out-of-range",
    )
    (logged,) = diagnose(["indices[0,1] = 250 is not in [0, 2)"])
    for help in (finding["help"], logged.help):
        assert "swapped" in help and "251" not in help


def test_electras_vocab_size():
    def findings(size, *flags):
        return check(f"--hparams={json.dumps({'vocab_size': size})}", *flags)

    records = f"--input_file={data.write('a', data.records(layout='electra'))}"
    assert "but vocab_size is 150" in only(findings(150, records), "value-out-of-range")["message"]
    only(findings(150, f"--vocab_file={data.vocabulary()}"), "vocab-mismatch")
    assert findings(300, records, "--vocab_file=vocab.txt") == []


@pytest.mark.parametrize(
    ("value", "name", "note"),
    [(70, "ids", "ids holds 89 in row 89"), (500, None, "no input that was checked holds")],
)
def test_an_index_error_is_traced_whatever_lies_between(value, name, note):
    class OpError(Exception):
        pass

    class Unknown(IndexOps):
        def evaluate(self, batch):
            return ()

    input = Input(Policy(), TRAIN, arrays=[np.arange(90), np.arange(90) % 3], names=["ids", "y"])
    monitor = start(Process(Script()))
    weights = {name: Variable(name, (50, 4)) for name in ("words", "words/Adam", "dense/kernel")}
    monitor.before_step(Step(TRAIN, [Feed(input, Unknown(), {IDS: 0})], weights))
    with pytest.raises(GuardError) as caught:
        monitor.on_error(OpError(f"indices[3] = {value} is not in [0, 50)"))
    (finding,) = caught.value.report.errors
    assert (finding.name, finding.found, finding.expected) == (name, value, 50)
    assert finding.notes[0] == "that table is probably words" and note in finding.notes[1]


def test_records_behind_a_python_function_in_a_session():
    tf = pytest.importorskip("tensorflow").compat.v1
    path = data.write("a", [{"ids": [1, 2]}, {"ids": [60, 3]}, {"ids": [80, 3]}])

    def run():
        with tf.Graph().as_default(), tf.Session() as session:
            spec = {"ids": tf.io.FixedLenFeature([2], tf.int64)}
            rows = tf.data.TFRecordDataset(path).map(lambda r: tf.parse_single_example(r, spec))
            ids = tf.data.make_one_shot_iterator(rows).get_next()["ids"]
            table = tf.get_variable("words", [50, 2])
            found = tf.gather(table, tf.py_func(lambda same: same, [ids], tf.int64))
            session.run(table.initializer)
            for _ in range(3):
                session.run(found)

    with pytest.raises(tf.errors.InvalidArgumentError, match="60 is not in"):
        run()
    guarded_bert.install()
    with pytest.raises(GuardError) as caught:
        run()
    (finding,) = caught.value.report.errors
    assert (finding.path, finding.name, finding.record) == ("a", "ids", 2)
    assert "that table is probably words" in finding.notes and "rows to 81" in finding.help
