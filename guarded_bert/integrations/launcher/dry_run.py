"""The patches of a dry run: they skip saves, and see the errors of threads and child processes."""

from __future__ import annotations

import functools
import multiprocessing.process
import os
import sys
import threading
from typing import Any, NoReturn

from ...runtime.dry_run import DryRun
from ..compat import versions
from ..guard import Guard, Integration
from ..patching import Call, Patch
from . import exit_code


class _State:
    dry_run: DryRun


def attach(guard: Guard, dry_run: DryRun) -> None:
    """Applies the patches: Python's now, and each framework's once it is imported."""
    guard.state(_State).dry_run = dry_run
    guard.apply(
        [
            Patch("sys", "excepthook", _fail_after_traceback),
            Patch(threading.__name__, "Thread.start", _watch_worker),
            Patch(multiprocessing.process.__name__, "BaseProcess._bootstrap", _watch_worker),
        ]
    )
    packages = ("tensorflow", "keras", "tf_keras")
    guard.attach(Integration("the dry run", packages, "launcher.dry_run"))


def patches(package: str) -> list[Patch]:
    """Returns the patches on the functions with which this package saves a model."""
    if package != "tensorflow":
        methods = ("save", "save_weights", "export")
        return [Patch(package, f"Model.{name}", _skip_save, is_optional=True) for name in methods]
    return [
        Patch(versions.SAVER, "Saver.save", _skip_save),
        Patch(versions.SAVER, "Saver.restore", _restore),
        Patch(versions.MANAGEMENT, "CheckpointManager.save", _skip_save),  # It deletes old ones.
        Patch(versions.SAVED_MODEL_SAVE, "save", _skip_save),
        Patch(versions.CHECKPOINT, "Checkpoint.save", _skip_save, is_optional=True),
        Patch(versions.CHECKPOINT, "Checkpoint.write", _skip_save, is_optional=True),
        Patch(versions.CHECKPOINT, "CheckpointV1.save", _skip_save, is_optional=True),
        Patch(versions.CHECKPOINT, "CheckpointV1.write", _skip_save, is_optional=True),
        Patch(versions.KERAS_1_15, "Network.save", _skip_save, is_optional=True),
        Patch(versions.KERAS_1_15, "Network.save_weights", _skip_save, is_optional=True),
    ]


def fail_on_exception(dry_run: DryRun, error: BaseException) -> NoReturn:
    """Ends the job because of an uncaught exception, whose traceback has been shown."""
    dry_run.on_error(error)
    dry_run.fail(f"the script raised {type(error).__name__}")


def _skip_save(guard: Guard, call: Call, *args: Any, **kwargs: Any) -> str | None:
    """Returns the path that would have been written, as most of these functions do."""
    candidates = [*args, *kwargs.values()]
    if args:
        candidates.append(getattr(args[0], "directory", None))  # A CheckpointManager's.
    paths = [os.fspath(each) for each in candidates if isinstance(each, (str, os.PathLike))]
    call.result = paths[0] if paths else None  # Not even a fault of the guard's lets it save.
    guard.state(_State).dry_run.on_save(call.result)
    return call.result


def _restore(guard: Guard, call: Call, saver: Any, sess: Any, save_path: Any) -> Any:
    if save_path:
        guard.state(_State).dry_run.on_read(os.fsdecode(save_path))
    return call()


def _fail_after_traceback(guard: Guard, call: Call, kind: Any, error: Any, frames: Any) -> None:
    """Ends the job before its other threads or its exit handlers can go on."""
    call()
    is_uncaught = exit_code.uncaught_error() is error  # A script may call the hook itself.
    if is_uncaught and isinstance(error, Exception):
        fail_on_exception(guard.state(_State).dry_run, error)


def _watch_worker(guard: Guard, call: Call, worker: Any, *_: Any, **__: Any) -> Any:
    """Makes an uncaught exception in a thread or a process end the job."""
    run = worker.run

    @functools.wraps(run)
    def watched_run() -> None:
        try:
            run()
        except Exception as error:
            try:
                sys.excepthook(type(error), error, error.__traceback__)
            finally:
                fail_on_exception(guard.state(_State).dry_run, error)

    worker.run = watched_run
    return call()
