"""BERT as in the 2018 paper, with the variable names of the published checkpoints."""

from __future__ import annotations

import math
from typing import Any, Mapping, NamedTuple

from ..families.config import BertConfig
from ..integrations.compat import tf

Tensor = Any

_MASKED_SCORE = -10000.0


class Outputs(NamedTuple):
    """The loss, and for each prediction what the metrics need."""

    loss: Tensor
    token_losses: Tensor
    token_hits: Tensor
    token_weights: Tensor
    sentence_losses: Tensor
    sentence_hits: Tensor


def metrics(
    token_losses: Tensor,
    token_hits: Tensor,
    token_weights: Tensor,
    sentence_losses: Tensor,
    sentence_hits: Tensor,
) -> dict[str, Any]:
    return {
        "masked_lm_accuracy": tf.metrics.mean(token_hits, token_weights),
        "masked_lm_loss": tf.metrics.mean(token_losses, token_weights),
        "next_sentence_accuracy": tf.metrics.mean(sentence_hits),
        "next_sentence_loss": tf.metrics.mean(sentence_losses),
    }


class Bert:
    """Tokens flow as rows of one [batch * length, width] matrix, so dense layers never reshape."""

    def __init__(self, config: BertConfig, *, training: bool, one_hot_embeddings: bool) -> None:
        self._config, self._training, self._one_hot = config, training, one_hot_embeddings

    def __call__(self, features: Mapping[str, Tensor]) -> Outputs:
        batch, length = features["input_ids"].shape.as_list()
        width = self._config.hidden_size
        with tf.variable_scope("bert"):
            with tf.variable_scope("embeddings"):
                words = self._weights("word_embeddings", self._config.vocab_size, width)
                tokens = self._embed(words, features["input_ids"], features["segment_ids"])
            unseen = 1.0 - tf.cast(features["input_mask"], tf.float32)
            score_bias = tf.reshape(unseen * _MASKED_SCORE, [batch, 1, 1, length])
            for layer in range(self._config.num_hidden_layers):
                with tf.variable_scope(f"encoder/layer_{layer}"):
                    tokens = self._layer(tokens, score_bias)
            first_tokens = tf.reshape(tokens, [batch, length, width])[:, 0]
            pooled = tf.tanh(self._dense("pooler/dense", first_tokens, width))

        rows = features["masked_lm_positions"] + length * tf.range(batch)[:, None]
        with tf.variable_scope("cls/predictions"):
            with tf.variable_scope("transform"):
                masked = self._dense("dense", tf.gather(tokens, _flat(rows)), width)
                masked = self._normalise(self._activate(masked))
            token_losses, token_hits = _classify(masked, words, features["masked_lm_ids"])
        with tf.variable_scope("cls/seq_relationship"):
            classes = self._weights("output_weights", 2, width)
            sentence_losses, sentence_hits = _classify(
                pooled, classes, features["next_sentence_labels"]
            )

        weights = _flat(features["masked_lm_weights"])
        token_loss = tf.reduce_sum(weights * token_losses) / (tf.reduce_sum(weights) + 1e-5)
        loss = token_loss + tf.reduce_mean(sentence_losses)
        return Outputs(loss, token_losses, token_hits, weights, sentence_losses, sentence_hits)

    def _embed(self, words: Tensor, ids: Tensor, segments: Tensor) -> Tensor:
        config, (batch, length) = self._config, ids.shape.as_list()
        width = config.hidden_size
        types = self._weights("token_type_embeddings", config.type_vocab_size, width)
        positions = self._weights("position_embeddings", config.max_position_embeddings, width)
        summed = _look_up(words, ids, self._one_hot) + _look_up(types, segments, one_hot=True)
        summed = tf.reshape(summed, [batch, length, width]) + positions[:length]
        return self._drop(
            self._normalise(tf.reshape(summed, [-1, width])), config.hidden_dropout_prob
        )

    def _layer(self, tokens: Tensor, score_bias: Tensor) -> Tensor:
        with tf.variable_scope("attention"):
            tokens = self._rejoin(tokens, self._attend(tokens, score_bias))
        inner = self._dense("intermediate/dense", tokens, self._config.intermediate_size)
        return self._rejoin(tokens, self._activate(inner))

    def _attend(self, tokens: Tensor, score_bias: Tensor) -> Tensor:
        batch, _, _, length = score_bias.shape.as_list()
        width, heads = self._config.hidden_size, self._config.num_attention_heads

        def by_head(name: str) -> Tensor:
            projected = self._dense(f"self/{name}", tokens, width)
            return tf.transpose(tf.reshape(projected, [batch, length, heads, -1]), [0, 2, 1, 3])

        query, key, value = by_head("query"), by_head("key"), by_head("value")
        scores = tf.matmul(query / math.sqrt(width // heads), key, transpose_b=True) + score_bias
        attention = self._drop(tf.nn.softmax(scores), self._config.attention_probs_dropout_prob)
        return tf.reshape(tf.transpose(tf.matmul(attention, value), [0, 2, 1, 3]), [-1, width])

    def _rejoin(self, residual: Tensor, branch: Tensor) -> Tensor:
        with tf.variable_scope("output"):
            projected = self._dense("dense", branch, self._config.hidden_size)
            return self._normalise(
                residual + self._drop(projected, self._config.hidden_dropout_prob)
            )

    def _dense(self, scope: str, rows: Tensor, width: int) -> Tensor:
        with tf.variable_scope(scope):
            kernel = self._weights("kernel", rows.shape.as_list()[-1], width)
            return tf.nn.bias_add(tf.matmul(rows, kernel), _filled("bias", width, 0.0))

    def _normalise(self, rows: Tensor) -> Tensor:
        with tf.variable_scope("LayerNorm"):
            shift = _filled("beta", self._config.hidden_size, 0.0)
            scale = _filled("gamma", self._config.hidden_size, 1.0)
        centred = rows - tf.reduce_mean(rows, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return tf.nn.bias_add(centred * tf.rsqrt(variance + 1e-12) * scale, shift)

    def _activate(self, rows: Tensor) -> Tensor:
        functions = {"gelu": _gelu, "relu": tf.nn.relu, "tanh": tf.tanh, "linear": tf.identity}
        return functions[self._config.hidden_act.lower()](rows)

    def _drop(self, values: Tensor, rate: float) -> Tensor:
        return tf.nn.dropout(values, rate=rate) if self._training and rate else values

    def _weights(self, name: str, rows: int, columns: int) -> Tensor:
        initializer = tf.truncated_normal_initializer(stddev=self._config.initializer_range)
        return tf.get_variable(name, [rows, columns], initializer=initializer, use_resource=True)


def _filled(name: str, size: int, value: float) -> Tensor:
    return tf.get_variable(
        name, [size], initializer=tf.constant_initializer(value), use_resource=True
    )


def _flat(values: Tensor) -> Tensor:
    return tf.reshape(values, [-1])


def _gelu(x: Tensor) -> Tensor:
    """The tanh form, written with (1 + tanh(u)) / 2 = sigmoid(2u), which takes fewer ops."""
    slope = 2 * math.sqrt(2 / math.pi)
    return x * tf.sigmoid(x * (slope + slope * 0.044715 * tf.square(x)))


def _look_up(table: Tensor, ids: Tensor, one_hot: bool) -> Tensor:
    if one_hot:  # Quicker than a gather for a small table, and on a TPU for any.
        return tf.matmul(tf.one_hot(_flat(ids), table.shape.as_list()[0]), table)
    return tf.gather(table, _flat(ids))


def _classify(rows: Tensor, classes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and 1.0 where its best class is the label."""
    bias = _filled("output_bias", classes.shape.as_list()[0], 0.0)
    logits = tf.nn.bias_add(tf.matmul(rows, classes, transpose_b=True), bias)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=_flat(labels), logits=logits)
    best = tf.argmax(logits, -1, output_type=tf.int32)
    return losses, tf.cast(tf.equal(best, _flat(labels)), tf.float32)
