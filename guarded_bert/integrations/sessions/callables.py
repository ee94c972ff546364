"""A session's callables, with which Keras runs its steps in graph mode."""

from __future__ import annotations

import weakref
from typing import Any, Sequence

from ..compat import callables, tf
from ..patching import Call
from .effects import connection
from .session import GuardedSession


class Callables:
    """What each callable was made from."""

    def __init__(self) -> None:
        self.known: weakref.WeakKeyDictionary[Any, GuardedCallable] = weakref.WeakKeyDictionary()


class GuardedCallable:
    """Presents the calls of one callable as runs of its session."""

    def __init__(self, session: Any, options: Any) -> None:
        self.session, self._options = session, options
        self._fetches = [*options.fetch, *options.target]
        self._feeds = list(options.feed)
        self._connections = dict(map(connection, options.tensor_connection))
        self._with_batches: dict[tuple[str, ...], Any] = {}  # By what they fetch besides.

    def run(self, guarded: GuardedSession, call: Call, values: Sequence[Any]) -> Any:
        """Makes one call, which feeds `values`."""

        def run(*arguments: Any) -> Any:
            return self._run_with_batches(call, values, arguments[1][1]) if arguments else call()

        feeds = {**dict(zip(self._feeds, values)), **self._connections}
        return guarded.run(Call(run, (), {}), self.session, self._fetches, feeds)

    def _run_with_batches(self, call: Call, values: Sequence[Any], batches: Any) -> list[Any]:
        """Makes the call, and fetches these tensors too. Returns its result, and their values."""
        names = tuple(tensor.name for tensor in tf.nest.flatten(batches))
        if names not in self._with_batches:
            self._with_batches[names] = callables.fetching_too(self.session, self._options, names)
        fetched = call(self._with_batches[names], *values, **call.kwargs)
        call.result = fetched[: -len(names)]
        return [call.result, tf.nest.pack_sequence_as(batches, fetched[-len(names) :])]
