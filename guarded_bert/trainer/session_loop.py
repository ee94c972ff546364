"""Training and evaluating where TensorFlow has no Estimator. It writes the same files."""

from __future__ import annotations

import os
from typing import Any, Sequence

from ..integrations.compat import tf
from ..integrations.sessions.hook import GuardHook
from .model import Outputs, metrics
from .task import Task


def train(task: Task, hooks: Sequence[Any]) -> None:
    resumed = tf.train.latest_checkpoint(task.output_dir)
    if resumed and tf.train.load_variable(resumed, "global_step") >= task.job.num_train_steps:
        return
    with tf.Graph().as_default():
        outputs = _build(task, task.job.train_batch_size, training=True, restoring=bool(resumed))
        train_op = task.train_op(outputs)
        tf.summary.scalar("loss", outputs.loss)
        tf.losses.add_loss(outputs.loss)
        saver = tf.train.Saver(sharded=True, defer_build=True, save_relative_paths=True)
        with tf.train.MonitoredTrainingSession(
            master=task.schedule.master or "",
            checkpoint_dir=task.output_dir,
            scaffold=tf.train.Scaffold(saver=saver),
            hooks=[
                GuardHook(policy=task.policy),
                tf.train.StopAtStepHook(last_step=task.job.num_train_steps),
                tf.train.NanTensorHook(outputs.loss),
                *hooks,
            ],
            save_checkpoint_secs=None,
            save_checkpoint_steps=task.schedule.save_checkpoints_steps or None,
            config=_session_config(),
        ) as session:
            while not session.should_stop():
                session.run(train_op)


def evaluate(task: Task, checkpoint: str | None) -> dict[str, Any]:
    checkpoint = checkpoint or tf.train.latest_checkpoint(task.output_dir)
    with tf.Graph().as_default():
        outputs = _build(task, task.job.eval_batch_size, training=False, restoring=bool(checkpoint))
        running = {**metrics(*outputs[1:]), "loss": tf.metrics.mean(outputs.loss)}
        final = tf.train.FinalOpsHook(
            {
                **{name: value for name, (value, _) in running.items()},
                "global_step": tf.train.get_global_step(),
            }
        )
        creator = tf.train.ChiefSessionCreator(
            master=task.schedule.master or "",
            config=_session_config(),
            checkpoint_filename_with_path=checkpoint,
        )
        with tf.train.MonitoredSession(creator, [GuardHook(policy=task.policy), final]) as session:
            for _ in range(task.schedule.max_eval_steps):
                session.run([update for _, update in running.values()])
        results = final.final_ops_values
        values = [
            tf.Summary.Value(tag=k, simple_value=v)
            for k, v in results.items()
            if k != "global_step"
        ]
        writer = tf.summary.FileWriterCache.get(os.path.join(task.output_dir, "eval"))
        writer.add_summary(tf.Summary(value=values), results["global_step"])
        writer.flush()
    return results


def _build(task: Task, batch_size: int, *, training: bool, restoring: bool) -> Outputs:
    tf.train.create_global_step()
    with tf.device("/cpu:0"):
        dataset = task.input_fn(training=training)({"batch_size": batch_size})
        iterator = tf.data.make_initializable_iterator(dataset)
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
        features = iterator.get_next()
    outputs = task.model(features, training=training)
    if not restoring:
        task.load_init_checkpoint()
    return outputs


def _session_config() -> Any:
    return tf.ConfigProto(allow_soft_placement=True)
