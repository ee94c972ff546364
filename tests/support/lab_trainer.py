"""A trainer that shares no name with BERT's scripts, and knows nothing of the guard."""

import argparse
import glob
import os

import numpy as np
import tensorflow.compat.v1 as tf


def options():
    parser = argparse.ArgumentParser()
    for name, default in {
        "shards": "rows/*",
        "work_dir": "work",
        "start-from": "",
        "row_width": 16,
        "symbols": 100,
        "kinds": 3,
        "depth": 2,
        "units": 6,
        "updates": 5,
        "net": "net",
        "stage": "stage",
        "leave_out": "",
        "loop": "plain",  # Or monitored, or estimator.
        "loading": "map",  # Or saver, init_fn, hook, warm, or too_early.
        "pipeline": "",  # Steps, joined by +.
        "lookup": "gather",  # Or one_hot.
        "scoring": "none",  # Or latest, each, or during.
    }.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def rows(args, repeat=True):
    steps = args.pipeline.split("+")
    spec = {
        "syms": tf.io.FixedLenFeature([args.row_width], tf.int64),
        "kind": tf.io.FixedLenFeature([1], tf.int64),
    }
    names = tf.data.Dataset.from_tensor_slices(sorted(tf.io.gfile.glob(args.shards)))
    names = names.shard(2, 0) if "shard_names" in steps else names
    records = names.interleave(tf.data.TFRecordDataset, 2 if "interleave" in steps else 1)
    records = records.skip(1) if "skip" in steps else records
    parsed = records.map(lambda record: tf.io.parse_single_example(record, spec))
    parsed = parsed.map(lambda row: (tf.cast(row["syms"], tf.int32), row["kind"][0]))
    for name, step in {
        "shard": lambda d: d.shard(2, 0),
        "filter": lambda d: d.filter(lambda syms, kind: kind < args.kinds),
        "cache": lambda d: d.cache(),
        "shuffle": lambda d: d.shuffle(64, seed=1),
        "unbatch": lambda d: d.batch(3).apply(tf.data.experimental.unbatch()),
    }.items():
        parsed = step(parsed) if name in steps else parsed
    return parsed.repeat(None if repeat else 1).batch(4, drop_remainder=True)


def weight(name, shape):
    seed = len(tf.global_variables())
    return tf.get_variable(name, shape, initializer=tf.random_normal_initializer(0, 0.3, seed))


def loss_of(args, syms, kinds):
    with tf.variable_scope(args.net):
        table = weight("lookup", [args.symbols, args.units])
        flat = tf.reshape(syms, [-1])
        if args.lookup == "gather":
            vectors = tf.nn.embedding_lookup(table, flat)
        else:
            vectors = tf.matmul(tf.one_hot(flat, args.symbols), table)
        state = tf.reshape(vectors, [4, -1, args.units]) + weight("places", [1, 1, args.units])
        state = tf.reduce_mean(state, 1)
        for number in range(args.depth):
            with tf.variable_scope(f"{args.stage}_{number}"):
                mixed = tf.matmul(state, weight("mix", [args.units, args.units]))
                state = tf.tanh(mixed + weight("shift", [args.units]))
    logits = tf.matmul(state, weight("judge/w", [args.units, args.kinds]))
    logits += weight("judge/b", [args.kinds])
    if args.lookup == "gather":
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=kinds, logits=logits)
    else:
        losses = -tf.reduce_sum(tf.one_hot(kinds, args.kinds) * tf.nn.log_softmax(logits), 1)
    return tf.reduce_mean(losses)


def loader(args):
    """Sets up the load, and returns what is left to do with a session."""
    if not args.start_from or args.loading == "warm":
        return lambda session: None
    saved = dict(tf.train.list_variables(args.start_from))
    chosen = {
        v.op.name: v
        for v in tf.trainable_variables()
        if v.op.name in saved and not (args.leave_out and args.leave_out in v.op.name)
    }
    if args.loading == "map":
        tf.train.init_from_checkpoint(args.start_from, chosen)
        return lambda session: None
    saver = tf.train.Saver(chosen or [tf.train.get_global_step()])
    return lambda session: saver.restore(session, args.start_from)


class Loading(tf.train.SessionRunHook):
    def __init__(self, load):
        self.load = load

    def after_create_session(self, session, coord):
        self.load(session)


def build(args, batch):
    step = tf.train.get_or_create_global_step()
    loss = loss_of(args, *batch)
    load = loader(args)
    scaffold = tf.train.Scaffold(
        init_fn=(lambda _, session: load(session)) if args.loading == "init_fn" else None
    )
    return loss, tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, step), load, scaffold


def by_hand(args):
    iterator = tf.data.make_initializable_iterator(rows(args))
    _, update, load, _ = build(args, iterator.get_next())
    saver = tf.train.Saver()
    with tf.Session() as session:
        if args.loading == "too_early":
            load(session)
        session.run([tf.global_variables_initializer(), iterator.initializer])
        if args.loading != "too_early":
            load(session)
        if tf.train.latest_checkpoint(args.work_dir):
            saver.restore(session, tf.train.latest_checkpoint(args.work_dir))
        for _ in range(args.updates):
            session.run(update)
        tf.io.gfile.makedirs(args.work_dir)
        saver.save(session, os.path.join(args.work_dir, "model.ckpt"), args.updates)


def monitored(args):
    batch = tf.data.make_one_shot_iterator(rows(args)).get_next()
    _, update, load, scaffold = build(args, batch)
    hooks = [tf.train.StopAtStepHook(last_step=args.updates)]
    hooks += [Loading(load)] if args.loading in ("hook", "saver") else []
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=args.work_dir, scaffold=scaffold, hooks=hooks, save_summaries_steps=0
    ) as session:
        while not session.should_stop():
            session.run(update)


def estimator(args):
    def model_fn(features, labels, mode):
        loss, update, load, scaffold = build(args, (features, labels))
        hooks = [Loading(load)] if args.loading in ("hook", "saver") else []
        return tf.estimator.EstimatorSpec(
            mode, loss=loss, train_op=update, scaffold=scaffold, training_hooks=hooks
        )

    warm = None
    if args.loading == "warm" and args.start_from:
        warm = tf.estimator.WarmStartSettings(args.start_from, ".*lookup.*")
    config = tf.estimator.RunConfig(args.work_dir, save_checkpoints_steps=3)
    model = tf.estimator.Estimator(model_fn, config=config, warm_start_from=warm)
    train, once = lambda: rows(args), lambda: rows(args, repeat=False)
    if args.scoring == "during":
        specs = tf.estimator.TrainSpec(train, args.updates), tf.estimator.EvalSpec(once, 2)
        tf.estimator.train_and_evaluate(model, *specs)
    else:
        model.train(train, max_steps=args.updates)
    if args.scoring == "latest":
        print(np.round(model.evaluate(once)["loss"], 5))
    for index in sorted(glob.glob(f"{args.work_dir}/*.index")) if args.scoring == "each" else ():
        print(np.round(model.evaluate(once, checkpoint_path=index[:-6])["loss"], 5))


if __name__ == "__main__":
    ARGS = options()
    with tf.Graph().as_default():
        {"plain": by_hand, "monitored": monitored, "estimator": estimator}[ARGS.loop](ARGS)
