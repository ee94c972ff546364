"""Runs the trainer where it needs a process of its own: on two CPUs, or on a stubbed TPU.

Usage: replicas.py cpus|tpu FLAGS
"""

import sys

import tensorflow as tf

from guarded_bert.cli.main import main
from guarded_bert.integrations.compat import distribute, lazy


def split_the_cpu():
    halves = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)


def stub_the_tpu():
    """No real resolver is made. Returns a list that grows with each launch of a TPU's program."""
    from guarded_bert.integrations import compat
    from support import tpu_strategy

    tpu_strategy.stub_the_device()
    distribute.connect_to_tpu = lambda *_: tpu_strategy.Resolver(tf.train.ClusterSpec({}))
    compat.estimator_api = lambda: None  # As from 2.16 on.
    lazy.tf.distribute.cluster_resolver.TPUClusterResolver = None
    return tpu_strategy.launches


if __name__ == "__main__":
    launches = stub_the_tpu() if sys.argv[1] == "tpu" else split_the_cpu()
    code = main(["pretrain", *sys.argv[2:]])
    print(f"launches: {launches}")
    sys.exit(code)
