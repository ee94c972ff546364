"""Training and evaluating with TPUEstimator, on every device, as the original does."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..checkpoints.format.state_file import current_prefix, step_in_name
from ..integrations import compat
from ..integrations.api import guard
from ..integrations.compat import tf
from .model import metrics
from .task import Task


def train(task: Task, hooks: Sequence[Any]) -> None:
    _estimator(task).train(task.input_fn(training=True), hooks, max_steps=task.job.num_train_steps)


def evaluate(task: Task, checkpoint: str | None) -> dict[str, Any]:
    input_fn, steps = task.input_fn(training=False), task.schedule.max_eval_steps
    return _estimator(task).evaluate(input_fn, steps, checkpoint_path=checkpoint)


def _estimator(task: Task) -> Any:
    api, job, schedule = compat.estimator_api(), task.job, task.schedule
    assert api is not None

    def scaffold_fn() -> Any:
        resumed = current_prefix(task.output_dir)
        if resumed is None or step_in_name(resumed) == 0:  # At step 0 the hook compares the two.
            task.load_init_checkpoint()
        return tf.train.Scaffold()

    def model_fn(features: Mapping[str, Any], labels: None, mode: str, params: Any) -> Any:
        training = mode == api.ModeKeys.TRAIN
        outputs = task.model(features, training=training)
        return api.tpu.TPUEstimatorSpec(
            mode,
            loss=outputs.loss,
            train_op=task.train_op(outputs) if training else None,
            eval_metrics=None if training else (metrics, list(outputs[1:])),
            scaffold_fn=scaffold_fn,  # On a TPU, only this runs outside the compiled step.
        )

    cluster = None
    if job.use_tpu and schedule.tpu_name:
        cluster = tf.distribute.cluster_resolver.TPUClusterResolver(
            schedule.tpu_name, zone=schedule.tpu_zone, project=schedule.gcp_project
        )
    config = api.tpu.RunConfig(
        cluster=cluster,
        master=schedule.master,
        model_dir=task.output_dir,
        save_checkpoints_steps=schedule.save_checkpoints_steps,
        tpu_config=api.tpu.TPUConfig(
            iterations_per_loop=schedule.iterations_per_loop,
            num_shards=job.num_tpu_cores,
            per_host_input_for_training=api.tpu.InputPipelineConfig.PER_HOST_V2,
        ),
    )
    estimator = api.tpu.TPUEstimator(
        model_fn,
        config=config,
        use_tpu=job.use_tpu,
        eval_on_tpu=job.use_tpu,
        train_batch_size=job.train_batch_size,
        eval_batch_size=job.eval_batch_size,
    )
    return guard(estimator, policy=task.policy)
