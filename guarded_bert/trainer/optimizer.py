"""BERT's optimizer: Adam without bias correction, with decoupled weight decay."""

from __future__ import annotations

from typing import Any

from ..families.variables import SLOT_SUFFIXES
from ..integrations.compat import tf

_WEIGHT_DECAY = 0.01
_NOT_DECAYED = ("LayerNorm", "layer_norm", "bias")


def learning_rate(step: Any, peak: float, steps: int, warmup_steps: int) -> Any:
    now = tf.cast(step, tf.float32)
    decayed = tf.maximum(1.0 - now / steps, 0.0)
    return peak * tf.where(now < warmup_steps, now / max(warmup_steps, 1), decayed)


def train_step(loss: Any, peak: float, steps: int, warmup_steps: int, *, on_tpu: bool) -> Any:
    step = tf.train.get_or_create_global_step()
    rate = learning_rate(step, peak, steps, warmup_steps)
    variables = tf.trainable_variables()
    gradients = [tf.convert_to_tensor(gradient) for gradient in tf.gradients(loss, variables)]
    gradients, _ = tf.clip_by_global_norm(gradients, 1.0)
    if on_tpu:  # Each core clips its own, and then they are summed.
        gradients = [tf.tpu.cross_replica_sum(gradient) for gradient in gradients]
    updates = [
        _update(variable, gradient, rate) for variable, gradient in zip(variables, gradients)
    ]
    # The step moves only after the updates, so the rate never races with it.
    with tf.control_dependencies(updates):
        return tf.group(tf.assign_add(step, 1))


def _update(variable: Any, gradient: Any, rate: Any) -> Any:
    name = variable.op.name
    mean, square = (
        tf.get_variable(
            name + suffix,
            variable.shape,
            initializer=tf.zeros_initializer(),
            trainable=False,
            use_resource=True,
        )
        for suffix in SLOT_SUFFIXES
    )
    decay = []
    if not any(part in name for part in _NOT_DECAYED):
        # A clipped gradient depends on all gradients, so by now nothing needs the old weights.
        with tf.control_dependencies([gradient]):
            shrinkage = rate * _WEIGHT_DECAY * variable.read_value()
            decay.append(variable.assign_sub(shrinkage, read_value=False))
    with tf.control_dependencies(decay):
        # With both powers at zero, the fused op applies no bias correction.
        return tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=mean.handle,
            v=square.handle,
            beta1_power=0.0,
            beta2_power=0.0,
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            epsilon=1e-6,
            grad=gradient,
        )
