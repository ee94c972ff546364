"""A download's JSON files, and the new files of a conversion."""

from __future__ import annotations

import codecs
import contextlib
import errno
import json
import os
from typing import Any, BinaryIO, Iterator, Mapping, Sequence

from ...families.hugging_face import VOCABULARY_FILE
from ...findings import Finding, GuardError
from ...storage import files
from ...storage.limits import BeyondLimit
from ...storage.text_files import read_json
from ..model_config import load_vocabulary
from .model import refusal


def json_object(folder: str, name: str) -> dict[str, Any]:
    """Empty if there is no such file. Raises GuardError for one that transformers cannot read."""
    path = os.path.join(folder, name)
    try:
        values = read_json(path) if files.exists(path) else {}
    except (OSError, ValueError, BeyondLimit) as error:
        raise invalid_file(path, files.reason(error)) from error
    if not isinstance(values, dict):
        raise invalid_file(path, "it is not a JSON object")
    return values


def invalid_file(path: str, problem: str) -> GuardError:
    message = f"{os.path.basename(path)} cannot be read: {problem}"
    help = "correct it, or download it again"
    return refusal(Finding("invalid-config", message, path=path, help=help))


def json_file(values: Mapping[str, Any]) -> bytes:
    return (json.dumps(values, indent=2, sort_keys=True) + "\n").encode()


def vocabulary_file(folder: str, tokens: Sequence[str]) -> dict[str, bytes]:
    """Nothing if the folder has this vocabulary already, as the model's own folder does."""
    path, content = (
        os.path.join(folder, VOCABULARY_FILE),
        "".join(f"{t}\n" for t in tokens).encode(),
    )
    is_there = load_vocabulary(path, None)[0] == tokens
    # Both tokenizers would take a byte-order mark for a part of the first token.
    is_usable = is_there and files.read_range(path, 0, 3) != codecs.BOM_UTF8
    return {} if is_usable else {VOCABULARY_FILE: content}


def require_unused(folder: str, names: Sequence[str]) -> None:
    """Raises FileExistsError."""
    for path in filter(files.exists, (os.path.join(folder, name) for name in names)):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)


@contextlib.contextmanager
def new_files(folder: str, texts: Mapping[str, bytes], *others: str) -> Iterator[list[BinaryIO]]:
    """Writes the texts and opens the others. No file gets its name until all are whole."""
    require_unused(folder, [*others, *texts])
    files.make_folder(folder)
    with contextlib.ExitStack() as stack:
        opened = {
            name: stack.enter_context(files.write_atomically(os.path.join(folder, name)))
            for name in [*others, *texts]
        }
        for name, content in texts.items():
            opened[name].write(content)
        yield [opened[name] for name in others]
