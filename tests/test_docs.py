"""The examples in the README and the docs work, and the generated page is current."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from support import data, hub
from support.commands import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def folder():
    from support import flow

    data.shards()
    data.config("bert_config.json")
    data.vocabulary()
    data.save("job.log", "DataLossError: truncated record at 10035180")
    flow.save("init/model.ckpt", flow.weights())


def test_the_rules_page_is_the_registrys():
    assert (ROOT / "docs" / "rules.md").read_text() == command("explain", "--markdown").out


def test_the_commands(folder):
    lines = "".join(blocks(ROOT / "docs" / "commands.md", "console")).splitlines()
    assert lines and [command(*shlex.split(line)[2:]).code for line in lines] == [0] * len(lines)


def test_from_a_download_to_a_job_on_a_cluster():
    pytest.importorskip("bert")
    text = (ROOT / "guarded_bert" / "trainer" / "demo_text.txt").read_text()
    data.save("corpus.txt", text)
    words = sorted(set(re.findall(r"\w+|\S", text.lower())))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    hub.tiny_download("bert-base-uncased", tokens, max_position_embeddings=128)
    stand_ins = f"""
        guarded-bert() {{ {shlex.quote(sys.executable)} -m guarded_bert "$@"; }}
        srun() {{ "$@"; }}
        scontrol() {{ echo "$@"; }}
    """

    def shell(*lines):
        env = {**os.environ, "STEPS": "2", "SLURM_JOB_ID": "7"}
        program = ["bash", "-c", "\n".join([stand_ins, *lines])]
        return subprocess.run(program, env=env, capture_output=True, text=True, timeout=600)

    _, three, gate, slurm = blocks(ROOT / "docs" / "getting-started.md", "sh")
    done = shell("set -e", three, gate)
    assert done.returncode == 0 and "step 10/10" in done.stderr, done.stderr
    assert "the first step is reached" in done.stderr and "the guard failed" not in done.stderr
    assert not list(data.Path("model").glob("*ckpt*"))
    assert shell(slurm).returncode == 0 and os.path.exists("model/model.ckpt-2.index")
    assert shell("srun() { return 143; }", slurm).stdout == "requeue 7\n"
    data.cut("corpus.tfrecord", -5)
    doomed = shell(slurm)
    assert (doomed.returncode, doomed.stdout) == (1, "")


def test_the_api_examples(folder, log):
    from support import flow

    names = {}
    for block in blocks(ROOT / "docs" / "api.md", "python"):
        exec(block, names)
    assert flow.complaints(log) == [] and not names["report"].ok
    if flow.estimators:
        names["train"](flow.estimator())
        assert flow.tf.train.load_variable("out", "global_step") == 1000


def test_the_readmes_error_is_what_a_job_prints():
    data.shards(4, 190, length=128, predictions=20)
    flags = [f"--bert_config_file={data.config(max_position_embeddings=512)}", "--output_dir=out"]
    result = command("pretrain", "--input_file=data/*", "--max_seq_length=74", "--do_train", *flags)
    assert result.err in blocks(ROOT / "README.md", "text")


def test_the_json_example_has_the_real_fields():
    data.save("a", "text, not records")
    real = json.loads(command("check", "--input_file=a", "--format=json").out)
    shown = json.loads(blocks(ROOT / "docs" / "commands.md", "json")[0])
    assert list(shown["findings"][0]) == list(real["findings"][0])
    assert list(shown["coverage"]) == list(real["coverage"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")
    ):
        text = (page.parent / target if target else page).read_text(encoding="utf-8")
        assert not anchor or re.search(rf"^#+ {anchor.replace('-', '.')}$", text, re.M | re.I)
