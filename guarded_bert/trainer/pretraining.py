"""A pretraining job from start to end: check everything, then train, then evaluate."""

from __future__ import annotations

import contextlib
import logging
import os
import warnings
from typing import Any, NamedTuple

from ..checkpoints.format.state_file import current_prefix
from ..checkpoints.load_report import TRAINER_OPTIONS
from ..diagnose.diagnosis import GET_ESTIMATOR
from ..findings import Finding, Policy, Report
from ..findings.log import say
from ..findings.policy import guards_disabled
from ..findings.text import quote
from ..integrations import compat
from ..integrations.api import explain_errors
from ..integrations.guard import turn_on
from ..jobs.description import Job
from ..jobs.model_config import load_config
from ..jobs.output_dir import intact_fallback
from ..jobs.rewind import point_state_at
from ..jobs.whole_check import check_job
from ..records.rules import input_paths
from ..storage import files
from .task import Schedule, Task


class Outcome(NamedTuple):
    first_loss: float | None
    results: dict[str, Any]
    was_terminated: bool = False


def pretrain(job: Job, schedule: Schedule, policy: Policy, earlier: Report) -> Outcome:
    """Raises GuardError with all findings at once. `earlier` has those on the command line."""
    quieten_tensorflow()
    report = earlier if guards_disabled() else earlier + check_job(job, policy)
    report.raise_for_errors()  # Unlike the monitor's errors, this imports no TensorFlow.
    process = turn_on().process  # Under the launcher it is that one's, and may be a dry run.
    process.reporter.announce(report)
    config, problems = load_config(job.bert_config)
    Report.of(problems).raise_for_errors()  # No policy can make a model from a bad config.
    assert config is not None and job.output_dir is not None
    require_tensorflow(job.use_tpu)
    patterns = job.patterns or ()  # As typed, so that a second look gives the same findings.
    paths = input_paths.expand(patterns)[0] if guards_disabled() else patterns
    with process.as_trainer(job.flags, TRAINER_OPTIONS), explain_errors(policy=policy):
        return _run(Task(job, schedule, policy, config, paths, job.output_dir))


def quieten_tensorflow() -> None:
    """Setting TF_CPP_MIN_LOG_LEVEL yourself brings all of TensorFlow's own log back."""
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    warnings.simplefilter("ignore", FutureWarning)
    for name in ("tensorflow", "absl"):
        # Not a level, which TensorFlow and absl set anew. Errors reach the user as exceptions.
        logging.getLogger(name).addFilter(lambda record: record.levelno > logging.ERROR)


def require_tensorflow(use_tpu: bool) -> None:
    version = compat.tf.VERSION
    if use_tpu and compat.estimator_api() is None:
        message = f"--use_tpu needs TPUEstimator, which TensorFlow {version} does not have"
        finding = Finding("tensorflow-version", message, found=version, help=GET_ESTIMATOR)
        Report.of([finding]).raise_for_errors()


def _run(task: Task) -> Outcome:
    from . import estimator_loop, session_loop
    from .progress import ProgressHook
    from .termination import TerminationHook

    job = task.job
    loop: Any = estimator_loop if compat.estimator_api() else session_loop
    say(f"TensorFlow {compat.tf.VERSION} on {'TPU' if job.use_tpu else _local_device()}")
    files.make_folder(task.output_dir)
    fallback = intact_fallback(task.output_dir) if job.resume_from_intact else None
    progress = ProgressHook(job.num_train_steps, job.train_batch_size)
    if job.do_train:
        if fallback:
            say(f"the old state file is kept as {point_state_at(fallback)}")
        termination, saves = TerminationHook(), task.schedule.save_checkpoints_steps
        with termination.listening() if saves else contextlib.nullcontext():
            loop.train(task, [progress, termination])
        if termination.was_signalled:
            saved = quote(current_prefix(task.output_dir) or task.output_dir)
            say(f"stopped by SIGTERM; the same command resumes from {saved}")
            return Outcome(progress.first_loss, {}, was_terminated=True)
    results = {}
    if job.do_eval:
        results = loop.evaluate(task, None if job.do_train else fallback)
        text = "".join(f"{key} = {results[key]!s}\n" for key in sorted(results))
        path = os.path.join(task.output_dir, "eval_results.txt")
        with files.write_atomically(path, replace=True) as file:
            file.write(text.encode())
    return Outcome(progress.first_loss, results)


def _local_device() -> str:
    return "GPU" if compat.tf.config.experimental.list_physical_devices("GPU") else "CPU"
