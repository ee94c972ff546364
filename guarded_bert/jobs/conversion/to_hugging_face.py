"""A checkpoint of BERT's scripts, as a folder that transformers loads."""

from __future__ import annotations

from typing import Any, Collection, Iterator

from ...checkpoints.damage import DataCheck
from ...checkpoints.format.arrays import stored_in
from ...checkpoints.format.checkpoint import Checkpoint
from ...checkpoints.format.safetensors_file import serialized
from ...checkpoints.format.state_file import prefixes_in, state_path
from ...checkpoints.locate import open_checkpoint
from ...families import hugging_face as hub
from ...families.config import ACTIVATION, ACTIVATIONS, UNKNOWN, BertConfig
from ...families.flags import LOWER_CASE
from ...findings import ERROR, Finding, Flags
from ...findings.text import fold_names, listing, plural, quote
from ...storage import files
from ..foreign_config import check_is_bert
from ..model_config import load_vocabulary
from .casing import casing_for
from .folders import json_file, new_files, require_unused, vocabulary_file
from .model import (
    Model,
    bert_config,
    check_weights,
    known_variables,
    label_count,
    refusal,
    refuse_any,
)


def read_checkpoint(path: str, config_file: str, vocab: str, lower_case: bool | None) -> Model:
    """Raises GuardError unless the checkpoint is intact, and a BERT of this config."""
    refuse_any(check_is_bert(config_file))
    config = bert_config(config_file, config_file)
    tokens, problems = load_vocabulary(vocab, config)
    refuse_any(problems)
    checkpoint = _open(path)
    stored = stored_in(checkpoint)
    # Every optimizer keeps its slots under the name of their variable.
    slots = {name for name in stored if name.rpartition("/")[0] in stored}
    weights = {name: t for name, t in stored.items() if t.shape and name not in slots}
    refuse_any(check_weights(checkpoint.prefix, config, weights))
    kept = set(weights) & set(known_variables(config))
    refuse_any(_check_whole(checkpoint, kept))
    damage = DataCheck(checkpoint, kept, kept, thorough=True).findings()
    refuse_any(finding for finding in damage if finding.severity == ERROR)
    casing = casing_for(tokens, lower_case, vocab)
    remarks = _remarks(checkpoint.prefix, slots, set(weights) - kept)
    tensors = {name: weights[name] for name in kept}
    return Model(
        config,
        tokens,
        casing.lower_case,
        tensors,
        remarks=[*remarks, *casing.remarks],
        warnings=[*damage, *casing.warnings],
    )


def write_for_hugging_face(model: Model, folder: str) -> None:
    """Raises FileExistsError before it replaces a file, or joins one that would overrule ours."""
    require_unused(
        folder, [hub.CONFIG_FILE, hub.WEIGHTS_FILE, hub.INDEX_FILE, *hub.TOKENIZER_FILES]
    )
    weights = serialized(
        (hub.hugging_face_name(name), t.load().T if hub.is_transposed(name) else t.load())
        for name, t in model.tensors.items()
    )
    texts = {
        hub.CONFIG_FILE: json_file(_config(model)),
        hub.TOKENIZER_CONFIG_FILE: json_file(_tokenizer_config(model)),
        **vocabulary_file(folder, model.tokens),
    }
    with new_files(folder, texts, hub.WEIGHTS_FILE) as (file,):
        file.write(weights)


def architecture(config: BertConfig, names: Collection[str]) -> str | None:
    """The class of transformers that finds every one of its weights among these."""
    missing = set(known_variables(config)) - set(names)
    for name, prefixes in hub.ARCHITECTURES.items():
        if not any(variable.startswith(prefixes) for variable in missing):
            return name
    return None


def _open(path: str) -> Checkpoint:
    if files.is_folder(path) and not files.exists(state_path(path)):  # As in Google's downloads.
        present = prefixes_in(path)
        path = present[0] if len(present) == 1 else path
    checkpoint, problems = open_checkpoint(path, Flags({}))  # No flag holds the path.
    if checkpoint is None:
        raise refusal(*problems)
    return checkpoint


def _check_whole(checkpoint: Checkpoint, names: Collection[str]) -> Iterator[Finding]:
    split = sorted(name for name in names if len(checkpoint.tensors[name].pieces) != 1)
    if split:
        yield Finding(
            "checkpoint-format",
            f"the checkpoint has partitioned variables: {listing(fold_names(split, names))}",
            path=checkpoint.prefix,
            help="restore it into a model that has no partitioner, and save that",
        )


def _remarks(prefix: str, slots: Collection[str], others: Collection[str]) -> Iterator[str]:
    yield f"read and verified {quote(prefix)}"
    if slots:
        kinds = listing(sorted({name.rpartition("/")[2] for name in slots}))
        yield f"left out {plural(len(slots), 'optimizer slot')}: {kinds}"
    if others:
        yield f"left out, as transformers has no such head: {listing(fold_names(sorted(others)))}"


def _config(model: Model) -> dict[str, Any]:
    values = {key: value for key, value in model.config._asdict().items() if value is not None}
    values.update(model_type="bert", layer_norm_eps=hub.BERT_VALUES["layer_norm_eps"][0])
    values["pad_token_id"] = model.tokens.index(hub.PAD) if hub.PAD in model.tokens else None
    if model.config.hidden_act == ACTIVATIONS[0]:  # There, that name means the exact form.
        values[ACTIVATION] = hub.TANH_GELUS[0]
    name, labels = architecture(model.config, model.tensors), label_count(model.tensors)
    if name:
        values["architectures"] = [name]
    if labels:
        values["id2label"] = {number: f"LABEL_{number}" for number in range(labels)}
        values["label2id"] = {label: number for number, label in values["id2label"].items()}
    return values


def _tokenizer_config(model: Model) -> dict[str, Any]:
    return {
        "tokenizer_class": "BertTokenizer",
        LOWER_CASE.flag: model.lower_case,
        "model_max_length": model.config.max_position_embeddings,
        # A new token would get an id past the table, and padding is masked anyway.
        "pad_token": hub.PAD if hub.PAD in model.tokens else UNKNOWN,
        **hub.SPECIAL_TOKENS,
    }
