"""Every difference between TensorFlow versions, and every private TensorFlow name that we use.

Importing this package imports no TensorFlow; `tf` loads it on first use.
"""

from __future__ import annotations

from .calls import (
    EstimatorCall,
    SessionPlan,
    around_init_fn,
    estimator_call,
    frames,
    is_warm_starting,
    last_step,
    long_options,
    saver_hooks,
    script_trains_in_a_loop,
    session_plan,
    tpu_setup,
    warm_starts,
)
from .datasets import dataset_graph, interleave_files, is_dataset, map_and_batch
from .lazy import estimator_api, is_tensorflow_1, tf
from .variables import (
    load_by_tensorflow,
    named_variables,
    partitions,
    restored_variables,
    saved_as,
    set_initial_value,
)

__all__ = [
    "EstimatorCall",
    "SessionPlan",
    "around_init_fn",
    "dataset_graph",
    "estimator_api",
    "estimator_call",
    "frames",
    "interleave_files",
    "is_dataset",
    "is_tensorflow_1",
    "is_warm_starting",
    "last_step",
    "load_by_tensorflow",
    "long_options",
    "map_and_batch",
    "named_variables",
    "partitions",
    "restored_variables",
    "saved_as",
    "saver_hooks",
    "script_trains_in_a_loop",
    "session_plan",
    "set_initial_value",
    "tf",
    "tpu_setup",
    "warm_starts",
]

# Where the launcher attaches: a module's name after its top-level package, and an attribute in it.
SESSION_INIT = ("python.training.monitored_session", "_MonitoredSession.__init__")
SESSION_RUN = ("python.client.session", "BaseSession.run")
SESSION_CLOSE = ("python.client.session", "BaseSession.close")
CHECKPOINT_INIT = ("python.training.checkpoint_utils", "_init_from_checkpoint")
ESTIMATOR_CLASSES = (
    ("python.estimator.estimator", "Estimator"),
    ("python.estimator.tpu.tpu_estimator", "TPUEstimator"),
)
TOP_LEVEL_PACKAGES = ("tensorflow", "tensorflow_core", "tensorflow_estimator")
