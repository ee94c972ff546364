"""Every rule that needs no running job, across all that a training command names."""

from __future__ import annotations

import operator
from typing import Callable, Iterator, Mapping

from ..families.config import ACTIVATION, ACTIVATIONS, UNKNOWN, VOCABULARY, BertConfig
from ..families.flags import EVAL_BATCH, INIT, INPUT, OUTPUT, TRAIN_BATCH
from ..families.layouts import LENGTH
from ..findings import Finding, Policy, Report, attempt
from ..records.expectation import EVALUATE, Expectation
from ..records.input_check import InputCheck
from ..records.rules.values import Bound
from . import tpu
from .description import Job
from .model_config import (
    check_length,
    config_bounds,
    config_name,
    invalid_config,
    load_config,
    load_vocabulary,
)

Read = Callable[[InputCheck], None]


def check_job(job: Job, policy: Policy, read: Read | None = None) -> Report:
    """With `read`, which gathers the records' facts, all is read afresh and to the last byte.

    Without it, this is a job's own start: within the scan budget, and no file twice.
    """
    config, findings = load_config(job.bert_config, own=job.builds_our_model)
    tokens, problems = load_vocabulary(job.vocab_file, config) if job.vocab_file else ([], [])
    limits = [config_bounds(config, config_name(job.bert_config))] if config else []
    if tokens and (config or not (findings or problems)):
        limits.append({VOCABULARY: Bound(len(tokens), job.vocab_file or "")})
    checkpoints = None
    if job.init_checkpoint or job.output_dir:
        from .configured_weights import JobCheckpoints

        checkpoints = JobCheckpoints(job, config, thorough=read is not None)
        limits.append({} if findings else checkpoints.bounds())
    bounds = _most_generous(limits)
    report, reader = _check_records(job, policy, read, bounds, tokens)
    findings += [*problems, *check_length(reader.sizes.get(LENGTH), bounds)]
    findings += [*_activation(job, config), *_tpu_rules(job)]
    if checkpoints:
        report += checkpoints.report(reader.layout, policy)
    return report + Report.of(findings, policy)


def _most_generous(limits: list[dict[str, Bound]]) -> dict[str, Bound]:
    """A config that is too small for its vocabulary or checkpoint has its own finding."""
    bounds: dict[str, Bound] = {}
    for key, bound in (item for some in limits for item in some.items()):
        bounds[key] = max(bounds.get(key, bound), bound, key=operator.attrgetter("value"))
    return bounds


def _check_records(
    job: Job, policy: Policy, read: Read | None, bounds: Mapping[str, Bound], tokens: list[str]
) -> tuple[Report, Expectation]:
    """The report, and the reader with what the records have filled in."""
    drops = job.use_tpu and job.mode == EVALUATE and job.layout and job.layout.one_pass_evaluation
    reader = Expectation(
        job.layout,
        job.sizes,
        mode=job.mode,
        compression=job.compression,
        least_records=job.eval_batch_size if drops else 1,
        flags=job.flags,
    )
    if job.patterns is None and not job.manifest:
        return Report(), reader
    check = InputCheck(
        job.patterns or (),
        reader,
        policy,
        bounds=bounds,
        unknown_id=tokens.index(UNKNOWN) if UNKNOWN in tokens else None,
        manifest=job.manifest,
        reuse=read is None,
        can_skip_damage=True,
    )
    faults = attempt("the records", lambda: (read or InputCheck.read_in_time)(check) or ())
    return check.report(reading_on=read is None) + Report.of(faults, policy), check.settled


def _activation(job: Job, config: BertConfig | None) -> Iterator[Finding]:
    """Only the trainer's own model is known to lack other activations."""
    name = str(config.hidden_act) if config else ACTIVATIONS[0]
    if job.builds_our_model and name.lower() not in ACTIVATIONS:
        help = f"set {ACTIVATION} to one of {', '.join(ACTIVATIONS)}"
        problem = f"{ACTIVATION} is {name[:40]!r}"
        yield invalid_config(config_name(job.bert_config), problem, help, ACTIVATION)


def _tpu_rules(job: Job) -> Iterator[Finding]:
    if not job.use_tpu:
        return
    batches = {TRAIN_BATCH: job.train_batch_size} if job.mode != EVALUATE else {}
    batches.update({EVAL_BATCH: job.eval_batch_size} if job.do_eval else {})
    yield from tpu.check_batches(batches, job.num_tpu_cores, job.flags)
    if job.do_eval:
        yield from tpu.check_evaluation(job.num_tpu_cores, job.flags, after_training=job.do_train)
    if tpu.is_remote(job.tpu_address):
        paths = {
            INPUT: job.patterns or (),
            INIT: [job.init_checkpoint or ""],
            OUTPUT: [job.output_dir or ""],
        }
        yield from tpu.check_paths(paths, job.flags)
