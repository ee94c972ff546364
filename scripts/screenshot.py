#!/usr/bin/env python3
"""Makes the README's picture, docs/terminal.svg, from a real run in a terminal.

Usage: python scripts/screenshot.py   (needs this package installed, and Linux or macOS)
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from guarded_bert.trainer import demo_data

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "terminal.svg"
COMMAND = """guarded-bert pretrain --input_file='data/*' --bert_config_file=bert_config.json \\
    --output_dir=out --do_train --max_seq_length=24 --max_predictions_per_seq={predictions}"""


def make_doomed_job(folder: Path) -> None:
    """Writes a config and four shards, of which one is cut short."""
    corpus = demo_data.Corpus()
    (folder / "bert_config.json").write_text(json.dumps({"vocab_size": len(corpus.vocabulary)}))
    shards = [folder / "data" / f"part-{number}.tfrecord" for number in range(4)]
    for shard in shards:
        demo_data.write_records(str(shard), (corpus.masked_pair() for _ in range(1000)))
    os.truncate(shards[2], 200_000)


def run_in_terminal(command: str, folder: Path) -> str:
    """Returns what a shell command prints to a terminal, with its colour codes."""
    ours, theirs = pty.openpty()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = {"PATH": path, "TERM": "xterm", "LANG": "C.UTF-8"}
    job = subprocess.Popen(
        command, shell=True, cwd=folder, env=environment, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # Linux raises this once the other end has closed.
        for chunk in iter(lambda: os.read(ours, 4096), b""):
            output += chunk
    job.wait()
    return output.decode().replace("\r\n", "\n").strip()


def main() -> None:
    command = COMMAND.format(predictions=demo_data.PREDICTIONS)
    with tempfile.TemporaryDirectory() as folder:
        make_doomed_job(Path(folder))
        output = run_in_terminal(command, Path(folder))
    console = Console(record=True, width=110, file=io.StringIO())
    console.print(Text(f"$ {command}", style="bold"))
    console.print(Text.from_ansi(output))
    picture = console.export_svg(title="", unique_id="terminal")
    # rich links to a font on the web, which GitHub would not load anyway.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.S), encoding="utf-8")


if __name__ == "__main__":
    main()
