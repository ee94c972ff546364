"""Telling the frameworks' modules from the script's."""

_FRAMEWORKS = (
    *("absl", "guarded_bert", "keras", "tensorboard", "tf_keras"),
    *("tensorflow", "tensorflow_core", "tensorflow_estimator"),
)


def is_framework(module: str) -> bool:
    """Whether a module belongs to TensorFlow or what comes with it, and not to the script."""
    return module.partition(".")[0] in _FRAMEWORKS
