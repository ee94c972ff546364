"""Patching modules as a script imports them, so that the launcher itself imports none."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, Callable, NamedTuple, Sequence

from ...findings import unchecked
from .. import compat
from ..job_state import RunningJob

Function = Callable[..., Any]


class Patch(NamedTuple):
    module: str  # One that starts with "python." lies in whichever package holds TensorFlow.
    attribute: str  # "function" or "Class.method".
    wrap: Callable[[Function], Function]
    essential: bool = False  # Whether every TensorFlow must have it once it is imported.


def attach(job: RunningJob, patches: Sequence[Patch]) -> None:
    """The patches act while `job.launched`. Half a guard could mislead, so one misfit ends that."""
    import wrapt

    applied: dict[Patch, list[ModuleType]] = {}

    def give_up(patch: Patch) -> None:
        if job.launched:
            job.launched = False
            name = f"{patch.module}.{patch.attribute}"
            why = f"this TensorFlow has no {name} as we know it, so it runs unguarded"
            job.log(unchecked("the script", why, help="call guard or guard_dataset in the script"))
            if job.before_first_step:  # No step will be seen, so this is the last chance to stop.
                job.before_first_step()

    def apply(patch: Patch, module: ModuleType) -> None:
        try:
            if module not in applied.get(patch, ()):  # TensorFlow 1.15 has two names for each.
                _replace(job, module, patch)
                applied.setdefault(patch, []).append(module)
        except (AttributeError, KeyError, TypeError, ValueError):
            give_up(patch)

    def confirm(_: ModuleType) -> None:
        for patch in patches:
            if patch.essential and patch not in applied:
                give_up(patch)

    for patch in patches:
        names = [patch.module]
        if patch.module.startswith("python."):
            names = [f"{package}.{patch.module}" for package in compat.TOP_LEVEL_PACKAGES]
        for name in names:
            wrapt.register_post_import_hook(functools.partial(apply, patch), name)
    wrapt.register_post_import_hook(confirm, "tensorflow")


def _replace(job: RunningJob, module: ModuleType, patch: Patch) -> None:
    *owners, name = patch.attribute.split(".")
    owner = functools.reduce(getattr, owners, module)
    original = getattr(owner, name)
    guarded = patch.wrap(original)

    @functools.wraps(original)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (guarded if job.launched else original)(*args, **kwargs)

    setattr(owner, name, either)
