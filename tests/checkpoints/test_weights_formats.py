"""Keras, safetensors and SavedModel weights, as `inspect` and `check` read them."""

import io
import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import data
from support.commands import check, command, only

from guarded_bert.checkpoints.keras_files import is_keras_file, read_keras_file
from guarded_bert.storage import files

h5py = pytest.importorskip("h5py")
KERNEL = np.arange(6000, dtype="float32").reshape(60, 100)
MASK = np.triu(np.full((8, 8), -np.inf, "float32"), 1)


def hdf5(path, **tensors):
    with h5py.File(path, "w") as file:
        for name, values in tensors.items():
            file[f"layers/{name}"] = values
    return path


def archive(path, method=zipfile.ZIP_STORED, **tensors):
    with zipfile.ZipFile(path, "w", method) as file:
        file.writestr("config.json", '{"name": "a model"}')
        file.write(hdf5("member", **tensors), "model.weights.h5")
    return path


def deflated(path, **tensors):
    return archive(path, zipfile.ZIP_DEFLATED, **tensors)


def safetensors(path, **tensors):
    header, body = {"__metadata__": {"format": "tf"}}, b""
    for name, values in tensors.items():
        header[f"layers/{name}"] = {
            "dtype": {"<f4": "F32", "|V2": "BF16"}[values.dtype.str],
            "shape": values.shape,
            "data_offsets": [len(body), len(body) + values.nbytes],
        }
        body += values.tobytes()
    text = json.dumps(header).encode()
    return data.save(path, len(text).to_bytes(8, "little") + text + body)


def bfloat16(values):
    return (values.view("uint32") >> 16).astype("<u2").view("V2")


def tensorflow_2():
    tf = pytest.importorskip("tensorflow")
    if tf.__version__.startswith("1."):
        pytest.skip("needs TensorFlow 2")
    return tf


def both(path):
    """The findings of `check`, which `inspect` must share."""
    findings, shown = check(f"--init_checkpoint={path}"), command("inspect", path)
    assert shown.code == bool(findings) and all(f["message"] in shown.out for f in findings)
    return findings


every_format = pytest.mark.parametrize(
    ("write", "path"),
    [
        (hdf5, "my model.h5"),
        (hdf5, "hdf5.keras"),
        (hdf5, "no-suffix"),
        (archive, "m.keras"),
        (deflated, "m.keras"),
        (safetensors, "m.safetensors"),
    ],
)


@every_format
def test_a_healthy_file_with_a_mask_and_bfloat16(write, path):
    write(path, kernel=KERNEL, mask=MASK, half=bfloat16(KERNEL), half_mask=bfloat16(MASK))
    assert is_keras_file(path) and both(path) == []
    rows = [line.split(None, 2) for line in command("inspect", path).out.splitlines()]
    assert ["layers/half", "bfloat16", "[60, 100]"] in rows
    assert "4 checkpoint tensors" in command("check", "--init_checkpoint", path).out


@every_format
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_value_that_is_not_finite(write, path, value):
    bad = KERNEL.copy()
    bad[-1, -1] = value
    write(path, good=KERNEL, bad=bad, half=bfloat16(bad))
    assert only(both(path), "checkpoint-not-finite")["count"] == 2
    assert read_keras_file(path, values=False)[1] == []


@every_format
@pytest.mark.parametrize("size", [20, 300, -1])
def test_a_cut_file(write, path, size):
    findings = both(data.cut(write(path, kernel=KERNEL), size))
    assert only(findings, findings[0]["rule"])["path"] == path
    assert findings[0]["rule"] == "checkpoint-truncated" or size == 20


@pytest.mark.parametrize("write", [archive, deflated])
def test_a_failed_checksum_is_found_without_the_values(write):
    data.flip(write("m.keras", kernel=KERNEL), os.path.getsize("m.keras") - 1000)
    only(read_keras_file("m.keras", values=False)[1], "checkpoint-corrupt")


