"""Which of the processes of a distributed job reads the records."""

from __future__ import annotations

import json
import os

_RANKS = ("HOROVOD_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def is_first_worker() -> bool:
    """True also for a job of one process, and for an evaluator, which has an input of its own."""
    if any(os.environ.get(name, "0") not in ("", "0") for name in _RANKS):
        return False
    try:
        config = json.loads(os.environ.get("TF_CONFIG", ""))
        task, cluster = config["task"], config["cluster"]
        led = "chief" in cluster or "master" in cluster
        return task["type"] != "worker" or not (led or int(task["index"]))
    except (KeyError, TypeError, ValueError):
        return True
