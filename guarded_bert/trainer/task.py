"""One pretraining job: its settings, its input, and the model function that both loops call."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, NamedTuple, Sequence

from ..families.config import BertConfig
from ..families.layouts import LENGTH, PREDICTIONS
from ..findings import Policy
from ..integrations.compat import tf
from ..integrations.sessions.init_checkpoint import init_from_checkpoint
from ..integrations.tf_data.builders import InputFn, input_fn_builder
from ..jobs.description import Job
from .model import Bert, Outputs
from .optimizer import train_step


class Schedule(NamedTuple):
    """The settings that no check depends on."""

    learning_rate: float
    num_warmup_steps: int
    save_checkpoints_steps: int
    iterations_per_loop: int
    max_eval_steps: int
    tpu_name: str | None
    tpu_zone: str | None
    gcp_project: str | None
    master: str | None


@dataclasses.dataclass(frozen=True)
class Task:
    job: Job
    schedule: Schedule
    policy: Policy
    config: BertConfig
    input_files: Sequence[str]
    output_dir: str

    def input_fn(self, *, training: bool) -> InputFn:
        return input_fn_builder(
            self.input_files,
            self.job.sizes[LENGTH],
            self.job.sizes[PREDICTIONS],
            training,
            bert_config=self.job.bert_config,
            policy=self.policy,
            manifest=self.job.manifest,
        )

    def model(self, features: Mapping[str, Any], *, training: bool) -> Outputs:
        return Bert(self.config, training=training, one_hot_embeddings=self.job.use_tpu)(features)

    def train_op(self, outputs: Outputs) -> Any:
        return train_step(
            outputs.loss,
            self.schedule.learning_rate,
            self.job.num_train_steps,
            self.schedule.num_warmup_steps,
            on_tpu=self.job.use_tpu,
        )

    def load_init_checkpoint(self) -> None:
        if not self.job.init_checkpoint:
            return
        names = [variable.op.name for variable in tf.trainable_variables()]
        init_from_checkpoint(
            self.job.init_checkpoint,
            {name: name for name in names},
            allow_missing=["*"],  # The check of the whole job has judged what stays fresh.
            policy=self.policy,
            fresh_head=self.job.fresh_head,
            grow_vocab=self.job.grow_vocab,
        )
