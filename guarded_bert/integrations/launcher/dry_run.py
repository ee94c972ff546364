"""What a dry run keeps a script from doing."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

from ..compat import sessions, tf, versions
from ..guard import Guard
from ..patching import Call, Patch

if TYPE_CHECKING:
    from ...runtime.dry_run import DryRun

_WRITES = "the script goes on to write a file or to start a program"


def python_patches() -> list[Patch]:
    """Without its training, a script would write results that mean nothing, or publish them."""
    changes = ("remove", "rename", "rmdir", "system")
    return [
        Patch("builtins", "open", _open),
        Patch("io", "open", _open),
        Patch("subprocess", "Popen.__init__", _change),
        *(Patch("os", name, _change) for name in changes),
    ]


def patches(package: str) -> list[Patch]:
    periodic, final = (functools.partial(_save, each) for each in (True, False))
    if package == "orbit":
        return [Patch("orbit.controller", "Controller.train", _train_with_orbit)]
    if package == sessions.EVALUATOR[0]:
        return [Patch(package, f"{sessions.EVALUATOR[1]}.evaluate_and_export", _evaluate)]
    if package != "tensorflow":
        methods = ("save", "save_weights", "export")
        return [Patch(package, f"Model.{name}", final, is_optional=True) for name in methods]
    return [
        Patch(versions.SAVER, "Saver.save", periodic),
        Patch(versions.SAVER, "Saver.restore", _restore),
        Patch(versions.MANAGEMENT, "CheckpointManager.save", periodic),  # It also deletes old ones.
        *(
            Patch(versions.CHECKPOINT, f"{cls}.{method}", periodic, is_optional=True)
            for cls in ("Checkpoint", "CheckpointV1")
            for method in ("save", "write")
        ),
        Patch(versions.SAVED_MODEL_SAVE, "save", final),
        Patch(versions.FILE_IO, "FileIO.write", _change),
        *(
            Patch(versions.KERAS_1_15, f"Network.{m}", final, True)
            for m in ("save", "save_weights")
        ),
    ]


def _dry_run(guard: Guard) -> DryRun | None:
    """None while the framework is at work, whose own files are no results."""
    from ..compat import stack
    from ..eager.states import Eager

    is_inside = guard.is_used and (guard.state(Eager).thread.calls or stack.estimator_call())
    return guard.monitor.dry_run if guard.is_used and not is_inside else None


def _save(is_periodic: bool, guard: Guard, call: Call, *args: Any, **kwargs: Any) -> str | None:
    given = (*args, *kwargs.values(), getattr(args[0], "directory", None))
    path = next((os.fspath(each) for each in given if isinstance(each, (str, os.PathLike))), None)
    if guard.monitor.dry_run:
        guard.monitor.dry_run.on_save(path, is_periodic=is_periodic or not _dry_run(guard))
    return path


def _restore(guard: Guard, call: Call, saver: Any, sess: Any, save_path: Any) -> Any:
    if save_path:
        guard.monitor.before_load(os.fsdecode(save_path))
    return call()


def _open(guard: Guard, call: Call, file: Any, mode: str = "r", *_: Any, **options: Any) -> Any:
    is_temporary = isinstance(file, int) or "opener" in options
    return call() if is_temporary or set(mode).isdisjoint("wax+") else _change(guard, call, file)


def _change(guard: Guard, call: Call, target: Any = None, *_: Any, **__: Any) -> Any:
    dry_run = _dry_run(guard)
    # The guard's own files until they are whole, and AutoGraph's, are no results.
    path = str(target) if isinstance(target, (str, os.PathLike)) else ""
    if dry_run and not path.endswith((".partial", ".py", ".pyc")):
        dry_run.stop_after_training(_WRITES)
    return call()


def _train_with_orbit(
    guard: Guard, call: Call, controller: Any, steps: int, *_: Any, **__: Any
) -> None:
    """Model Garden's loop runs until the step counter has moved, which a skipped step does not."""
    if controller.global_step.numpy() < steps:
        with controller.strategy.scope():
            controller.trainer.train(tf.constant(1))


def _evaluate(guard: Guard, call: Call, evaluator: Any) -> None:
    """`train_and_evaluate` would wait for a checkpoint."""
    sessions.evaluate_now(evaluator)
