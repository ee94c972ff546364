"""Training and evaluating on TensorFlow 2: one loop for a CPU, GPUs, workers and a TPU."""

from __future__ import annotations

import math
from typing import Any

import numpy

from ..checkpoints.format.state_file import step_in_name
from ..checkpoints.latest import latest_checkpoint
from ..findings import Finding, GuardError, Report
from ..integrations.tf_data.builders import Shuffled
from ..records.expectation import EVALUATE, TRAIN
from . import checkpoints, output
from .devices import create_strategy
from .monitoring import Monitoring
from .progress import Measures, Progress
from .steps import Steps
from .task import Task
from .termination import Termination


class DistributeLoop:
    """Every worker runs it. Only the chief saves and evaluates, and the others wait for that."""

    def __init__(self, task: Task) -> None:
        self._task, self._strategy = task, create_strategy(task)
        self.replicas: int = self._strategy.num_replicas_in_sync
        self._steps = Steps(task, self._strategy)
        self._monitoring = Monitoring(task, self._steps)
        self._step = 0
        self._evaluation: Any = None  # Its dataset.

    def train(
        self, progress: Progress, termination: Termination, checkpoint: str | None
    ) -> output.Results | None:
        """Trains to the last step, or to a SIGTERM. Returns the last scores, if there are any.

        Args:
            checkpoint: One to resume from in place of the folder's latest.
        """
        task, job = self._task, self._task.job
        resumed = checkpoint or latest_checkpoint(task.output_dir).prefix
        with self._monitoring.watching():
            batches = self._training_batches(step_in_name(resumed or "") or 0)
            self._start(checkpoint)
            self._require_same_step()
            results = self._run(batches, progress, termination, is_new=resumed is None)
            must_evaluate = task.evaluates and job.cluster.is_chief and results is None
            if must_evaluate and not termination.was_signalled:
                results = self._score()
            if job.cluster.workers > 1:  # A worker that left first would end the others.
                self._steps.sum_over_workers(0)
        return results

    def evaluate(self, checkpoint: str | None) -> output.Results:
        """Returns the scores of a checkpoint or, with None, of the latest weights."""
        with self._monitoring.watching():
            self._start(checkpoint)
            return self._score()

    def _training_batches(self, first_step: int) -> Any:
        task, monitoring = self._task, self._monitoring

        def dataset_for(context: Any) -> Any:
            seed, size = task.data_seed(first_step), task.job.train_batch_size // self.replicas
            order = Shuffled(seed, context.num_input_pipelines, context.input_pipeline_id)
            dataset = task.training.dataset(size, order, monitoring.graph)
            monitoring.on_dataset(TRAIN, dataset)
            # Once a strategy can see that the input is endless, it does not ask at each step.
            return dataset.repeat().prefetch(2)

        return self._strategy.distribute_datasets_from_function(dataset_for)

    def _start(self, checkpoint: str | None) -> None:
        """Gives the variables their first values: a checkpoint's, or init_checkpoint's."""
        task, job, steps, monitoring = self._task, self._task.job, self._steps, self._monitoring
        if task.evaluates:
            self._evaluation = task.evaluation.dataset(job.eval_batch_size, None, monitoring.graph)
            monitoring.on_dataset(EVALUATE, self._evaluation)
        resumed, init = checkpoint or latest_checkpoint(task.output_dir).prefix, None
        # At step 0, the guard compares the two checkpoints.
        if job.init_checkpoint and (resumed is None or step_in_name(resumed) == 0):
            init = monitoring.plan_init(job.init_checkpoint, resumed)
        monitoring.before_restore(checkpoint)
        if resumed:
            self._step = checkpoints.restore(resumed, {**steps.weights, **steps.slots})
        elif init:
            checkpoints.initialise(*init, steps.weights)
        monitoring.after_restore(self._step)

    def _run(
        self, dataset: Any, progress: Progress, termination: Termination, *, is_new: bool
    ) -> output.Results | None:
        task, steps, last = self._task, self._steps, self._task.job.num_train_steps
        saver, results, batches = None, None, iter(dataset)
        if task.job.cluster.is_chief:
            saver = checkpoints.Saver(task, steps.first_of({**steps.weights, **steps.slots}))
            if is_new:  # A folder that cannot take a checkpoint shows that now, and not in hours.
                self._monitoring.on_save(saver.save(self._step))
        stops = False
        while self._step < last and not stops:
            due = min(last, (self._step // task.steps_between_saves + 1) * task.steps_between_saves)
            measures, stops = self._advance(batches, due, termination)
            progress.add(self._step, measures)
            if saver and (stops or self._step == due):
                self._monitoring.on_save(saver.save(self._step))
                if task.has_held_out_records and not stops:
                    results = self._score()
                    output.write_results(task.output_dir, results)
                    output.log_held_out(results)
        if stops:
            termination.was_signalled = True  # It may have been another worker that got it.
        return results

    def _advance(self, batches: Any, limit: int, termination: Termination) -> tuple[Measures, bool]:
        """Takes a step, or on a TPU a loop of them. Returns the measures, and whether to stop."""
        task, monitoring, count = self._task, self._monitoring, 1
        if task.job.use_tpu:
            count = min(task.settings.iterations_per_loop, limit - self._step)
            monitoring.before_loop()
            measures, stops = self._steps.train_loop(batches, self._step, count), False
        else:
            batch = monitoring.next_batch(TRAIN, batches)
            measures, stops = self._steps.train(batch, self._step, termination.was_signalled)
        self._step += count
        monitoring.after_step(measures.loss, count)
        # Like the original, it stops on NaN even unguarded. A loss scale skips such a step.
        if math.isnan(measures.loss) and not self._steps.weights_are_finite():
            finding = Finding("nan-loss", f"the loss became NaN at step {self._step:,}")
            raise GuardError(Report.of([finding]))
        # Workers must all stop after the same step, so they learn of a signal in the next one.
        return measures, stops if task.job.cluster.workers > 1 else termination.was_signalled

    def _score(self) -> output.Results:
        """Evaluates the weights as they are, with the original's float32 sums."""
        batches = iter(self._evaluation)
        sums: dict[str, Any] = {}
        for _ in range(self._task.settings.max_eval_steps):
            scores = self._steps.score(self._monitoring.next_batch(EVALUATE, batches))
            self._monitoring.after_step()
            sums = {name: sums[name] + pair for name, pair in scores.items()} if sums else scores
        means = {
            name: total / weight if weight else numpy.float32(0)
            for name, (total, weight) in sums.items()
        }
        output.write_scalars(self._task.evaluation_folder, self._step, means)
        return {**means, "global_step": self._step}

    def _require_same_step(self) -> None:
        """Also keeps the chief from saving while another worker still looks at the folder."""
        if self._task.job.cluster.workers == 1:
            return
        mean = self._steps.sum_over_workers(self._step) / self.replicas
        if self._steps.sum_over_workers(abs(self._step - mean)):
            finding = Finding(
                "device-setup",
                f"this worker resumes at step {self._step:,}, and another does not",
                path=self._task.output_dir,
                help="give all workers one output_dir, on a file system that they share",
            )
            raise GuardError(Report.of([finding]))
