"""Fine-tunes the word table of a checkpoint, in a way of its own. It knows nothing of the guard."""

import argparse

import tensorflow.compat.v1 as tf


def batches(path, buffer):
    spec = {
        "words": tf.io.FixedLenFeature([32], tf.int64),
        "topic": tf.io.FixedLenFeature([], tf.int64),
    }
    rows = tf.data.TFRecordDataset(path).map(lambda raw: tf.io.parse_single_example(raw, spec))
    rows = rows.shuffle(buffer, seed=1) if buffer else rows
    return tf.data.make_one_shot_iterator(rows.repeat().batch(20)).get_next()


def logits_of(batch):
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        table = tf.get_variable("table", [300, 64], initializer=tf.zeros_initializer())
        head = tf.get_variable("head", [64, 2], initializer=tf.zeros_initializer())
        shift = tf.get_variable("shift", [2], initializer=tf.zeros_initializer())
    return tf.matmul(tf.reduce_mean(tf.gather(table, batch["words"]), 1), head) + shift


def main(args):
    batch = batches(args.learn_from, args.buffer)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
        labels=batch["topic"], logits=logits_of(batch)
    )
    update = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_mean(losses))
    if args.base:
        tf.train.init_from_checkpoint(args.base, {"bert/embeddings/word_embeddings": "net/table"})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(args.updates):
            session.run(update)
        if args.score_on:
            batch = batches(args.score_on, 0)
            guesses = tf.argmax(logits_of(batch), 1)
            for _ in range(2):
                print(*session.run(guesses), sep="")


if __name__ == "__main__":
    PARSER = argparse.ArgumentParser()
    for NAME in ("learn_from", "score_on", "base", "vocab_file"):
        PARSER.add_argument(f"--{NAME}")
    PARSER.add_argument("--buffer", type=int, default=0)
    PARSER.add_argument("--updates", type=int, default=3)
    with tf.Graph().as_default():
        main(PARSER.parse_args())
