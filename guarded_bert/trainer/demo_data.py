"""Real masked-LM records, and records of two other layouts, from a short embedded text."""

from __future__ import annotations

import os
import random
import re
from typing import Iterable, Mapping, Sequence

from ..records.format import example, tfrecord
from ..storage import files

LENGTH, PREDICTIONS, CANDIDATES = 32, 5, 4

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_CLS, _SEP, _MASK = 2, 3, 4

Features = Mapping[str, Sequence[float]]


class Corpus:
    def __init__(self, seed: int = 0) -> None:
        with open(
            os.path.join(os.path.dirname(__file__), "demo_text.txt"), encoding="utf-8"
        ) as file:
            paragraphs = file.read().lower().strip().split("\n\n")
        stories = [
            [re.findall(r"\w+|\.", line) for line in text.splitlines()] for text in paragraphs
        ]
        words = {word for story in stories for sentence in story for word in sentence}
        self.vocabulary = [*_SPECIAL, *sorted(words)]
        ids = {word: index for index, word in enumerate(self.vocabulary)}
        self._stories = [[[ids[word] for word in line] for line in story] for story in stories]
        self._random = random.Random(seed)

    def pair(self, unrelated: bool = False) -> dict[str, list[int]]:
        """Two sentences, the second from the same story or from another."""
        story, other = self._random.sample(self._stories, 2)
        at = self._random.randrange(len(story) - 1)
        first = [_CLS, *story[at], _SEP]
        second = self._random.choice(other) if unrelated else story[at + 1]
        ids = [*(first + second)[: LENGTH - 1], _SEP]
        return {
            "input_ids": _padded(ids, LENGTH),
            "input_mask": _padded([1] * len(ids), LENGTH),
            "segment_ids": _padded([0] * len(first) + [1] * (len(ids) - len(first)), LENGTH),
        }

    def masked_pair(self) -> Features:
        unrelated = self._random.random() < 0.5
        features = self.pair(unrelated)
        ids = features["input_ids"]
        words = [at for at, token in enumerate(ids) if token >= len(_SPECIAL)]
        positions = sorted(self._random.sample(words, min(PREDICTIONS, round(0.15 * len(words)))))
        answers = [ids[at] for at in positions]
        for at in positions:
            any_word = self._random.randrange(len(_SPECIAL), len(self.vocabulary))
            ids[at] = self._random.choices([_MASK, any_word, ids[at]], [8, 1, 1])[0]
        return {
            **features,
            "masked_lm_positions": _padded(positions, PREDICTIONS),
            "masked_lm_ids": _padded(answers, PREDICTIONS),
            "masked_lm_weights": _padded([1] * len(positions), PREDICTIONS),
            "next_sentence_labels": [int(unrelated)],
        }

    def candidates(self) -> Features:
        """zeshel's layout: several pairs, of which one is the true one."""
        label = self._random.randrange(CANDIDATES)
        rows = [self.pair(unrelated=index != label) for index in range(CANDIDATES)]
        flat = {name: [value for row in rows for value in row[name]] for name in rows[0]}
        return {**flat, "mention_id": [0] * (CANDIDATES * LENGTH), "label_id": [label]}


def write_records(path: str, records: Iterable[Features]) -> None:
    files.make_folder(os.path.dirname(path))
    with files.write_atomically(path) as file:
        for features in records:
            encoded = {
                name: example.encode_feature(
                    example.FLOAT if "weights" in name else example.INT64, values
                )
                for name, values in features.items()
            }
            file.write(tfrecord.frame(example.encode(encoded)))


def _padded(values: list[int], length: int) -> list[int]:
    return values + [0] * (length - len(values))
