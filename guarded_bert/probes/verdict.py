"""Whether a checkpoint's masked-LM head can read some rows, and if not, what would let it."""

from __future__ import annotations

import contextlib
import itertools
import math
from typing import NamedTuple, Sequence

import numpy as np

from ..checkpoints.format.checkpoint import Checkpoint
from ..families.config import BertConfig
from ..families.hugging_face import TANH_GELUS
from ..families.text_features import GOOGLES_FRAME, USUAL_FRAMES, Frame
from ..families.variables import WORD_TABLE
from ..records.texts import Texts, Vocabulary
from .encoder import ACTIVATIONS, Question, losses
from .masked_lm_eval import MaskedLMEval, Reading, Score
from .weights import CannotProbe, Weights

# Losses, as shares of the loss of a blind guess. docs/data-checks.md says how they were set.
_READS_WELL, _UNREADABLE = 0.5, 0.7
_MENDED = 0.75  # A second try must bring the loss down to this share of the first.
_CLEAR_LEAD = 3.0  # In standard errors.
_HEAD_WIDTH, _USUAL_HEADS, _MOST_ROUNDS = 64, 12, 3
_USUAL_ACTIVATIONS = ("gelu", "relu")


class Verdict(NamedTuple):
    loss: float
    chance: float
    answers: int
    given: Reading
    fits: bool = True
    better: Reading | None = None
    better_loss: float = math.nan


def probe(
    checkpoint: Checkpoint, config: BertConfig | None, texts: Texts, vocabulary: Vocabulary
) -> Verdict:
    """Raises CannotProbe or OSError. Without a config, the usual heads and activation are used."""
    first, last, mask = texts.special_ids()
    frame = vocabulary.frame or GOOGLES_FRAME
    if first is not None and last is not None and (first, last) != frame[:2]:
        frame = Frame(first, last, last + 1)
    frame = frame if mask is None else frame._replace(mask=mask)
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        weights = Weights(checkpoint, stack)
        exam = MaskedLMEval(weights, texts.items, frame, texts.unknown_id(vocabulary))
        return _Probe(weights, exam, _reading(weights, config)).verdict(framed=first is not None)


def _reading(weights: Weights, config: BertConfig | None) -> Reading:
    heads = config.num_attention_heads if config else max(weights.width // _HEAD_WIDTH, 1)
    activation = str(config.hidden_act).lower() if config else _USUAL_ACTIVATIONS[0]
    activation = _USUAL_ACTIVATIONS[0] if activation in TANH_GELUS else activation
    if weights.width % heads or activation not in ACTIVATIONS:
        raise CannotProbe("the model's heads or activation are not BERT's")
    return Reading(heads, activation)


class _Probe:
    def __init__(self, weights: Weights, exam: MaskedLMEval, given: Reading) -> None:
        self._weights, self._exam, self._given = weights, exam, given
        self._chance = math.log(weights.rows_of(WORD_TABLE))

    def verdict(self, framed: bool) -> Verdict:
        exam, given = self._exam, self._given
        score, control = self._scores(
            exam.read(exam.rounds[0], given), exam.control(exam.frame, given)
        )
        if not math.isfinite(score.mean):
            raise CannotProbe("the checkpoint's masked-LM head gives no finite loss")
        verdict = Verdict(score.mean, self._chance, len(score.losses), given)
        if self._reads(score) and self._reads(control):
            return self._with_other_heads(verdict, score) or verdict
        mended = self._mended(verdict, score) or self._with_other_heads(verdict, score)
        if mended or self._reads(score):
            return mended or verdict
        # A high loss speaks of the rows only if the head is shown to work.
        others = [exam.control(frame, given) for frame in USUAL_FRAMES if frame != exam.frame]
        if not (self._reads(control) or (framed and any(map(self._reads, self._scores(*others))))):
            raise CannotProbe("the checkpoint's masked-LM head is not trained enough to tell")
        return verdict._replace(fits=score.mean - 2 * score.error < _UNREADABLE * self._chance)

    def _mended(self, verdict: Verdict, score: Score) -> Verdict | None:
        exam, given = self._exam, self._given
        offsets = dict.fromkeys((1, -1, 2, -2, exam.frame.first - GOOGLES_FRAME.first))
        tries = [given._replace(offset=offset) for offset in offsets]
        tries += [given._replace(activation=name) for name in _USUAL_ACTIVATIONS]
        tries = [reading for reading in tries if reading != given]
        screened = self._scores(*(exam.read(exam.screen, reading) for reading in tries))
        lowest, best = min(zip((each.mean for each in screened), tries))
        if lowest >= score.losses[: len(screened[0].losses)].mean():
            return None
        (better,) = self._scores(exam.read(exam.rounds[0], best))
        clear = better.lead_over(score) >= _CLEAR_LEAD and better.mean <= _MENDED * score.mean
        if not (clear and better.mean < _UNREADABLE * self._chance):
            return None
        return verdict._replace(fits=False, better=best, better_loss=better.mean)

    def _with_other_heads(self, verdict: Verdict, score: Score) -> Verdict | None:
        """A wrong number of heads costs little loss, so it takes a pairing on more rows."""
        exam, given, width = self._exam, self._given, self._weights.width
        usual = {width / _HEAD_WIDTH, _USUAL_HEADS} - {given.heads}
        for heads in sorted(int(n) for n in usual if n % 1 == 0 and width % n == 0):
            other, ours = given._replace(heads=heads), score
            theirs, control = self._scores(
                exam.read(exam.rounds[0], other), exam.control(exam.frame, other)
            )
            for rows in exam.rounds[1:_MOST_ROUNDS]:
                if not 0 < theirs.lead_over(ours) < _CLEAR_LEAD:
                    break
                more = self._scores(exam.read(rows, given), exam.read(rows, other))
                ours, theirs = _joined(ours, more[0]), _joined(theirs, more[1])
            if self._reads(control) and theirs.lead_over(ours) >= _CLEAR_LEAD:
                answers = len(ours.losses)
                return Verdict(ours.mean, verdict.chance, answers, given, False, other, theirs.mean)
        return None

    def _reads(self, score: Score) -> bool:
        return len(score.losses) > 0 and score.mean < _READS_WELL * self._chance

    def _scores(self, *groups: Sequence[Question]) -> list[Score]:
        """All groups go through the weights together."""
        found = iter(losses(self._weights, [question for group in groups for question in group]))
        return [Score(np.concatenate(list(itertools.islice(found, len(g))))) for g in groups]


def _joined(first: Score, second: Score) -> Score:
    return Score(np.concatenate([first.losses, second.losses]))
