"""Reading back, in the background, what tf.train.Checkpoint has saved."""

from __future__ import annotations

from typing import Any

from ...checkpoints.format.object_graph import read_objects
from ...checkpoints.locate import open_checkpoint
from ...findings import Policy
from ..background import SaveVerifier
from ..compat import objects
from ..job_state import Facts
from ..vigil import Vigil
from .trees import LiveTree


class Saves:
    def __init__(self, facts: Facts, policy: Policy) -> None:
        self.vigil = Vigil(facts, policy)
        self._job, self._policy = facts.job, policy
        self._verifier: SaveVerifier | None = None

    def add(self, checkpoint: Any, prefix: str) -> None:
        self.vigil.raise_alarm()
        with self._job.shield("a saved checkpoint", self._policy):
            self._verifier = self._verifier or SaveVerifier(
                prefix, (), self._policy, self.vigil.deliver, self.vigil.raise_alarm
            )
            self._verifier.submit(prefix, _trained(checkpoint, prefix))

    def finish(self) -> None:
        """Waits for the last checkpoint, and raises what has been found."""
        if self._verifier:
            self._verifier.end(None, 0)
        self.vigil.raise_alarm()

    def close(self) -> None:
        self.vigil.stop()
        if self._verifier:
            self._verifier.close()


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
