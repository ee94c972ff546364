"""A session's callables, which are private to TensorFlow and Keras."""

from __future__ import annotations

import copy
from typing import Any, Sequence

MAKE = "BaseSession._make_callable_from_options"
CALL = "BaseSession._Callable.__call__"


def fetching_too(session: Any, options: Any, names: Sequence[str]) -> Any:
    """Returns a callable like the one that `options` describe, which also fetches these tensors.

    It is made without the patched method, so that its calls are not guarded a second time.
    """
    options = copy.deepcopy(options)
    options.fetch.extend(names)
    return session._Callable(session, options)
