"""Tells the modules of TensorFlow and its libraries from those of the user's script."""

_FRAMEWORKS = (
    *("absl", "guarded_bert", "keras", "tensorboard", "tf_keras"),
    *("tensorflow", "tensorflow_core", "tensorflow_estimator"),
)


def is_framework(module: str) -> bool:
    """Returns whether a module belongs to TensorFlow, a library of it, or the guard."""
    return module.partition(".")[0] in _FRAMEWORKS
