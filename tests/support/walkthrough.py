"""The blocks of docs/getting-started.md, and a shell that runs them."""

import os
import re
import shlex
import subprocess
import sys

from .commands import ROOT

TEXT = (ROOT / "guarded_bert" / "trainer" / "demo_text.txt").read_text()
_PAGE = (ROOT / "docs" / "getting-started.md").read_text(encoding="utf-8")
_, THREE_COMMANDS, CI_JOB, SLURM_SCRIPT, EXPORT, CLASSIFY_PY, FINE_TUNE = re.findall(
    r"^```\w+\n(.*?)^```", _PAGE, re.M | re.S
)
_STAND_INS = f"""
    guarded-bert() {{ {shlex.quote(sys.executable)} -m guarded_bert "$@"; }}
    pip() {{ :; }}
    srun() {{ "$@"; }}
    scontrol() {{ echo "$@"; }}
"""


def shell(*lines):
    env = {**os.environ, "STEPS": "2", "SLURM_JOB_ID": "7"}
    program = ["bash", "-c", "\n".join([_STAND_INS, *lines])]
    return subprocess.run(program, env=env, capture_output=True, text=True, timeout=600)
