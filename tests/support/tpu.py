"""TPUEstimator's real use_tpu=True code, with no TPU and no call that leaves this machine."""

import importlib

from .flow import tf

CORES_PER_HOST = 2
BUILD, RESTORE, FEED = "build", "restore", "feed"


class Reached(Exception):
    """The run got as far as this level of stubs allows."""


class StopAt(tf.train.SessionRunHook):
    def __init__(self, level, look=lambda session: None):
        self.level, self.look = level, look

    def begin(self):
        def stop():
            raise Reached(self.look(None))

        if self.level == BUILD:  # Once every hook has begun.
            tf.get_default_graph().finalize = stop

    def after_create_session(self, session, coord):
        if self.level == RESTORE:
            raise Reached(self.look(session))


def _module(name):
    return importlib.import_module(f"tensorflow_estimator.python.estimator.tpu.{name}")


def stub(monkeypatch, hosts, device=True):
    """Returns a list that grows by one for each batch that a core is fed.

    Without the device's stubs, the graph is the real one, and must never run.
    """
    estimator, context = _module("tpu_estimator"), _module("tpu_context")
    # First of all: on TensorFlow 1.15 this asks a cloud metadata address.
    monkeypatch.setattr(estimator, "_check_add_preemption_hook", lambda cluster: False)
    monkeypatch.setenv("TF_TPU_GRACEFUL_SHUTDOWN_MODE", "")
    library = context.tpu_system_metadata_lib
    metadata = getattr(library, "TPUSystemMetadata", None) or library._TPUSystemMetadata
    system = metadata(hosts * CORES_PER_HOST, hosts, CORES_PER_HOST, None, [])
    monkeypatch.setattr(library, "_query_tpu_system_metadata", lambda *args, **kwargs: system)

    run_config_init = _module("tpu_config").RunConfig.__init__

    def pruning(self, *args, **kwargs):
        config = tf.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=120_000)
        config.graph_options.place_pruned_graph = True
        run_config_init(self, *args, session_config=config, **kwargs)

    monkeypatch.setattr(_module("tpu_config").RunConfig, "__init__", pruning)
    return _stub_the_device(monkeypatch, estimator, hosts * CORES_PER_HOST) if device else []


def _stub_the_device(monkeypatch, estimator, cores):
    """A queue stands in for the infeed, and a step only takes its batches from there."""
    fed = []

    def infeed():
        return tf.FIFOQueue(1000, tf.int32, shapes=[[]], shared_name="infeed")

    def enqueue(inputs, shapes, name=None, **kwargs):
        fed.append([(tensor.dtype, tensor.shape) for tensor in inputs])
        with tf.control_dependencies(inputs):
            return infeed().enqueue(0)

    def outfeed(dtypes, shapes, **kwargs):
        with tf.device(None):  # The second host's device does not exist here.
            return [tf.zeros(shape, dtype) for dtype, shape in zip(dtypes, shapes)]

    train_on_tpu = estimator._train_on_tpu_system

    def train_nowhere(*args):
        compile_op, _, host_call, scaffold_fn, hooks = train_on_tpu(*args)
        steps = tf.identity(estimator._create_or_get_iterations_per_loop())
        with tf.control_dependencies([infeed().dequeue_many(steps * cores)]):
            advance = tf.assign_add(tf.train.get_global_step(), tf.cast(steps, tf.int64))
        with tf.control_dependencies([advance]):
            return compile_op, tf.constant(1.0), host_call, scaffold_fn, hooks

    tpu = importlib.import_module("tensorflow.python.tpu.tpu")
    for owner in (tpu, tf.tpu):
        for name in ("initialize_system", "shutdown_system"):
            monkeypatch.setattr(owner, name, lambda *args, **kwargs: tf.no_op())
    monkeypatch.setattr(estimator.tpu_ops, "infeed_enqueue_tuple", enqueue)
    monkeypatch.setattr(estimator.tpu_ops, "outfeed_dequeue_tuple", outfeed)
    monkeypatch.setattr(estimator, "_train_on_tpu_system", train_nowhere)
    return fed
