"""Usage: guarded-bert convert FOLDER --output_dir=FOLDER

Turns a Hugging Face BERT download (config.json, model.safetensors and the vocabulary) into the
bert_model.ckpt, bert_config.json and vocab.txt that BERT's scripts read. It needs no TensorFlow,
refuses any model that is not BERT, and never overwrites a file.

  guarded-bert convert bert-base-uncased --output_dir=bert
"""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from ..families import flags, hugging_face
from ..findings import GuardError
from ..findings.text import flag, fold_names, listing, plural, printable, quote
from ..jobs.conversion import Download, read_download, write_download
from ..storage import files
from .arguments import Arguments
from .terminal import ERRORS_FOUND, OK, UsageError, emit, show


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.text("output_dir", "Where the checkpoint, config and vocabulary go.")
    (folder,) = args.parse_strictly(words, "FOLDER")
    args.require("output_dir")
    if not args.output_dir:
        raise UsageError("--output_dir is empty")
    if not os.path.isdir(folder):
        raise UsageError(f"{quote(folder)} is not a local folder; download the model first")
    try:
        download = read_download(folder)
        write_download(download, args.output_dir)
    except GuardError as error:
        show(error.report, "text", "nothing was written")
        return ERRORS_FOUND
    except ImportError as error:
        raise UsageError(f"convert needs `pip install safetensors`: {error}") from error
    except FileExistsError as error:
        raise UsageError(f"{error.filename} exists; choose another --output_dir") from error
    except OSError as error:
        raise UsageError(f"{error.filename or args.output_dir}: {files.reason(error)}") from error
    emit("\n".join(map(printable, _lines(download, args.output_dir))))
    return OK


def _lines(download: Download, folder: str) -> Iterator[str]:
    tensors, tokens = plural(len(download.tensors), "tensor"), plural(len(download.tokens), "token")
    yield f"wrote {tensors} and {tokens} to {folder}"
    if download.left_out:
        names = listing(fold_names(download.left_out))
        yield f"left out, as BERT's scripts have no such head: {names}"
    yield "the flags that fit:"
    for setting, name in (
        (flags.INIT, hugging_face.OUR_PREFIX),
        (flags.CONFIG, hugging_face.OUR_CONFIG_FILE),
        (flags.VOCABULARY_FILE, hugging_face.VOCABULARY_FILE),
    ):
        yield f"  {flag(setting.flag, os.path.join(folder, name))}"
    if isinstance(download.lower_case, bool):
        yield f"  {flag(flags.LOWER_CASE.flag, download.lower_case)}"