@pytest.mark.parametrize("write", [archive, deflated, safetensors])
def test_no_changed_byte_raises(write):
    whole, draw = Path(write("m.keras", kernel=KERNEL[:2])).read_bytes(), random.Random(0)
    found = 0
    for at in [*range(130), *range(-160, 0)]:
        changed = bytearray(whole)
        changed[at] ^= 1 << draw.randrange(8)
        found += bool(read_keras_file(data.save("m.keras", bytes(changed)))[1])
    assert found > 50


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 100)}])
def test_a_small_file_that_declares_a_huge_tensor(options):
    with h5py.File("m.h5", "w") as file:
        tensor = file.create_dataset("kernel", (100_000, 100_000), "float32", **options)
        if options:
            tensor[0, :100] = 1
    assert "kernel declares 40.0 GB" in only(both("m.h5"), "checkpoint-corrupt")["message"]


def test_a_compressed_tensor_whose_rows_are_larger_than_a_block():
    values = np.zeros((2, 1_500_000), "float32")
    values[-1, -1] = np.nan
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("kernel", data=values, compression="gzip")
    only(both("m.h5"), "checkpoint-not-finite")


def test_an_archive_is_read_a_fixed_number_of_times(monkeypatch):
    class Counting(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

    sizes = []
    archive("m.keras", **{f"{n}/kernel": np.tile(KERNEL, 4) for n in range(50)})
    monkeypatch.setattr(files, "open_binary", lambda path: io.BufferedReader(Counting(path), 512))
    assert len(read_keras_file("m.keras")[0]) == 50
    assert 1 < sum(sizes) / os.path.getsize("m.keras") < 2.5


def test_what_is_not_a_weights_file():
    assert not is_keras_file(data.write("records", data.records()))
    assert not is_keras_file("absent") and not is_keras_file(".")
    assert ".keras" in only(both(archive("m.h5", kernel=KERNEL)), "checkpoint-format")["help"]
    only(both(data.save("m.weights.json", '{"weight_map": 3}')), "checkpoint-format")
    only(both(data.save("m.weights.json", '{"weight_map": {')), "checkpoint-corrupt")
    assert "m.h5" in only(both("n.h5"), "checkpoint-path")["help"]


def test_a_name_based_model_still_refuses_them():
    path = hdf5("m.h5", kernel=KERNEL)
    findings = check(f"--init_checkpoint={path}", f"--bert_config_file={data.config()}")
    only(findings, "checkpoint-format")


def test_the_shards_that_keras_3_writes():
    keras = tensorflow_2().keras
    if not hasattr(keras, "ops"):
        pytest.skip("needs Keras 3")
    layers = [keras.layers.Dense(30, dtype=dtype) for dtype in ("bfloat16", "float32", "float32")]
    model = keras.Sequential([keras.Input((30,)), *layers])
    model.save_weights("m.weights.json", max_shard_size=4e-6)
    assert both("m.weights.json") == [] and len(read_keras_file("m.weights.json")[0]) == 6
    model.save("unzipped", zipped=False)
    assert both("unzipped") == []
    layers[0].set_weights([np.full(weight.shape, np.nan) for weight in layers[0].weights])
    model.save_weights("m.weights.json", max_shard_size=4e-6)
    assert only(both("m.weights.json"), "checkpoint-not-finite")["count"] == 2
    os.remove("m_00000.weights.h5")
    data.cut("m_00001.weights.h5", -100)
    assert [(f["rule"], f["path"]) for f in both("m.weights.json")] == [
        ("checkpoint-truncated", f"m_0000{number}.weights.h5") for number in (0, 1)
    ]


def test_a_saved_model():
    tf = tensorflow_2()
    module = tf.Module()
    module.kernel, module.mask = tf.Variable(KERNEL), tf.Variable(MASK, trainable=False)
    tf.saved_model.save(module, "module")
    assert both("module") == [] and "[60, 100]" in command("inspect", "module").out
    data.cut("module/variables/variables.data-00000-of-00001", 3000)
    only(both("module"), "checkpoint-truncated")


@every_format
def test_a_remote_file(write, path, tmp_path):
    gfile, remote = tensorflow_2().io.gfile, f"ram://{tmp_path.name}/{path}"
    gfile.copy(write(path, kernel=KERNEL), remote)
    assert is_keras_file(remote) and read_keras_file(remote) == read_keras_file(path)
    with files.open_binary(remote) as file:
        assert file.seek(-5, io.SEEK_END) == os.path.getsize(path) - 5
        assert file.read() == Path(path).read_bytes()[-5:]
    gfile.remove(remote)
    gfile.copy(data.cut(path, -50), remote)
    only(read_keras_file(remote)[1], "checkpoint-truncated")
