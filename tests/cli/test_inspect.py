"""`guarded-bert inspect`."""

import json

from support import data, text
from support.commands import check, command


def test_records_with_flags_that_fit_and_a_histogram():
    data.shards(layout="zeshel")
    out = command("inspect", "data/*").out
    assert (
        out.startswith("80 records in 4 files")
        and "  input_ids    int64  64      0    299  80" in out
    )
    fitting = out.split("the flags that fit: ")[1].splitlines()[0].split()
    assert fitting == ["--layout=zeshel", "--num_cands=4", "--max_seq_length=16"]
    assert check("--input_file=data/*", "--do_train", *fitting) == []
    bins = [int(line.split()[1]) for line in out.split("the longest is 12\n")[1].splitlines()]
    assert sum(bins) == 320 and bins[:2] == bins[-2:] == [0, 0]


def test_a_record_as_text():
    change = {
        "input_ids": [101, 103, 7, 999, 102] + [0] * 11,
        "input_mask": [1] * 5 + [0] * 11,
        "masked_lm_positions": [1, 2, 0, 0],
        "masked_lm_ids": [8, 9, 0, 0],
    }
    data.write("a", data.records())
    data.write("b", data.with_change(3, **change))
    data.save(
        "vocab.txt", data.Path(data.vocabulary()).read_text().replace("w7\n", "\x1b[31m\n", 1)
    )
    out = command("inspect", "a,b", "--vocab_file=vocab.txt", "--record=23").out
    assert "record 3 of b\n  [CLS] [MASK]{w8} \\x1b[31m{w9} <id 999> [SEP] (+11 padding)\n" in out
    assert command("inspect", "a", "--record=20").code == 2


def test_rows_show_their_segments_labels_and_answers():
    pairs = [text.row([200, 201], n % 4 // 3, 16, pair=[210 + n]) for n in range(8)]
    words = [data.write("a", pairs), f"--vocab_file={data.vocabulary()}"]
    out = command("inspect", *words).out
    assert "label_ids, from all records: 2 values\n  0  6  " + "#" * 40 + "\n  1  2  #" in out
    assert out.count("\nrecord ") == 3 and out.endswith(
        "record 2 of a\n"
        "  segment 0: [CLS] w200 w201 [SEP]\n"
        "  segment 1: w212 [SEP] (+10 padding)\n"
        "  is_real_example: 1\n"
        "  label_ids: 0\n"
    )
    data.write("a", text.renamed(pairs))
    out = command("inspect", *words, "--rows=99").out
    assert out.count("[CLS] w200") == 8 and "the longest is 6" in out and "label, from" in out
    data.write("a", [{**text.row([200, 201, 202]), "start_positions": [2], "end_positions": [3]}])
    assert "w200 <<w201 w202>> [SEP]" in command("inspect", *words).out


def test_damage_is_reported_too():
    result = command("inspect", data.cut(data.shards()[0], -1))
    assert (
        result.code == 1
        and result.out.startswith("19 records")
        and "truncated-record" in result.out
    )
    assert command("inspect", "nowhere").code == 1


def test_a_checkpoint_with_its_layers_folded_and_the_config_that_fits():
    from support import flow

    prefix = flow.save(
        "out/model.ckpt-5", flow.with_slots(flow.weights(num_hidden_layers=12), 5), state=True
    )
    out = command("inspect", "out").out
    assert out == command("inspect", prefix + ".index").out and "step 5" in out
    assert "layer_{0..11}/output/dense/kernel" in out and len(out.splitlines()) < 40
    config = json.loads(out.split("the config that fits: ")[1].splitlines()[0])
    assert config.items() < {**data.CONFIG, "num_hidden_layers": 12}.items() and len(config) == 6
