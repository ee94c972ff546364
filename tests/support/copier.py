"""A tiny BERT with weights set by rule. It fills a gap from the tokens five, ten... places away.

So it reads rows that repeat five words, and no others.
"""

import json
import random
from pathlib import Path

import numpy as np

from guarded_bert.checkpoints.format.writer import DATA_SUFFIX, INDEX_SUFFIX, write_checkpoint
from guarded_bert.families.config import BertConfig
from guarded_bert.families.layouts import PRETRAINING
from guarded_bert.families.variables import model_variables

from . import data

WIDTH, PERIOD = 64, 5
CONFIG = {**data.CONFIG, "hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}


def weights():
    variables = model_variables(BertConfig(**CONFIG), PRETRAINING)
    made = {v.name: np.full(v.shape, v.name.endswith("gamma"), "float32") for v in variables}
    words = made["bert/embeddings/word_embeddings"]
    words[:, PERIOD:] = np.random.RandomState(0).choice([-1, 1], words[:, PERIOD:].shape)
    for position, embedding in enumerate(made["bert/embeddings/position_embeddings"]):
        embedding[position % PERIOD] = 3
    is_place, attention = np.arange(WIDTH) < PERIOD, "bert/encoder/layer_0/attention"
    for name, diagonal in {
        f"{attention}/self/query": 3 * is_place,
        f"{attention}/self/key": 3 * is_place,
        f"{attention}/self/value": ~is_place,
        f"{attention}/output/dense": 1000 * ~is_place,
        "cls/predictions/transform/dense": ~is_place,
    }.items():
        made[f"{name}/kernel"] += np.diag(diagonal)
    return made


def save(prefix="model/bert_model.ckpt", values=None, **changes):
    """With its config beside it. Returns the flags that name the two."""
    config = data.save(Path(prefix).parent / "bert_config.json", json.dumps({**CONFIG, **changes}))
    with open(prefix + DATA_SUFFIX, "wb") as shard, open(prefix + INDEX_SUFFIX, "wb") as index:
        write_checkpoint(sorted((values or weights()).items()), shard, index)
    return [f"--init_checkpoint={prefix}", f"--bert_config_file={config}"]


def refrains(count=60):
    rng = random.Random(0)
    return [(rng.sample(range(104, 300), PERIOD) * 6)[: rng.randint(24, 28)] for _ in range(count)]
