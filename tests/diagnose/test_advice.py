"""The help of `diagnose` follows the evidence, and works when it is followed."""

import traceback

import numpy as np
import pytest
from support import data
from support.commands import command, command_in

from guarded_bert.diagnose.diagnosis import diagnose, diagnose_error

RAN_OUT = "UserWarning: Your input ran out of data; interrupting training. Make sure that\n"
NAME_BASED = "AssertionError: Some objects had attributes which were not restored:\n"
GARDEN = '  File "/lib/official/nlp/tasks/sentence_prediction.py", line 250, in initialize\n'


@pytest.fixture
def tf():
    tf = pytest.importorskip("tensorflow")
    if tf.__version__.startswith("1."):
        pytest.skip("needs TensorFlow 2")
    return tf


def cause(work):
    """The one finding, which the error and its log must agree on."""
    with pytest.raises(Exception) as raised:
        work()
    (live,) = diagnose_error(raised.value)
    (logged,) = diagnose(traceback.format_exception(raised.type, raised.value, raised.tb))
    assert (live.message, live.help) == (logged.message, logged.help)
    return live


@pytest.mark.parametrize("padding", [-1, -100])
def test_a_label_that_marks_padding(tf, padding):
    def loss(**options):
        function = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True, **options)
        return function(tf.constant([1, padding]), tf.zeros([2, 3]))

    help = cause(loss).help
    assert f"ignore_class={padding}," in help and "outputs" not in help
    assert np.isfinite(loss(ignore_class=padding))


@pytest.mark.parametrize(
    ("ids", "rule", "advice"),
    [
        ([range(20)], "sequence-too-long", "cut the sequences to 16 tokens"),
        ([[3, 16]], "value-out-of-range", "more rows"),
        ([[3, -1]], "value-out-of-range", "replace -1 with"),
    ],
)
def test_a_failed_lookup(tf, ids, rule, advice):
    finding = cause(lambda: tf.gather(tf.zeros([16, 2]), np.array(ids)))
    assert finding.rule == rule and advice in finding.help


def test_keras_3_refuses_a_checkpoint(tf):
    if not hasattr(tf.keras, "ops"):
        pytest.skip("needs Keras 3")
    old = pytest.importorskip("tf_keras")

    def model(keras):
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])

    saved, loaded = model(old), model(old)
    saved.save_weights("weights")
    finding = cause(lambda: model(tf.keras).load_weights("weights"))
    assert "Keras 2" in finding.message and "TF_USE_LEGACY_KERAS=1" in finding.help
    loaded.load_weights("weights")
    assert np.array_equal(saved.get_weights()[0], loaded.get_weights()[0])


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        ("Key: ids.  Can't parse serialized Example.", "ids int64 8"),
        ("--max_seq_length=8 Key: masked_lm_ids.  Can't parse serialized Example.", "ids int64 8"),
        ("Key: ids.  Data types don't match.", "ids int64"),
        ("Feature: label (data type: int64) is required but could not be found.", "ids int64"),
    ],
)
def test_without_the_readers_settings_the_command_shows_the_records(error, shown):
    data.write("my data", [{"ids": [1] * 8}])
    (finding,) = diagnose([f"train.py --input_file='my data'\n{error}"])
    words = command_in(finding.help)
    assert words[0] == "inspect" and shown in " ".join(command(*words).out.split())


def test_a_long_sequence_asks_only_for_a_config_that_the_job_has():
    error = "InvalidArgumentError: Paddings must be non-negative: 0 -88\n"
    (finding,) = diagnose([error])
    assert "check" not in finding.help and "max_" not in finding.message + finding.help
    (finding,) = diagnose([f"train.py --bert_config_file={data.config()}\n{error}"])
    words = [word.replace("YOUR_LENGTH", "128") for word in command_in(finding.help)]
    assert "error[sequence-too-long]" in command(*words).out


def test_running_out_of_data_may_need_no_change():
    (counted,) = diagnose([f"      4/Unknown 1s 2ms/step - loss: 1.1\n{RAN_OUT}"])
    assert counted.severity == "note" and "repeat" not in counted.help
    (unsure,) = diagnose([RAN_OUT])
    assert unsure.help.index("nothing needs changing") < unsure.help.index("repeat()")


def test_only_model_garden_is_sent_to_its_converter():
    assert "tf2_bert_encoder_checkpoint_converter" in diagnose([GARDEN + NAME_BASED])[0].help
    assert "converter" not in diagnose([NAME_BASED])[0].help
    with pytest.raises(AssertionError) as raised:
        exec("assert False, text", {"__name__": "official.core.base_task", "text": NAME_BASED})
    assert "converter" in diagnose_error(raised.value)[0].help


@pytest.mark.parametrize("start", ["", "train.py --init_checkpoint=m/ckpt\n"])
def test_nan_lists_the_suspects(start):
    error = "RuntimeError: The loss value is NaN after training loop and it happens 1 times."
    (finding,) = diagnose([start + error])
    assert finding.rule == "nan-loss" and ("guarded-bert check" in finding.help) == bool(start)
    assert all(words in finding.help for words in ("NaN weights", "that batch", "learning rate"))
