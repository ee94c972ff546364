"""Made-up sentences as records, for the rules on what rows say."""

import random

from . import data

UNK, CLS, SEP, MASK = 100, 101, 102, 103


def row(ids, label=None, length=32, pair=()):
    tokens = [CLS, *ids, SEP, *([*pair, SEP] if pair else [])]
    padding = [0] * (length - len(tokens))
    features = {
        "input_ids": tokens + padding,
        "input_mask": [1] * len(tokens) + padding,
        "segment_ids": [0] * (len(ids) + 2) + [1] * (len(tokens) - len(ids) - 2) + padding,
    }
    return features if label is None else {**features, "label_ids": [label], "is_real_example": [1]}


def sentences(count, seed=0, shortest=8, longest=24):
    rng = random.Random(seed)
    sizes = [rng.randint(shortest, longest) for _ in range(count)]
    return [[rng.randrange(104, 300) for _ in range(size)] for size in sizes]


def labelled(texts, labels=None, length=32):
    rng = random.Random(1)
    labels = [rng.randrange(2) for _ in texts] if labels is None else labels
    return [row(ids, label, length) for ids, label in zip(texts, labels)]


def renamed(records):
    """As a code base that is not BERT's might call them."""
    names = {"input_ids": "input_word_ids", "input_mask": "attention_mask", "label_ids": "label"}
    return [{names[name]: record[name] for name in names if name in record} for record in records]


def cased_vocabulary(path="cased.txt"):
    """Ids from 250 up have a capital."""
    tokens = data.Path(data.vocabulary(path)).read_text().split()
    return data.save(path, "\n".join(tokens[:250] + [token.upper() for token in tokens[250:]]))
