"""SIGTERM, which a scheduler sends before it takes the machine away."""

from __future__ import annotations

import contextlib
import signal
import threading
from typing import Any, Iterator

from ..integrations.compat import tf


class TerminationHook(tf.train.SessionRunHook):
    """Ends training after the step in progress. The session's saver then saves, as at any end."""

    def __init__(self) -> None:
        self.was_signalled = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """A second signal changes nothing: a scheduler and a wrapper script may each send one."""
        with contextlib.ExitStack() as undo:
            if threading.current_thread() is threading.main_thread():
                earlier = signal.signal(signal.SIGTERM, self._note)
                undo.callback(signal.signal, signal.SIGTERM, earlier)
            yield

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self.was_signalled:
            run_context.request_stop()

    def _note(self, *_: object) -> None:
        self.was_signalled = True
