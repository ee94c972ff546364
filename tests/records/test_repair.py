"""`guarded-bert repair`."""

import gzip
import os
import random
import zlib
from pathlib import Path

import pytest
from support import data
from support.commands import check, command, flags_in, python

from guarded_bert.storage import limits

REPAIR = ["repair", "--input_file=data/*", "--output_dir=fixed"]


@pytest.mark.parametrize("seed", range(60))
def test_exactly_the_undamaged_records_are_kept(seed):
    rng = random.Random(seed)
    payloads = (
        data.records(30, seed=seed)
        if seed % 2
        else [bytes(rng.choices(range(3), k=rng.randrange(90))) + b"\xff" for _ in range(30)]
    )
    frames = list(map(data.frame, payloads))
    harmed = rng.sample(range(30), rng.randrange(1, 8))
    pieces = list(frames)
    for number in harmed:
        whole = frames[number]
        at = rng.choice([rng.randrange(12), rng.randrange(len(whole))])
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]
        pieces[number] = rng.choice(
            [
                flipped,
                flipped,
                whole[: max(at, 1)],
                bytes(len(whole)),
                whole[:at] + b"\xaa" * 50 + whole[at + 1 :],
            ]
        )
    pack, unpack = rng.choice(
        [
            (bytes, bytes),
            (bytes, bytes),
            (gzip.compress, gzip.decompress),
            (zlib.compress, zlib.decompress),
        ]
    )
    damaged = pack(b"".join(pieces))
    data.save("data/a", damaged)
    result = command(*REPAIR)
    kept = b"".join(frame for number, frame in enumerate(frames) if number not in harmed)
    assert result.code == 0 and unpack(Path("fixed/a").read_bytes()) == kept
    assert (
        f"kept {30 - len(harmed)} records, lost {len(unpack(damaged)) - len(kept):,} byte"
        in result.out
    )
    assert Path("data/a").read_bytes() == damaged


def test_the_account_says_what_was_lost():
    records = [{"a": [n]} for n in range(5)]
    data.cut(data.flip(data.write("data/a", records), 45), -1)
    data.write("data/b", records)
    assert command(*REPAIR).out == (
        "data/a: kept 3 records, lost 59 bytes in 2 places\n"
        "  offset 30 to 60: 1 record\n"
        "  offset 120 to 149: the end of the file, with 1 record or more\n"
        "data/b: kept 5 records, lost nothing\n"
        "wrote 8 records to fixed\n"
    )


def test_frames_inside_a_damaged_payload_are_not_resurrected():
    inner = data.frame({"a": [9]})
    data.flip(data.write("data/a", [{"a": [1]}, {"blob": [b"pad" + inner]}, {"a": [2]}]), 46)
    command(*REPAIR)
    assert Path("fixed/a").read_bytes() == data.frame({"a": [1]}) + data.frame({"a": [2]})


def test_a_cut_gzip_stream_gives_its_intact_start():
    whole = b"".join(map(data.frame, data.records(200)))
    data.cut(data.save("data/a", gzip.compress(whole)), -900)
    assert "the end of the file" in command(*REPAIR).out
    kept = gzip.decompress(Path("fixed/a").read_bytes())
    assert len(kept) > len(whole) / 2 and whole.startswith(kept)


@pytest.mark.parametrize("layout", data.MAKERS)
def test_every_layout_is_repadded_and_comes_back_the_same(layout):
    (path,) = data.shards(1, layout=layout)
    assert command(*REPAIR, "--max_seq_length=24").code == 0
    assert check("--input_file=fixed/*", f"--layout={layout}", "--max_seq_length=24") == []
    command("repair", "--input_file=fixed/*", "--output_dir=back", "--max_seq_length=16")
    assert Path("back/part-0.tfrecord").read_bytes() == Path(path).read_bytes()


def test_shortening_refuses_to_lose_tokens_or_predictions():
    data.shards()
    longer = sum(sum(r["input_mask"]) > 10 for seed in range(4) for r in data.records(seed=seed))
    result = command(*REPAIR, "--max_seq_length=10")
    assert (
        result.code == 1
        and f"error[repair-refused]: {longer} records would lose tokens" in result.out
    )
    assert (
        "80 records would lose predictions" in command(*REPAIR, "--max_predictions_per_seq=1").out
    )
    assert not os.path.exists("fixed")
    assert command(*REPAIR, flags_in(result.out.splitlines()[2])[0]).code == 0


def test_it_never_overwrites():
    data.shards()
    data.save("fixed/part-3.tfrecord", "mine")
    assert command(*REPAIR).code == command(*REPAIR, "--output_dir=data").code == 1
    assert (
        os.listdir("fixed") == ["part-3.tfrecord"]
        and Path("fixed/part-3.tfrecord").read_text() == "mine"
    )
    data.shards(folder="more")
    assert "same name" in command("repair", "--input_file=data/*,more/*", "--output_dir=new").out


def test_it_refuses_what_it_cannot_read_or_pad():
    data.write("data/a", [{"pixels": [1, 2]}])
    assert "cannot be re-padded" in command(*REPAIR, "--max_seq_length=9").out
    data.save("data/b", "just some text")
    assert "not-a-tfrecord" in command(*REPAIR).out and not os.path.exists("fixed")


def test_leaving_out_a_file_beyond_the_limit_lets_the_rest_through(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    data.write("data/a", [{"blob": [b"x" * 2000]}])
    data.write("data/b", data.records())
    result = command(*REPAIR)
    assert result.code == 1 and "help: leave this file out of --input_file" in result.out
    assert "--> data/a" in result.out and not os.path.exists("fixed")
    assert command(*REPAIR, "--input_file=data/b").code == 0


def test_a_kill_leaves_no_half_written_shard():
    data.shards(2, 200)
    dying = (
        "import itertools, os; from guarded_bert.records.format import tfrecord; from "
        "guarded_bert.cli.main import main;"
        "frame, n = tfrecord.frame, itertools.count();"
        "tfrecord.frame = lambda p: frame(p) if next(n) < 300 else os.kill(os.getpid(), 9); main()"
    )
    assert python("-c", dying, *REPAIR).code == -9
    assert [name for name in os.listdir("fixed") if not name.endswith(".partial")] == [
        "part-0.tfrecord"
    ]
    assert Path("fixed/part-0.tfrecord").read_bytes() == Path("data/part-0.tfrecord").read_bytes()
