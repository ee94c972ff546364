"""Gives the rules of learning/ the losses, the rate and the labels of one job."""

from __future__ import annotations

import collections
import math
import re
from typing import Iterator, Sequence, SupportsFloat

from ..families.flags import WARMUP_STEPS
from ..findings import Finding
from ..learning import setup_rules, symptoms
from ..learning.chance import uniform_loss
from ..learning.facts import Score, TrainingRecord, Validation
from ..learning.updates import UpdateWatch
from .events import Batch, Step
from .job_state import JobState
from .row_checks import RowChecks
from .shared import Shared
from .weight_tracker import LOADED

_READ_AT_A_LOOK = 64  # Each loss that is read is a copy from the device.
_GROWTH = 1.05  # Short epochs bring many looks. One is judged if the run has grown by this much.
_LONGEST_IDLE_START = 1000  # Steps at a rate of 0, in a run of unknown length.
_FEWEST_VALIDATION_STEPS = 4  # Fewer are the script's look at some batch.
_REMEMBERED_RUNS = 16
_ONE_FAILURE = ("weights-not-updated", "loss-diverged", "loss-at-chance")  # The first says it all.


class LearningChecks:
    """Each method that yields findings leaves it to the monitor to announce them."""

    def __init__(self, shared: Shared, job: JobState) -> None:
        self._shared, self._job = shared, job
        self._rows = RowChecks(shared)
        self._record = TrainingRecord()
        self._training: Step | None = None
        self._evaluation: Step | None = None  # The latest step that does not train.
        self._updates: UpdateWatch | None = None
        self._unread: list[tuple[int, SupportsFloat]] = []
        self._evaluation_losses: collections.deque[SupportsFloat] = collections.deque(
            maxlen=_READ_AT_A_LOOK
        )
        self._epoch_start, self._epoch_total = 0, (0, 0.0)  # The latest step read, and the sum.
        self._judged_at = 0
        self._told: set[str] = set()

    def before_step(self, step: Step, started_from: Sequence[str]) -> Iterator[Finding]:
        """Yields what is wrong with a step's set-up. `started_from` is a session's checkpoints."""
        if step.dropout and (started_from or step.mode):
            yield setup_rules.dropout_finding(step.dropout)
        if step.open_end and step.open_end.repeats:
            evidence = "the dataset has repeat() with no count"
            yield setup_rules.endless_finding(step.open_end.setting, evidence)
        if not step.trains:
            self._evaluation = step
            return
        if self._training is None:
            self._start(step, started_from)
            yield from self._rows.check_vocabulary(step, started_from)
            is_fractional = bool(step.objective.accuracies) and self._rows.are_fractional(step)
            yield from setup_rules.check_metrics(
                step.objective, has_fractional_labels=is_fractional
            )
        self._training = step
        # The function that makes an optimizer's variables comes first, and shows no loss.
        yield from setup_rules.check_loss(step.objective)
        yield from self._rows.check_arrays(step)

    def on_batch(self, batch: Batch, step: Step | None) -> None:
        """Keeps what the rules need of a batch. This may run on a thread of tf.data's."""
        if step is not None:
            self._rows.on_batch(batch, step)

    def after_training_step(self, loss: SupportsFloat) -> None:
        """Keeps a step's loss without reading it."""
        self._unread.append((self._job.steps, loss))

    def after_other_step(self, step: Step, loss: SupportsFloat | None) -> Finding | None:
        """Keeps the loss of a step that does not train. Returns a finding if it has no end."""
        if loss is not None and self._training:
            self._evaluation_losses.append(loss)
        evidence = step.open_end and self._rows.repetition()
        if step.open_end and evidence and self._is_news("endless-evaluation"):
            return setup_rules.endless_finding(step.open_end.setting, evidence)
        return None

    def look(self, *, is_last: bool = False) -> Iterator[Finding]:
        """Yields the symptoms so far. The newest loss has just been read, so nothing waits."""
        step, steps, record = self._training, self._job.steps, self._record
        if step is None or self._updates is None:
            return
        self._read_losses(step)
        if steps == self._judged_at or (steps < _GROWTH * self._judged_at and not is_last):
            yield from self._own_evaluation()
            return
        self._judged_at = steps
        yield from self._rows.check_batches(step, is_last=is_last)
        rate_may_rise = self._read_facts(step) and not is_last
        if self._told.isdisjoint(_ONE_FAILURE):
            finding = self._updates.check(steps, record.facts, rate_may_rise=rate_may_rise)
            finding = finding or symptoms.check_losses(record.curve, record.facts)
            if finding and self._is_news(finding.rule):
                yield finding
        yield from self._own_evaluation()

    def after_pass(self, score: Score | None) -> Iterator[Finding]:
        """Ends an epoch, or an evaluation with this score. A look has come just before."""
        self._epoch_start, self._epoch_total = self._job.steps, (self._job.steps, 0.0)
        self._rows.after_pass()
        if score is not None:
            yield from self._on_score(score)

    def forget_losses(self) -> None:
        """Drops the losses since the last look, which have ended in NaN."""
        self._unread.clear()

    def close(self) -> None:
        """Drops the steps and losses, which may hold a model."""
        self._training = self._evaluation = self._updates = None
        self._unread.clear()
        self._evaluation_losses.clear()

    def _start(self, step: Step, started_from: Sequence[str]) -> None:
        """Notes what the first training step shows, before the tracker takes it for trained."""
        facts, script, tracker = self._record.facts, self._shared.script, self._shared.tracker
        self._updates = UpdateWatch(step.training.read_weights)
        records = self._shared.trainings
        records.pop(self._job.model, None)
        records[self._job.model] = self._record
        if len(records) > _REMEMBERED_RUNS:
            del records[next(iter(records))]
        facts.flags = script.flags()
        warmup = script.value(WARMUP_STEPS)
        facts.warmed_up_at = warmup if isinstance(warmup, int) else 0
        for name, value in (facts.flags.values or {}).items():
            if re.search("accum", name, re.IGNORECASE) and str(value).isdigit():
                facts.steps_per_update = max(facts.steps_per_update, int(value))
        facts.is_pretrained = True if started_from else None
        if not step.weights:
            return
        sizes = {key: weight.size for key, weight in step.weights.items()}
        loaded = {key for key in sizes if tracker.origin(key).start == LOADED}
        if 2 * sum(map(sizes.__getitem__, loaded)) > sum(sizes.values()):
            facts.is_pretrained = True
        elif not tracker.load_count and tracker.is_random(sizes):
            facts.is_pretrained = False
        if step.trainable is not None:
            facts.trainable, facts.variables = len(step.trainable), len(sizes)
            facts.is_encoder_frozen = bool(loaded) and loaded.isdisjoint(step.trainable)

    def _read_losses(self, step: Step) -> None:
        """Adds evenly spaced losses since the last look to the curve, ending with the newest."""
        unread, self._unread = self._unread, []
        stride = len(unread) // _READ_AT_A_LOOK + 1
        for number, loss in unread[(len(unread) - 1) % stride :: stride]:
            value = float(loss)
            if step.training.loss_is_running_mean:
                value = self._since_last_mean(number, value)
            self._record.curve.add(number, value)

    def _since_last_mean(self, step: int, mean: float) -> float:
        """Returns the mean loss of the steps since the last one read, given the epoch's mean."""
        earlier_step, earlier_total = self._epoch_total
        total = mean * (step - self._epoch_start)
        self._epoch_total = step, total
        # A callback that evaluates in mid-epoch resets the mean, which shows as a negative loss.
        if total < earlier_total and mean >= 0:
            return mean
        return (total - earlier_total) / (step - earlier_step)

    def _read_facts(self, step: Step) -> bool:
        """Brings the facts up to date. Returns whether a schedule may be yet to begin."""
        facts, steps = self._record.facts, self._job.steps
        facts.found = self._shared.reporter.logged(self._job.model)
        facts.chance, classes = self._rows.chance(step)
        facts.uniform = uniform_loss(step.objective.classes or classes)
        optimizer = step.training.read_optimizer()
        if optimizer is None or not math.isfinite(optimizer.rate):
            return False
        facts.optimizer = optimizer.name
        facts.steps_per_update = max(facts.steps_per_update, optimizer.steps_per_update)
        facts.on_rate(steps, optimizer.rate)
        planned = step.training.planned_steps
        return optimizer.is_scheduled and steps <= (planned / 2 if planned else _LONGEST_IDLE_START)

    def _own_evaluation(self) -> Iterator[Finding]:
        """Takes the latest steps that did not train for a validation, in a script's own loop."""
        losses = self._evaluation_losses
        if len(losses) >= _FEWEST_VALIDATION_STEPS:
            score = Score(sum(map(float, losses)) / len(losses))
            losses.clear()
            yield from self._on_score(score)

    def _on_score(self, score: Score) -> Iterator[Finding]:
        record = self._record if self._training else self._shared.trainings.get(self._job.model)
        if not (record and record.curve.points and record.facts.chance and self._evaluation):
            return
        recent = record.curve.last(record.curve.steps / 4, 1)
        training_loss = sum(point.loss for point in recent) / len(recent)
        chance = self._rows.chance(self._evaluation)[0]
        if chance is None and self._rows.has_labels(self._evaluation):
            return  # They are too few to tell, or are only placeholders.
        record.validations.append(Validation(score, training_loss, chance))
        finding = symptoms.validation_at_chance(
            record.curve.steps, record.validations, record.facts
        )
        if finding and self._is_news(finding.rule):
            yield finding

    def _is_news(self, rule: str) -> bool:
        """Returns whether the model has not been warned under this rule, and notes that it is."""
        logged = {finding.rule for finding in self._shared.reporter.logged(self._job.model)}
        is_news = rule not in self._told and rule not in logged
        self._told.add(rule)
        return is_news
