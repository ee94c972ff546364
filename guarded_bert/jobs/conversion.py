"""A Hugging Face BERT download, as the three files that BERT's scripts read."""

from __future__ import annotations

import contextlib
import errno
import json
import os
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from ..checkpoints.format.safetensors_file import Stored, tensors_in
from ..checkpoints.format.writer import DATA_SUFFIX, INDEX_SUFFIX, write_checkpoint
from ..checkpoints.locate import foreign
from ..families import hugging_face as hub
from ..families.config import ACTIVATION, ACTIVATIONS, BertConfig
from ..families.flags import LOWER_CASE
from ..families.layouts import LAYOUTS
from ..families.variables import Variable, encoder_part, model_variables
from ..findings import Finding, Report
from ..findings.text import clip, fold_names, listing, plural, shape_text
from ..storage import files, sniff
from ..storage.limits import BeyondLimit
from ..storage.text_files import read_json
from ..storage.wire import Malformed
from .foreign_config import check_is_bert
from .model_config import invalid_config, load_config, load_vocabulary


class Download(NamedTuple):
    config: BertConfig
    tokens: Sequence[str]
    lower_case: bool | None
    tensors: Mapping[str, Stored]  # By their names in TensorFlow.
    left_out: Sequence[str]  # Weights of heads that BERT's scripts do not have.


def read_download(folder: str) -> Download:
    """Raises GuardError unless BERT's code would compute what this model does."""
    config = _config(os.path.join(folder, hub.CONFIG_FILE))
    stored = _weights(folder)
    variables = {v.name: v for each in LAYOUTS.values() for v in model_variables(config, each)}
    named = {hub.tensorflow_name(n): t for n, t in stored.items() if not hub.REDUNDANT.fullmatch(n)}
    _refuse(list(_misfits(folder, config, named, variables)))
    return Download(
        config,
        _tokens(folder, config),
        _optional_json(os.path.join(folder, hub.TOKENIZER_CONFIG_FILE)).get(LOWER_CASE.flag),
        {name: tensor for name, tensor in named.items() if name in variables},
        sorted(set(named) - set(variables)),
    )


def write_download(download: Download, folder: str) -> None:
    """No file gets its name until all are whole. Raises FileExistsError before it replaces one."""
    config = {key: value for key, value in download.config._asdict().items() if value is not None}
    texts = {
        hub.OUR_CONFIG_FILE: json.dumps(config, indent=2, sort_keys=True) + "\n",
        hub.VOCABULARY_FILE: "".join(f"{token}\n" for token in download.tokens),
    }
    # The download's own folder has the vocabulary already.
    if load_vocabulary(os.path.join(folder, hub.VOCABULARY_FILE), None)[0] == download.tokens:
        del texts[hub.VOCABULARY_FILE]
    names = [hub.OUR_PREFIX + INDEX_SUFFIX, hub.OUR_PREFIX + DATA_SUFFIX, *texts]
    paths = [os.path.join(folder, name) for name in names]
    for path in filter(files.exists, paths):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
    files.make_folder(folder)
    with contextlib.ExitStack() as stack:
        index, data, *others = [stack.enter_context(files.write_atomically(p)) for p in paths]
        for file, text in zip(others, texts.values()):
            file.write(text.encode())
        arrays = (
            (name, tensor.load().T if hub.is_transposed(name) else tensor.load())
            for name, tensor in sorted(download.tensors.items())
        )
        write_checkpoint(arrays, data, index)


def _refuse(findings: Sequence[Finding]) -> None:
    Report.of(findings).raise_for_errors()


def _optional_json(path: str) -> Mapping[str, Any]:
    try:
        values = read_json(path)
    except (OSError, ValueError, BeyondLimit):
        return {}
    return values if isinstance(values, dict) else {}


def _config(path: str) -> BertConfig:
    _refuse(check_is_bert(path))
    values = _optional_json(path)
    config, problems = load_config({**hub.CONFIG_DEFAULTS, **values} if values else path)
    _refuse(problems)
    assert config is not None
    if config.hidden_act in hub.TANH_GELUS:
        return config._replace(hidden_act=ACTIVATIONS[0])
    if config.hidden_act not in ACTIVATIONS:
        problem = f"{ACTIVATION} is {clip(repr(config.hidden_act), 40)}, which BERT's code lacks"
        _refuse([invalid_config(path, problem, "use this model's own code", ACTIVATION)])
    return config


def _weights(folder: str) -> dict[str, Stored]:
    names = list(filter(hub.WEIGHTS_FILE.fullmatch, files.names_in(folder)))
    if not names:
        message = "the folder has no model.safetensors"
        help = "download that file too, or save the model again with transformers' save_pretrained"
        _refuse([Finding("checkpoint-format", message, path=folder, help=help)])
    stored: dict[str, Stored] = {}
    for path in (os.path.join(folder, name) for name in names):
        kind = sniff.identify(files.read_range(path, 0, 4096))
        if kind in (sniff.LFS_POINTER, sniff.WEB_PAGE):
            _refuse([foreign(path, kind)])
        try:
            stored.update(tensors_in(path))
        except Malformed as error:
            message = f"the weights cannot be read: {clip(str(error))}"
            _refuse([Finding("checkpoint-corrupt", message, path=path, help="download it again")])
    return stored


def _misfits(
    folder: str, config: BertConfig, named: Mapping[str, Stored], known: Mapping[str, Variable]
) -> Iterator[Finding]:
    help = "use the config and the weights of one and the same BERT"
    needed = {v.name for v in model_variables(config, None) if not _is_pooler(v.name)}
    scopes = tuple({name.partition("/")[0] + "/" for name in needed})
    absent = sorted(needed - set(named))
    strange = sorted(name for name in named if name.startswith(scopes) and name not in known)
    for names, what in ((absent, "lack {} of BERT's"), (strange, "have {} that BERT's code lacks")):
        if names:
            message = f"the weights {what.format(plural(len(names), 'encoder tensor'))}"
            notes = (listing(fold_names(names, needed)),)
            yield Finding("weights-not-loaded", message, path=folder, notes=notes, help=help)
            return
    for name in sorted(set(named) & set(known)):
        tensor, wanted = named[name], known[name].shape or ()
        shape = tensor.shape[::-1] if hub.is_transposed(name) else tensor.shape
        fits = len(shape) == len(wanted) and all(b in (a, None) for a, b in zip(shape, wanted))
        if not (fits and tensor.is_float):
            problem = f"is {shape_text(shape)}, but the config makes it {shape_text(wanted)}"
            message = f"{name} {'is not of a float type' if fits else problem}"
            yield Finding("variable-mismatch", message, path=folder, name=name, help=help)
            return


def _is_pooler(name: str) -> bool:
    part = encoder_part(name)
    return part is not None and part.is_pooler


def _tokens(folder: str, config: BertConfig) -> list[str]:
    """Newer downloads have their vocabulary only in the tokenizer's JSON."""
    path = os.path.join(folder, hub.VOCABULARY_FILE)
    tokenizer = (
        {} if files.exists(path) else _optional_json(os.path.join(folder, hub.TOKENIZER_FILE))
    )
    model = tokenizer.get("model")
    if isinstance(model, dict) and model.get("type", "WordPiece") == "WordPiece":
        ids = model.get("vocab")
        if isinstance(ids, dict) and ids and set(ids.values()) == set(range(len(ids))):
            return sorted(ids, key=ids.__getitem__)
    tokens, problems = load_vocabulary(path, config)
    _refuse(problems)
    return tokens
