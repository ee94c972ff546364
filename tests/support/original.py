"""Runs a script of Google's `bert-tensorflow`, optionally with our two functions swapped in.

Usage: original.py [swapped] [race-free] FLAGS
"""

import contextlib
import sys

import tensorflow.compat.v1 as tf
from bert import optimization, run_pretraining

import guarded_bert


class Overlay:
    """A module with some names replaced, for one importer alone."""

    def __init__(self, module, **replaced):
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name):
        return getattr(self._module, name)


def remove_the_race():
    """The original increments the step while it reads it. Make the increment wait instead."""
    create, apply = (
        optimization.create_optimizer,
        optimization.AdamWeightDecayOptimizer.apply_gradients,
    )
    after_updates = contextlib.ExitStack()

    def applying(*args, **kwargs):
        updates = apply(*args, **kwargs)
        after_updates.enter_context(tf.control_dependencies([updates]))
        return updates

    def creating(*args):
        with after_updates:
            return create(*args)

    optimization.create_optimizer = creating
    optimization.AdamWeightDecayOptimizer.apply_gradients = applying


if "race-free" in sys.argv:
    remove_the_race()
if "swapped" in sys.argv:
    run_pretraining.input_fn_builder = guarded_bert.input_fn_builder
    run_pretraining.tf = Overlay(
        tf, train=Overlay(tf.train, init_from_checkpoint=guarded_bert.init_from_checkpoint)
    )
tf.app.run(run_pretraining.main)
