"""The checks on a finished graph, just before its session is created."""

from __future__ import annotations

import os
from typing import Iterator

from ...findings import Finding, Policy, Report, attempt, unchecked
from ...jobs import tpu
from ...jobs.first_weights import Start
from ...jobs.output_dir import check_writable
from ...records.expectation import TRAIN
from .. import compat, script_flags
from ..compat import tf
from ..data.inputs import check_pipeline
from ..graph.variables import (
    describe,
    embedding_bounds,
    graph_variables,
    has_other_restore,
    sources_of,
)
from ..job_state import Ledger


class Preflight:
    """One session's start: its graph, and what is known of the calls around it."""

    def __init__(
        self, ledger: Ledger, policy: Policy | None, plan: compat.SessionPlan | None
    ) -> None:
        self.ledger, self.plan = ledger, plan
        self.policy = policy or ledger.policy or Policy()
        self._weights_policy = ledger.weights_policy or self.policy
        self.call = compat.estimator_call()
        self.variables = graph_variables()
        self.origin: str | None = None  # Where the weights come from, once there is a report.
        self.mode = self.call.mode if self.call else None
        if (
            self.mode is None
            and plan
            and any(isinstance(hook, tf.train.StopAtStepHook) for hook in plan.hooks)
        ):
            self.mode = TRAIN
        folder = self.call.estimator.model_dir if self.call else plan and plan.checkpoint_dir
        self.output_dir = os.fsdecode(folder) if folder else None
        self.on_tpu = bool(self.call and compat.tpu_setup(self.call.estimator, self.call.mode))

    def report(self) -> Report:
        findings = [
            *attempt("the flags", script_flags.check_settings),
            *attempt("output_dir", self._output),
        ]
        report = self._inputs() + Report.of(
            attempt("the weights", self._weights), self._weights_policy
        )
        return report + Report.of(
            findings + attempt("the TPU's paths", self._tpu_paths), self.policy
        )

    def _inputs(self) -> Report:
        report = check_pipeline(self.ledger, None, self.policy, expect_records=False)
        bounds = embedding_bounds(self.variables)
        for check in self.ledger.inputs.values():
            check.bounds = {**check.bounds, **bounds}
            report += check.report(reading_on=True)
        return report

    def _weights(self) -> Iterator[Finding]:
        plan, ledger = self.plan, self.ledger
        if plan is None:
            yield unchecked("the checkpoint to restore", "the hook is not in a monitored session")
            return
        ledger.weights_judged = True
        if not plan.is_chief:  # It waits for the chief's weights.
            return
        restore = plan.checkpoint_path and os.fsdecode(plan.checkpoint_path)
        restored = compat.restored_variables(plan.scaffold)
        own_loader = None
        if compat.has_init_fn(plan.scaffold):
            own_loader = "the scaffold's init_fn"
        elif has_other_restore() and not (plan.scaffold and plan.scaffold.saver):
            own_loader = "a Saver in the graph"
        start = Start(
            self.variables,
            sources_of(ledger),
            ledger.allow_missing,
            self.mode,
            self.output_dir,
            restore or None,
            [describe(variable, name) for name, variable in (restored or {}).items()],
            own_loader,
        )
        yield from start.findings()
        ledger.restored = start.restored
        if ledger.restored and restored is None:
            yield unchecked(
                "the checkpoint's fit", "the session has a Saver of its own kind", ledger.restored
            )
        self.origin = start.origin

    def _output(self) -> Iterator[Finding]:
        savers = compat.saver_hooks(self.plan.hooks) if self.plan else []
        size = sum(
            v.size * tf.as_dtype(v.dtype).size for v in self.variables if v.dtype != "string"
        )
        for prefix, _ in savers[:1]:
            yield from check_writable(os.path.dirname(prefix) or ".", size)

    def _tpu_paths(self) -> Iterator[Finding]:
        if self.on_tpu and self.plan and tpu.is_remote(self.plan.master):
            yield from tpu.check_paths(
                {
                    "input_file": [
                        path for check in self.ledger.inputs.values() for path in check.paths
                    ],
                    "init_checkpoint": [] if self.ledger.restored else list(self.ledger.sources),
                    "output_dir": [self.output_dir or ""]
                    if self.mode == TRAIN
                    else [self.ledger.restored or ""],
                }
            )
