"""`guarded-bert convert`, and configs of models that are not BERT."""

import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from support import data, hub
from support.commands import check, command, command_in, flags_in, only

WEIGHTS = hub.tiny_weights(data.CONFIG)
FOREIGN = {
    "model_type": "roberta",
    "position_embedding_type": "relative_key",
    "layer_norm_eps": 1e-5,
    "is_decoder": True,
    "tie_word_embeddings": False,
    "embedding_size": 4,
    "pruned_heads": {"0": [1]},
}


def convert(folder="download", to="out"):
    return command("convert", folder, f"--output_dir={to}")


def read_back(prefix="out/bert_model.ckpt"):
    reader = pytest.importorskip("tensorflow").compat.v1.train.load_checkpoint(prefix)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def refusal(result):
    assert result.code == 1 and not os.path.exists("out")
    return result.out


def test_the_printed_flags_pass_the_check():
    result = convert(hub.tiny_download("my model"), "new folder")
    flags = shlex.split(result.out.split("the flags that fit:")[1])
    assert result.code == 0 and flags.pop() == "--do_lower_case=True"
    assert check(*flags, "--do_eval", *data.LENGTHS) == []
    assert Path("new folder/vocab.txt").read_bytes() == Path("my model/vocab.txt").read_bytes()


def test_the_command_that_check_suggests_works():
    finding = only(check(f"--init_checkpoint={hub.tiny_download('my model')}"), "checkpoint-format")
    assert command(*command_in(finding["help"])).code == 0
    assert check(*flags_in(finding["help"])) == []


def test_the_released_vocabulary_keeps_every_byte():
    name = "bert-base-multilingual-cased"
    ours = hub.released(name) / "vocab.txt"
    theirs = sys.modules["huggingface_hub"].hf_hub_download(f"google-bert/{name}", "vocab.txt")
    assert ours.read_bytes() == Path(theirs).read_bytes()


def test_tensorflow_reads_every_value():
    convert(hub.tiny_download())
    found = read_back()
    assert len(found) == len(WEIGHTS)
    for ours, theirs in {
        "bert/embeddings/word_embeddings": "bert.embeddings.word_embeddings.weight",
        "bert/embeddings/LayerNorm/gamma": "bert.embeddings.LayerNorm.weight",
        "cls/predictions/output_bias": "cls.predictions.bias",
        "cls/seq_relationship/output_weights": "cls.seq_relationship.weight",
    }.items():
        assert np.array_equal(found[ours], WEIGHTS[theirs])
    query = WEIGHTS["bert.encoder.layer.0.attention.self.query.weight"]
    assert np.array_equal(found["bert/encoder/layer_0/attention/self/query/kernel"], query.T)


def test_a_bare_encoder_in_half_precision_with_other_heads():
    weights = {n: w for n, w in hub.tiny_weights(data.CONFIG, "").items() if "cls." not in n}
    heads = {"classifier.weight": (3, 8), "qa_outputs.bias": (2,), "crf.transitions": (3, 3)}
    weights.update({name: np.ones(shape) for name, shape in heads.items()})
    weights = {name: values.astype("float16") for name, values in weights.items()}
    weights["embeddings.position_ids"] = np.arange(40)
    result = convert(hub.tiny_download(weights=weights, hidden_act="gelu_new"))
    assert "no such head: crf/transitions\n" in result.out
    assert json.loads(Path("out/bert_config.json").read_text())["hidden_act"] == "gelu"
    found = read_back()
    assert found["output_weights"].shape == (3, 8) and "cls/squad/output_bias" in found
    assert np.array_equal(found["bert/pooler/dense/bias"], weights["pooler.dense.bias"])


def test_bfloat16():
    halves = {n: (w.view("uint32") >> 16).astype("uint16") for n, w in WEIGHTS.items()}
    path = Path(hub.tiny_download(weights=halves), "model.safetensors")
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end].replace(b'"U16"', b'"BF16"')
    path.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
    assert convert().code == 0
    kernel = read_back()["bert/pooler/dense/kernel"]
    assert np.allclose(kernel, WEIGHTS["bert.pooler.dense.weight"].T, rtol=2**-7, atol=0)


def test_a_vocabulary_that_is_only_in_the_tokenizer():
    path = Path(hub.tiny_download(), "vocab.txt")
    text = path.read_text()
    path.unlink()
    assert "vocab-mismatch" in refusal(convert())
    ids = dict(sorted((token, n) for n, token in enumerate(text.split())))
    data.save("download/tokenizer.json", json.dumps({"model": {"type": "WordPiece", "vocab": ids}}))
    assert convert().code == 0 and Path("out/vocab.txt").read_text() == text


@pytest.mark.parametrize("key", FOREIGN)
def test_another_model_is_refused(key):
    out = refusal(convert(hub.tiny_download(**{key: FOREIGN[key]})))
    assert f"error[invalid-config]: the config is of another model than BERT: {key} is" in out


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"num_hidden_layers": 3}, "lack 16 encoder tensors"),
        ({"num_hidden_layers": 1}, "have 16 encoder tensors that"),
        ({"intermediate_size": 5}, "is [12], but the config makes it [5]"),
        ({"hidden_act": "swish"}, "hidden_act is 'swish'"),
        ({"num_attention_heads": 3}, "does not divide"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(changes, words):
    assert words in refusal(convert(hub.tiny_download(weights=WEIGHTS, **changes)))


def test_a_broken_download():
    path = f"{hub.tiny_download()}/model.safetensors"
    data.cut(path, -5)
    assert "checkpoint-corrupt" in refusal(convert())
    data.save(path, "version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(convert())
    os.remove(path)
    assert "no model.safetensors" in refusal(convert())
    os.remove("download/config.json")
    assert "invalid-config" in refusal(convert())
    assert convert("google-bert/bert-base-uncased").code == 2


def test_nothing_is_overwritten():
    hub.tiny_download()
    data.save("out/vocab.txt", "mine\n")
    assert convert().code == 2 and os.listdir("out") == ["vocab.txt"]
    assert convert(to="download").code == 0
    assert "exists" in convert(to="download").err


def test_without_the_library(monkeypatch):
    hub.tiny_download()
    monkeypatch.setitem(sys.modules, "safetensors", None)
    result = convert()
    assert result.code == 2 and "pip install safetensors" in result.err
