"""Whether something is still writing a file."""

from __future__ import annotations

import contextlib
import glob
import os
import stat
import time

from . import files

_SECONDS_BETWEEN_APPENDS = 0.25


def is_being_written(path: str) -> bool:
    """Whether a process of this machine has it open for writing, or it is changing right now."""
    local = files.on_this_machine(path)
    try:
        before = os.stat(local or "")
    except OSError:
        return False
    target = os.path.realpath(local or "")
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):  # The link has the permissions that it was opened with.
            if os.readlink(link) == target and os.lstat(link).st_mode & stat.S_IWUSR:
                return True
    # A writer may be on another machine, or close the file between its appends.
    time.sleep(max(_SECONDS_BETWEEN_APPENDS - abs(time.time() - before.st_mtime), 0))
    return not os.path.exists(target) or os.stat(target).st_mtime_ns != before.st_mtime_ns
