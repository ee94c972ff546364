"""The record layouts of BERT's relatives. A new layout is one more entry in LAYOUTS."""

from __future__ import annotations

from typing import Collection, NamedTuple

from ..storage.wire import FLOAT, INT64
from .config import LABELS, SEGMENTS, VOCABULARY

LENGTH = "max_seq_length"
PREDICTIONS = "max_predictions_per_seq"
CANDIDATES = "num_cands"

DEFAULT_SIZES = {LENGTH: 128, PREDICTIONS: 20, CANDIDATES: 64}
SIZE_UNITS = {LENGTH: "tokens", PREDICTIONS: "predictions", CANDIDATES: "candidates"}

TOKEN_IDS, TOKEN_MASK, SEGMENT_IDS = "input_ids", "input_mask", "segment_ids"
# For each size, the feature whose non-zero values mark what is not padding.
OCCUPANCY = {LENGTH: TOKEN_MASK, PREDICTIONS: "masked_lm_weights"}
NEVER_PADDED = ("question_id_ints",)  # TAPAS's has 64 values at any length.
WEIGHT = "weight"  # In place of a bound: any finite number from 0 up.

ALWAYS, IN_TRAINING, NEVER = "always", "in training", "never"


class Slot(NamedTuple):
    """One feature of a layout."""

    name: str
    dims: tuple[str | int, ...] = ()
    below: str | int | None = None  # Values lie in [0, below): a size, a model's key or a number.
    kinds: tuple[str, ...] = (INT64,)  # The original reader's comes first.
    read: str = ALWAYS


class Layout(NamedTuple):
    name: str
    slots: tuple[Slot, ...]
    heads: tuple[str, ...] = ()  # The scopes of the model's variables beside the encoder's.
    encoder_scope: str = "bert"
    one_pass_evaluation: bool = False
    json_flag: str | None = None  # The trainer takes its sizes inside this flag's JSON.
    writer_dash: str = "_"  # Between the words of the writer's flags.

    @property
    def size_names(self) -> list[str]:
        dims = (dim for slot in self.slots for dim in slot.dims if isinstance(dim, str))
        return list(dict.fromkeys(dims))

    @property
    def choices(self) -> list[str]:
        """The features that say which candidate is right. A writer may always put that first."""
        return [slot.name for slot in self.slots if slot.below == CANDIDATES]

    @property
    def required(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.read == ALWAYS]


def core(*dims: str) -> tuple[Slot, ...]:
    return (
        Slot(TOKEN_IDS, dims, VOCABULARY),
        Slot(TOKEN_MASK, dims),
        Slot(SEGMENT_IDS, dims, SEGMENTS),
    )


_LAYOUTS = (
    Layout(
        "bert",
        (
            *core(LENGTH),
            Slot("masked_lm_positions", (PREDICTIONS,), LENGTH),
            Slot("masked_lm_ids", (PREDICTIONS,), VOCABULARY),
            Slot("masked_lm_weights", (PREDICTIONS,), WEIGHT, kinds=(FLOAT,)),
            Slot("next_sentence_labels", (1,), 2),
            Slot("token_boundary", (LENGTH,), read=NEVER),  # ALBERT's.
        ),
        heads=("pooler", "cls/predictions", "cls/seq_relationship"),
    ),
    Layout("electra", core(LENGTH), encoder_scope="electra", json_flag="hparams", writer_dash="-"),
    Layout(
        "classifier",
        (
            *core(LENGTH),
            Slot("label_ids", (), LABELS, kinds=(INT64, FLOAT)),  # Float in ALBERT's STS-B.
            Slot("is_real_example"),
        ),
        heads=("pooler", "output_"),
        one_pass_evaluation=True,
    ),
    Layout(
        "squad",
        (
            Slot("unique_ids"),
            *core(LENGTH),
            Slot("start_positions", (), LENGTH, read=IN_TRAINING),
            Slot("end_positions", (), LENGTH, read=IN_TRAINING),
        ),
        heads=("pooler", "cls/squad"),
    ),
    Layout(
        "zeshel",
        (
            *core(CANDIDATES, LENGTH),
            Slot("mention_id", (CANDIDATES, LENGTH)),
            Slot("label_id", (), CANDIDATES),
        ),
        heads=("pooler", "output_"),
        one_pass_evaluation=True,
    ),
    Layout(
        "zeshel-pretraining",
        (*core(LENGTH), Slot("mention_id", (LENGTH,)), Slot("word_ids", (LENGTH,))),
        heads=("pooler", "cls/predictions"),
    ),
)
LAYOUTS = {layout.name: layout for layout in _LAYOUTS}
PRETRAINING, CLASSIFIER, LINKING = LAYOUTS["bert"], LAYOUTS["classifier"], LAYOUTS["zeshel"]


def layout_with(names: Collection[str]) -> Layout | None:
    """The layout that accounts for the most of these features, and lacks none of its own."""
    fitting = [
        layout for layout in LAYOUTS.values() if all(slot.name in names for slot in layout.required)
    ]
    return max(fitting, key=lambda layout: len(layout.required), default=None)
