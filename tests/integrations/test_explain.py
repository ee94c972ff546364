"""Errors that TensorFlow raises before any guard has seen a file."""

import pytest
from support.commands import only
from support.flow import estimators, needs_estimator

from guarded_bert import explain_errors


@needs_estimator
def test_fewer_examples_than_a_batch():
    estimator = estimators.Estimator(lambda features: None, "out")
    with pytest.raises(ValueError, match="Must specify max_steps > 0"):
        estimator.train(None, max_steps=6 // 8)
    with pytest.raises(ValueError) as raised, explain_errors():
        estimator.train(None, max_steps=6 // 8)
    assert "smaller batch" in only(raised.value.report.findings, "nothing-to-train")["help"]
