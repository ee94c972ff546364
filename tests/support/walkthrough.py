"""Running the commands of the guides, with stand-ins for pip, downloads and Slurm."""

import os
import re
import shlex
import subprocess
import sys

from . import data, hub
from .commands import ROOT

TEXT = (ROOT / "guarded_bert" / "trainer" / "demo_text.txt").read_text()
_STAND_INS = f"""
    guarded-bert() {{ {shlex.quote(sys.executable)} -m guarded_bert "$@"; }}
    pip() {{ :; }}
    hf() {{ :; }}
    srun() {{ "$@"; }}
    scontrol() {{ echo "$@"; }}
"""
# What must match in a test, whose model is smaller: each error, and the flags that help gives.
_CLAIMS = re.compile(r"^(?:error\[[\w-]+\]|  help: pass --\S+|dry run passed|ok:)", re.M)


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(page):
    """Each command of a page, with the output that is shown for it."""
    for block in blocks(page, "console"):
        yield from re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


def shell(*lines):
    env = {**os.environ, "STEPS": "2", "SLURM_JOB_ID": "7"}
    program = ["bash", "-c", "\n".join([_STAND_INS, *lines])]
    return subprocess.run(program, env=env, capture_output=True, text=True, timeout=600)


def follow(page):
    """Runs a page's commands, and holds each to the errors and the help that the page shows."""
    for command, shown in commands(page):
        done = shell(command)
        output = done.stdout + done.stderr
        fails = "error[" in shown and " diagnose " not in command
        assert done.returncode == int(fails) and "the guard failed" not in output, output
        assert set(_CLAIMS.findall(shown)) <= set(_CLAIMS.findall(output)), output
    return done


def get_started():
    """Makes the files that every guide starts from."""
    data.save("corpus.txt", TEXT)
    hub.download_for(TEXT, "bert-tiny")
    follow("getting-started.md")
