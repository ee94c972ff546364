"""Stand-ins for the functions of tf.contrib that have no successor in TensorFlow 2."""

from __future__ import annotations

from typing import Any, Callable

from . import tf


def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Callable[[Any], Any] | None = None,
    reuse: bool | None = None,
    *,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:
    """Normalises a tensor like `tf.contrib.layers.layer_norm`, with the same variable names."""
    inputs = tf.convert_to_tensor(inputs)
    dtype, shape = inputs.dtype.base_dtype, inputs.shape[begin_params_axis:]

    def parameter(name: str, initializer: Any) -> Any:
        return tf.get_variable(name, shape, dtype, initializer, trainable=trainable)

    with tf.variable_scope(scope, "LayerNorm", [inputs], reuse=reuse):
        shift = parameter("beta", tf.zeros_initializer()) if center else None
        gain = parameter("gamma", tf.ones_initializer()) if scale else None
        axes = list(range(inputs.shape.ndims))[begin_norm_axis:]
        mean, variance = tf.nn.moments(inputs, axes, keep_dims=True)
        epsilon = 1e-3 if dtype == tf.float16 else 1e-12
        outputs = tf.nn.batch_normalization(inputs, mean, variance, shift, gain, epsilon)
        return activation_fn(outputs) if activation_fn else outputs


def streaming_concat(values: Any) -> tuple[Any, Any]:
    """Returns the value and update op of a metric that concatenates all batches so far."""
    values = tf.convert_to_tensor(values)
    row = values.shape.as_list()[1:]
    seen = _metric_variable(lambda: tf.zeros([0, *row], values.dtype), [None, *row])
    return seen.read_value(), seen.assign(tf.concat([seen, values], 0), read_value=False)


def streaming_pearson_correlation(
    predictions: Any, labels: Any, weights: Any = None
) -> tuple[Any, Any]:
    """Returns the value and update op of a metric for Pearson's correlation.

    It keeps running sums in double precision.
    """
    x, y = (tf.cast(tf.reshape(side, [-1]), tf.float64) for side in (predictions, labels))
    weights = tf.cast(tf.reshape(1 if weights is None else weights, [-1]), tf.float64)
    terms = tf.stack([tf.ones_like(x), x, y, x * x, y * y, x * y]) * weights
    sums = _metric_variable(lambda: tf.zeros([6], tf.float64), [6])

    def correlation(totals: Any) -> Any:
        n, sx, sy, sxx, syy, sxy = tf.unstack(totals)
        spread = tf.sqrt((n * sxx - sx * sx) * (n * syy - sy * sy))
        return tf.cast((n * sxy - sx * sy) / spread, tf.float32)

    return correlation(sums), correlation(sums.assign_add(tf.reduce_sum(terms, 1)))


def _metric_variable(initializer: Callable[[], Any], shape: list[int | None]) -> Any:
    """Creates a local variable that holds a metric's state."""
    collections = [tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.METRIC_VARIABLES]
    return tf.Variable(
        initializer, trainable=False, collections=collections, use_resource=True, shape=shape
    )
