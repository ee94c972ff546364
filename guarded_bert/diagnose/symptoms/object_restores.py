"""Restoring objects with tf.train.Checkpoint, and loading Keras's weights files."""

from __future__ import annotations

from ...families.model_garden import convert_for_model_garden
from ...findings import WARNING
from ..phrases import phrase
from .symptom import KEY, NUMBER, SHAPE, Symptom

_FIRST_ONLY = "only the first variable that differs is named"
_SAME_SIZES = "build the model with the sizes that `guarded-bert inspect` shows for the weights"
_SAME_TREE = (
    "give tf.train.Checkpoint the attribute names that `guarded-bert inspect` shows for the file"
)
_OBJECT_BASED = "use an object-based checkpoint of this model"
_DOWNLOAD = "download or copy it again"
_SET_WEIGHTS = (
    rf"shape \((?P<expected>{SHAPE})\) (is )?not compatible with provided weight "
    rf"shape \((?P<found>{SHAPE})\)"
)


def _shapes(anchor: str, pattern: str, subject: str = "{name}") -> Symptom:
    sides = {side: rf"\((?P<{side}>{SHAPE})\)" for side in ("expected", "found")}
    for side, group in sides.items():
        pattern = pattern.replace(f"<{side}>", group)
    message = subject + " is [{expected}] in the model, but [{found}] in the saved weights"
    return Symptom(
        "variable-mismatch", phrase(anchor, pattern), message, _FIRST_ONLY, help=_SAME_SIZES
    )


def _for_model_garden(symptom: Symptom) -> Symptom:
    return symptom._replace(help=convert_for_model_garden(), only_with="model-garden")


_NAME_BASED = Symptom(
    "weights-not-loaded",
    phrase("attributes", r"Some objects had attributes which were not restored"),
    "a name-based checkpoint was restored into objects whose variables have other names",
    "a path that ends in .index looks the same",
    help=_OBJECT_BASED,
)
_BY_NAMES = Symptom(
    "weights-not-loaded",
    phrase("name-based", r"Restoring a name-based tf\.train\.Saver checkpoint using"),
    "a name-based checkpoint was given to an object restore, and may have loaded nothing",
    "only variables with the very same names load; a path that ends in .index looks the same",
    help=_OBJECT_BASED,
    severity=WARNING,
)

