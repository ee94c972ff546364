"""What the patches of eager mode keep between calls. None of it keeps a model or data alive."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any, Collection, NamedTuple

from ...findings import Policy

if TYPE_CHECKING:
    from ...runtime.events import Input
    from ...runtime.weight_origins import Load
    from .iterators import Iteration
    from .keras_calls import KerasCall
    from .traces import Trace


class LoadRequest(NamedTuple):
    """A load that the script has asked to have guarded."""

    policy: Policy
    allow_missing: Collection[str] = ()
    at_once: bool = False


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.calls: list[KerasCall] = []  # The innermost last.
        self.request: LoadRequest | None = None
        self.assigned: set[str] | None = None  # The keys that the running load has assigned.
        self.is_resuming = False
        self.is_saving = False
        self.delivered: dict[int, tuple[Input, int]] = {}  # The latest batch, by tensor id.


class Eager:
    def __init__(self) -> None:
        self.thread = _OfThread()
        self.traces: weakref.WeakKeyDictionary[Any, Trace | None] = weakref.WeakKeyDictionary()
        # By dataset, and then by how it is used.
        self.inputs: weakref.WeakKeyDictionary[Any, dict[object, Input]]
        self.inputs = weakref.WeakKeyDictionary()
        self.iterations: weakref.WeakKeyDictionary[Any, Iteration] = weakref.WeakKeyDictionary()
        # Datasets, iterators and variables, by the id of a tensor that stands for them.
        self.owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.managed: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self.statuses: weakref.WeakKeyDictionary[Any, Load] = weakref.WeakKeyDictionary()
        self.initial_values: set[bytes] = set()  # How they start, of those made since a load.
        self.eager_steps: set[int] = set()  # Hashes of the variables that gradients were taken of.
        self.is_watched = False
