"""The guards for a launched script that runs eagerly."""

from __future__ import annotations

import contextlib
import functools
from types import ModuleType
from typing import Any, Callable, Iterator

import wrapt

from ..compat import keras, tf
from ..job_state import RunningJob, current_facts
from ..launcher.attach import Patch, attach
from . import inputs, model, restores, steps

Function = Callable[..., Any]


@contextlib.contextmanager
def eager_guards(job: RunningJob) -> Iterator[None]:
    """A script that ends well is still owed the verdict on its restores and its last save."""
    if job.launched:
        patches = [Patch(*point, _checking_input) for point in keras.ITERATING]
        attach(job, [Patch(*keras.CHECKPOINT_READ, _checking_restore), *patches])
        wrapt.register_post_import_hook(lambda _: steps.attach(), "tensorflow")
        for name in keras.MODEL_MODULES:
            wrapt.register_post_import_hook(functools.partial(_guard_models, job), name)
    yield
    steps.finish()


def _guard_models(job: RunningJob, module: ModuleType) -> None:
    def while_launched(wrapper: Function, method: Function, *call: Any) -> Any:
        return wrapper(method, *call) if job.launched else method(*call[1], **call[2])

    for name, wrapper in model.wrappers(None).items():
        patch = functools.partial(while_launched, wrapper)
        steps.wrap_method(module, f"Model.{name}", patch)


def _checking_restore(read: Function) -> Function:
    def checked(checkpoint: Any, save_path: Any, *args: Any, **kwargs: Any) -> Any:
        load = functools.partial(read, checkpoint, save_path, *args, **kwargs)
        return restores.restore_guarded(load, checkpoint, save_path)

    return checked


def _checking_input(iterate: Function) -> Function:
    def checked(dataset: Any, *args: Any, **kwargs: Any) -> Any:
        facts, source, by_python = current_facts(), None, tf.executing_eagerly()
        if facts is facts.job.eager:
            with tf.init_scope(), facts.job.shield("the input pipeline"):
                source = inputs.check_iterated(facts, dataset, by_python=by_python)
        result = iterate(dataset, *args, **kwargs)
        if source and by_python and hasattr(result, "get_next"):
            with facts.job.shield("the ids' limits"):
                inputs.note_source(result, source)
                keras.on_first_batch(result, functools.partial(inputs.note_batch, source=source))
        return result

    return checked
