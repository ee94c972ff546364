"""What both loops write to the output folder beside the checkpoints, and a save that fails."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any, Iterator, Mapping

from ..findings import Finding, GuardError, Report
from ..findings.log import say
from ..findings.text import clip
from ..integrations.compat import tf
from ..storage import files

Results = Mapping[str, Any]


def write_file(path: str, content: bytes) -> None:
    with files.write_atomically(path, replace=True) as file:
        file.write(content)


def write_results(folder: str, results: Results) -> None:
    """Writes `eval_results.txt`, in the original's form."""
    text = "".join(f"{key} = {results[key]!s}\n" for key in sorted(results))
    write_file(os.path.join(folder, "eval_results.txt"), text.encode())


def log_held_out(results: Results) -> None:
    say(
        f"held-out records at step {results['global_step']:,}: "
        f"masked-LM loss {results['masked_lm_loss']:.2f}, "
        f"accuracy {results['masked_lm_accuracy']:.1%}; "
        f"next-sentence loss {results['next_sentence_loss']:.2f}, "
        f"accuracy {results['next_sentence_accuracy']:.1%}"
    )


def write_scalars(folder: str, step: int, scalars: Results) -> None:
    """Adds values to the event file that TensorBoard reads in a folder."""
    values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
    with tf.Graph().as_default():  # The writer refuses to be made in eager mode.
        writer = tf.summary.FileWriterCache.get(folder)
    writer.add_summary(tf.Summary(value=values), step)
    writer.flush()


@contextlib.contextmanager
def saving(folder: str, step: int) -> Iterator[None]:
    """Returns a context that raises `failed_save` in place of any error of the file system."""
    try:
        yield
    except GuardError:
        raise
    except (OSError, tf.errors.OpError) as error:
        raise failed_save(folder, step, error) from error


def failed_save(folder: str, step: int, cause: BaseException | None) -> GuardError:
    """Returns the error for a save that failed. No policy lets a job go on after that.

    It is not a TensorFlow error, since "File too large" has the class that ends an input.
    """
    words = getattr(cause, "message", None) or str(cause or "")
    words = re.sub(r"\{\{.*?\}\} |\s*\[(Op:|\[).*", "", words, flags=re.S)  # The op's name.
    finding = Finding(
        "output-not-writable",
        f"the checkpoint of step {step:,} could not be saved",
        path=folder,
        notes=(clip(words.strip().rpartition("\n")[2], 300),),
        help="check the folder's disk, quota and `ulimit -f`; the same command then resumes from "
        "the last checkpoint that was saved",
    )
    return GuardError(Report.of([finding]))
