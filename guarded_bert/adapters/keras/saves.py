"""Reading back, in the background, what tf.train.Checkpoint has saved."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ...findings import Policy, Report
from ...weights.format.object_graph import read_objects
from ...weights.locate import open_checkpoint
from ..background import SaveVerifier
from ..compat import objects
from ..job_state import Facts
from .trees import LiveTree


class Saves:
    """An error waits in `alarm` for the training thread."""

    def __init__(self, facts: Facts, policy: Policy) -> None:
        self.alarm: Report | None = None
        self._job, self._policy = facts.job, policy
        self._verifier: SaveVerifier | None = None

    def add(self, checkpoint: Any, prefix: str) -> None:
        self.raise_alarm()
        with self._job.shield("a saved checkpoint", self._policy):
            self._verifier = self._verifier or SaveVerifier(
                prefix, (), self._policy, self.deliver, lambda: None
            )
            self._verifier.submit(prefix, _trained(checkpoint, prefix))

    def deliver(self, report: Report) -> None:
        if report.ok:
            self._job.announce(report)
        else:
            self.alarm = self.alarm or report

    def raise_alarm(self) -> None:
        alarm, self.alarm = self.alarm, None
        if alarm:
            self._job.announce(alarm)

    def close(self, *, wait: bool) -> None:
        verifier, self._verifier = self._verifier, None
        if verifier and wait:
            verifier.end(None, 0)
        elif verifier:
            verifier.close()


def _trained(checkpoint: Any, prefix: str) -> set[str]:
    """The tensors that must be finite. Others, such as a mask, may be infinite by design."""
    file = open_checkpoint(prefix)[0]
    saved = file and read_objects(file)
    if not saved:
        return set()
    model = LiveTree(objects.hold(checkpoint)).tree
    trained = {node for node, weight in model.weights.items() if weight.trainable}
    paired = model.pairs(saved.tree)
    return {tensor.name for node, tensor in saved.tensors.items() if paired.get(node) in trained}
