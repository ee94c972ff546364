"""What a dry run keeps a script from doing on the way to its first step."""

from __future__ import annotations

import os
from typing import Any

from ...findings.text import quote
from ..compat import saving
from ..job_state import RunningJob
from .attach import Function, Patch


def without_saves(job: RunningJob) -> list[Patch]:
    def skipping(_: Function) -> Function:
        def skipped(*args: Any, **kwargs: Any) -> str | None:
            given = (*args, *kwargs.values())
            path = next((os.fspath(a) for a in given if isinstance(a, (str, os.PathLike))), None)
            where = f" to {quote(path)}" if path else ""
            job.tell(f"dry run: skipped a save{where}, so the script cannot read that back")
            return path

        return skipped

    return [
        Patch(*saving.FIRST_SAVE, lambda _: lambda *args, **kwargs: None),
        *(Patch(module, attribute, skipping) for module, attribute in saving.SAVES),
    ]
