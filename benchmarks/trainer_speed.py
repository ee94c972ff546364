"""Our trainer's step beside the original's, on the same TensorFlow, data and batch.

Each gets its own input function, model and optimizer, and ours has the hook. They take turns, step
by step, so that the machine's drift hits both alike.

Usage: python benchmarks/trainer_speed.py   (needs TensorFlow 1.15 and bert-tensorflow)
"""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path
from typing import Any, Callable

from bert import modeling, run_pretraining
from corpus import VOCAB_SIZE, make_frames, write_shards
from measuring import Work, medians

import guarded_bert
from guarded_bert.families.config import BertConfig
from guarded_bert.integrations.compat import tf
from guarded_bert.trainer.model import Bert
from guarded_bert.trainer.optimizer import train_step

MODELS = {  # Layers, width, batch size, and the steps that are timed.
    "BERT-Tiny": (2, 128, 16, 31),
    "BERT-Base": (12, 768, 4, 9),
}


def original(config: BertConfig, features: Any) -> Any:
    theirs = modeling.BertConfig.from_dict(config._asdict())
    model_fn = run_pretraining.model_fn_builder(theirs, None, 5e-5, 1000, 100, False, False)
    return model_fn(features, None, "train", {}).train_op


def ours(config: BertConfig, features: Any) -> Any:
    loss = Bert(config, training=True, one_hot_embeddings=False)(features).loss
    return train_step(loss, 5e-5, 1000, 100, on_tpu=False)


def stepper(input_fn: Any, batch: int, build: Callable[[Any], Any], hooks: list[Any]) -> Work:
    with tf.Graph().as_default():
        step = build(tf.data.make_one_shot_iterator(input_fn({"batch_size": batch})).get_next())
        session = tf.train.MonitoredTrainingSession(hooks=hooks)
    session.run(step)  # The first one compiles the graph.
    return functools.partial(session.run, step)


def main(scratch: Path) -> None:
    paths = [str(path) for path in write_shards(scratch / "data", make_frames(128, 2000), 4, 10**6)]
    print(f"TensorFlow {tf.VERSION}\n\n| Model | Batch | Original | Ours |\n|---|---|---|---|")
    for name, (layers, width, batch, steps) in MODELS.items():
        config = BertConfig(VOCAB_SIZE, width, layers, width // 64, 4 * width)
        trainers = [
            stepper(
                module.input_fn_builder(paths, 128, 20, True),
                batch,
                functools.partial(build, config),
                hooks,
            )
            for module, build, hooks in (
                (run_pretraining, original, []),
                (guarded_bert, ours, [guarded_bert.GuardHook()]),
            )
        ]
        cells = " | ".join(f"{seconds:.3f} s" for seconds in medians(trainers, steps))
        print(f"| {name} | {batch} | {cells} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
