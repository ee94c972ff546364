"""The checks on what a job's rows mean that need more than one input, or its weights.

The rules on a single input run with its other checks.
"""

from __future__ import annotations

import os
import threading
from typing import Callable

from ...checkpoints.format.checkpoint import Checkpoint
from ...checkpoints.locate import open_checkpoint
from ...families.flags import CONFIG, VOCABULARY_FILE
from ...families.variables import WORD_BIAS, WORD_TABLE
from ...findings import NOTE, Report, attempt
from ...findings.internal_errors import catch_internal_errors
from ...jobs.mlm_probe import check_readable, is_worth_probing
from ...jobs.model_config import load_config, load_vocabulary
from ...records.expectation import PREDICT, TRAIN
from ...records.input_check import InputCheck
from ...records.overlap import check_overlap, shares_files
from ...records.texts import Vocabulary
from ...storage import cache, files
from .. import compat
from ..job_state import Facts, RunningJob
from ..script_flags import flags_of
from ..script_settings import path_in


def vocabulary_of(job: RunningJob) -> Vocabulary:
    path = path_in(flags_of(job), VOCABULARY_FILE) if job.launched else None
    return Vocabulary.of(path, load_vocabulary(path, None)[0]) if path else Vocabulary()


def compare_with_training(job: RunningJob, check: InputCheck) -> Report:
    """Called for each input in turn. An evaluation waits for this, within the scan budget."""
    call, roles = compat.estimator_call(), check.texts.roles
    mode = check.reader.mode or (call.mode if call else None)
    if roles.is_pretraining or not check.texts.items or mode == PREDICT:
        return Report()
    if mode == TRAIN:
        job.training_input = check
    training, policy = job.training_input, check.policy
    # A script that reads the same files for both does so on purpose, or splits them itself.
    if training is None or shares_files(training, check):
        return Report()
    pair = (*training.paths, None, *check.paths)
    remote = [c.file_set.size for c in (training, check) if any(map(files.has_scheme, c.paths))]
    if pair in job.compared or max(remote, default=0) > policy.remote_bytes:
        return Report()
    job.compared.add(pair)
    seconds = float("inf") if job.thorough else policy.scan_seconds
    return Report.of(
        attempt("the overlap", lambda: check_overlap(training, check, seconds)), policy
    )


def start_probe(facts: Facts, deliver: Callable[[Report], None]) -> threading.Thread | None:
    """Tries the job's rows on its checkpoint, once. Only a dry run waits for the answer."""
    job = facts.job
    inputs = [check for check in facts.inputs.values() if check.texts.items]
    loaded = (s.prefix for s in facts.sources if any(WORD_TABLE in t for t in s.loads.values()))
    prefix = facts.restored or next(loaded, None)
    if job.has_probed or not (inputs and prefix):
        return None
    job.has_probed = True
    records = max(inputs, key=lambda check: check.reader.mode == TRAIN)
    config_file = path_in(flags_of(job), CONFIG) if job.launched else None
    if not is_worth_probing(job.findings, records.policy):
        return None

    def probe(deliver: Callable[[Report], None]) -> None:
        with catch_internal_errors(
            "the probe", lambda fault: deliver(Report.of([fault], records.policy))
        ):
            checkpoint = open_checkpoint(prefix)[0]
            if checkpoint and _is_new_and_affordable(checkpoint, records):
                config = facts.config or load_config(config_file)[0]
                report = check_readable(prefix, config, records)
                deliver(Report(tuple(f for f in report.findings if f.severity != NOTE)))

    if job.thorough:
        probe(job.announce)
        return None
    # No daemon: Python must not exit under a running matrix product.
    thread = threading.Thread(target=probe, args=[deliver], name="guarded_bert-probe")
    thread.start()
    return thread


def _is_new_and_affordable(checkpoint: Checkpoint, records: InputCheck) -> bool:
    """Without the launcher, each call of a guarded Estimator is a job of its own."""
    size = sum(tensor.size for tensor in checkpoint.tensors.values())
    too_far = files.has_scheme(checkpoint.prefix) and size > records.policy.remote_bytes
    if too_far or WORD_BIAS not in checkpoint.tensors:
        return False
    path = records.texts.items[0].row.path
    known = cache.facts_about(path, files.status(path).version)
    key = ("probed with", files.absolute(os.path.dirname(checkpoint.prefix)))
    is_new, known[key] = key not in known, True
    return is_new
