"""Our trainer's step beside the original's, on the same TensorFlow, data and batch.

Each trainer runs as a user would run it. Steps are timed from the wall clock in the events that
its checkpoints leave, between two saves in the middle of the run.

Usage: python benchmarks/trainer_speed.py   (needs TensorFlow 1.15 and bert-tensorflow)
"""

from __future__ import annotations

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from corpus import VOCAB_SIZE, make_frames, write_shards

from guarded_bert.harness.compat import tf

TRAINERS = {"original": ["bert.run_pretraining"], "ours": ["guarded_bert", "pretrain"]}
MODELS = {  # Layers, width, batch size, and the steps that are timed.
    "BERT-Tiny": (2, 128, 16, 40),
    "BERT-Base": (12, 768, 4, 8),
}
RUNS = 3


def step_seconds(trainer: list[str], flags: list[str], steps: int, output: Path) -> float:
    schedule = [f"--num_train_steps={2 * steps}", f"--save_checkpoints_steps={steps}"]
    command = [sys.executable, "-m", *trainer, *flags, *schedule, f"--output_dir={output}"]
    subprocess.run(command, check=True, capture_output=True)
    events = [e for path in output.glob("events.*") for e in tf.train.summary_iterator(str(path))]
    saved = {e.step: e.wall_time for e in events if e.session_log.checkpoint_path}
    shutil.rmtree(output)
    return (saved[2 * steps] - saved[steps]) / steps


def main(scratch: Path) -> None:
    write_shards(scratch / "data", make_frames(128, 2000), 4, 10**6)
    config = scratch / "config.json"
    flags = [f"--input_file={scratch}/data/*", f"--bert_config_file={config}", "--do_train"]
    print(f"TensorFlow {tf.VERSION}\n\n| Model | Batch | Original | Ours |\n|---|---|---|---|")
    for name, (layers, width, batch, steps) in MODELS.items():
        shape = {
            "num_hidden_layers": layers,
            "hidden_size": width,
            "num_attention_heads": width // 64,
        }
        config.write_text(
            json.dumps({"vocab_size": VOCAB_SIZE, "intermediate_size": 4 * width, **shape})
        )
        times: dict[str, list[float]] = {who: [] for who in TRAINERS}
        for who in [*TRAINERS] * RUNS:
            times[who].append(
                step_seconds(
                    TRAINERS[who], [*flags, f"--train_batch_size={batch}"], steps, scratch / "out"
                )
            )
        cells = [
            f"{statistics.median(t):.3f} s ({min(t):.3f} to {max(t):.3f})" for t in times.values()
        ]
        print(f"| {name} | {batch} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