SYMPTOMS = {
    "object-shape": _shapes(
        "incompatible",
        r"Received incompatible tensor with shape <found> when attempting to restore variable "
        rf"with shape <expected> and name {KEY}(:0)?\.(?!\w)",
    ),
    "keras-2-shape": _shapes(
        "mismatch",
        rf"Cannot assign value to variable \W{{1,2}} {KEY}(:0)?\W{{1,2}}: Shape mismatch\. The "
        r"variable shape <expected>, and the assigned value shape <found>",
    ),
    "keras-3-shape": _shapes(
        "variable.shape",
        r"variable\.shape=<expected>, Received: value\.shape=<found>",
        "a variable",
    ),
    "hdf5-shape": _shapes(
        "mismatch",
        rf"Shape mismatch in layer #\d+ \(named \S{{1,200}}\) for weight {KEY}(:0)?\. Weight "
        r"expects shape <expected>\. Received saved weight with shape <found>",
    ),
    "optimizer-set-weights": Symptom(
        "variable-mismatch",
        phrase("provided", rf"Optimizer (weight|variable \S{{1,200}} has) {_SET_WEIGHTS}"),
        "the optimizer's set_weights got an array of [{found}] for a variable of [{expected}]",
        help="give it the state of the same kind of optimizer, built on the same model",
    ),
    "set-weights": Symptom(
        "variable-mismatch",
        phrase("provided", rf"Layer ({KEY}\s)?weight {_SET_WEIGHTS}"),
        "a layer's weight is [{expected}], but the array given for it is [{found}]",
        "the array came through set_weights, or through a layer's weights= argument",
        help="if the array is the right one, build the layer with its sizes; an Embedding takes "
        "input_dim and output_dim from its shape. If it is not, check the order of the arrays, "
        "and whether a matrix needs transposing",
    ),
    "layer-count": Symptom(
        "variable-mismatch",
        phrase(
            "mismatch",
            rf"Layer count mismatch when loading weights from file\. Model expected "
            rf"(?P<expected>{NUMBER}) layers, found (?P<found>{NUMBER})",
        ),
        "the model has {expected} layers with weights, but the file has {found}",
        help="build the model that saved the file, load it, and then change its layers",
    ),
    "hdf5-cut": Symptom(
        "checkpoint-truncated",
        phrase(
            "stored_eo",
            rf"truncated file: eof = (?P<found>{NUMBER}), sblock->base_addr = \d+, "
            rf"stored_eo[fa] = (?P<expected>{NUMBER})",
        ),
        "an HDF5 weights file has {found} bytes, but should have {expected}",
        help=_DOWNLOAD,
    ),
    "not-hdf5": Symptom(
        "checkpoint-format",
        phrase("signature", r"file signature not found"),
        "a weights file is not an HDF5 file",
        "Keras 2 says the same of a .keras file that is cut short",
        help="run guarded-bert inspect on the file to see what it is",
    ),
    "not-a-keras-archive": Symptom(
        "checkpoint-format",
        phrase(
            "accessible|a zip file",
            r"File not found: filepath=(?P<path>[^\n]{1,400}?)\. Please ensure the file is an "
            r"accessible `\.keras` zip|"
            r"(saving_lib\.py|load_weights\(|load_model\()[\s\S]{0,2000}?File is not a zip file",
        ),
        "a .keras file is absent, cut short, or not a zip archive",
        "Keras 2 also writes HDF5 under that suffix, and Keras 3 loads such a copy only as .h5",
        help="run guarded-bert inspect on the file to see what it is",
    ),
    "keras-3-format": Symptom(
        "checkpoint-format",
        phrase("filepath=", r"File format not supported: filepath=(?P<path>[^\n]{1,400}?)\. Keras"),
        "Keras 3 loads only .keras and .h5 files, and no checkpoint or SavedModel of Keras 2",
        help="if Keras 2 saved it, `pip install tf_keras`, build the model with tf.keras, and run "
        "the job with TF_USE_LEGACY_KERAS=1",
    ),
    "name-based-in-model-garden": _for_model_garden(_NAME_BASED),
    "name-based": _NAME_BASED,
    "unbound-objects": Symptom(
        "weights-not-loaded",
        phrase(
            "checkpointed",
            r"Python objects (that )?were not bound to checkpointed values|"
            r"Nothing except the root object matched a checkpointed value",
        ),
        "the checkpoint has no values for some of the model's objects",
        help=_SAME_TREE,
    ),
    "unrestored-values": Symptom(
        "weights-not-loaded",
        phrase(
            "(root)",
            r"(could not be found in the restored object|Unresolved object in checkpoint): "
            r"\(root\)\.(?!\S{0,200}?(optimizer|save_counter|keras_api))"
            r"(?P<name>[\w.-]{1,200}?)(?=\s|WARNING|W\d{4}|$)",
        ),
        "the checkpoint's {name} was not loaded, since the model has no such attribute",
        "that is fine for a head that this model drops, but not for its encoder",
        help=_SAME_TREE,
        severity=WARNING,
    ),
    "by-names-in-model-garden": _for_model_garden(_BY_NAMES),
    "by-names": _BY_NAMES,
    "skipped-weights": Symptom(
        "weights-not-loaded",
        phrase(
            "Skipping|objects",
            r"Skipping loading (of )?weights for layer|Could not load weights in object|"
            r"Warning: A total of \d+ objects could not be loaded",
        ),
        "Keras skipped weights that do not fit the model",
        "that is fine for a new head, but not for the encoder",
        help=_SAME_SIZES,
        severity=WARNING,
    ),
}
