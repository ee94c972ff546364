"""The help that the trainer gives when a step does not fit in memory."""

import pytest
from support import flow, lab, pretraining
from support.commands import command

from guarded_bert.trainer import optimizer


@pytest.mark.slow
def test_the_help_offers_accumulation(monkeypatch):
    def too_large(gradients):
        size = flow.tf.cast(flow.tf.random.uniform([]) + 10.0**15, "int64")
        extra = flow.tf.reduce_sum(flow.tf.random.uniform([size]))
        return [gradient + extra for gradient in gradients]

    monkeypatch.setattr(optimizer, "clip", too_large)
    result = command("pretrain", *pretraining.seeded_job(), "--output_dir=out")
    assert "raise --gradient_accumulation_steps" in lab.stopped(result, "out-of-memory")
