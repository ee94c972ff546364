"""The one way to patch: tables of wrappers, applied together and undone together."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from ..findings import GuardError
from ..findings.policy import guards_disabled
from ..runtime.frameworks import is_framework

_ABSENT = object()


class Call:
    """One call of a patched function. Calling it runs the original, by default as it was asked."""

    __slots__ = ("_original", "args", "error", "kwargs", "result")

    def __init__(self, original: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self._original, self.args, self.kwargs = original, args, kwargs
        self.result: Any = _ABSENT
        self.error: Exception | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_changed = args or kwargs
        try:
            self.result = self._original(
                *(args if is_changed else self.args), **(kwargs if is_changed else self.kwargs)
            )
        except Exception as error:
            self.error = error
            raise
        return self.result

    def bound(self) -> inspect.BoundArguments:
        return inspect.signature(self._original).bind(*self.args, **self.kwargs)


class Patch(NamedTuple):
    module: str | Sequence[str]  # Its name, or its names on different versions.
    attribute: str  # "function" or "Class.method".
    wrapper: Callable[..., Any]  # Takes the guard, the Call, and the call's own arguments.
    is_optional: bool = False  # Whether some supported version lacks it.


class Patcher:
    """`on_fault` hears of a wrapper's own exception. The call then goes on as if unpatched."""

    def __init__(self, guard: Any, on_fault: Callable[[str, Exception], object]) -> None:
        self._guard, self._on_fault = guard, on_fault
        self._replaced: list[tuple[Any, str, object, object]] = []
        self.is_on = True

    def apply(self, patches: Sequence[Patch]) -> str | None:
        """Applies all or none, since half a guard could mislead. Returns a name that is missing."""
        targets = [(patch, list(_targets(patch))) for patch in patches]
        for patch, found in targets:
            if not (found or patch.is_optional):
                return patch.attribute
        for patch, found in targets:
            for owner, name in found:
                self._replace(owner, name, patch)
        return None

    def undo(self) -> None:
        self.is_on = False  # For a reference that someone has kept, or wrapped in turn.
        while self._replaced:
            owner, name, original, patched = self._replaced.pop()
            if vars(owner).get(name) is patched and original is _ABSENT:
                delattr(owner, name)  # It was inherited.
            elif vars(owner).get(name) is patched:
                setattr(owner, name, original)

    def _replace(self, owner: Any, name: str, patch: Patch) -> None:
        own = vars(owner).get(name, _ABSENT)
        patched: Any
        if isinstance(own, classmethod):
            patched = classmethod(self._wrapped(own.__func__, patch))
        else:
            patched = self._wrapped(getattr(owner, name), patch)
        # A framework exports one function from several modules.
        modules = () if isinstance(owner, type) else list(sys.modules.items())
        aliases = [
            module
            for key, module in modules
            if is_framework(key) or key == "__main__"
            if module is not owner and getattr(module, "__dict__", {}).get(name) is own
        ]
        for each in (owner, *aliases):
            setattr(each, name, patched)
            self._replaced.append((each, name, own, patched))

    def _wrapped(self, original: Callable[..., Any], patch: Patch) -> Callable[..., Any]:
        guard, wrapper = self._guard, patch.wrapper

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            if not self.is_on or guards_disabled():
                return original(*args, **kwargs)
            call = Call(original, args, kwargs)
            try:
                try:
                    return wrapper(guard, call, *args, **kwargs)
                except GuardError:
                    raise
                except Exception as error:
                    if error is call.error:
                        raise
                    self._on_fault(patch.attribute, error)
                if call.error:
                    raise call.error
                return original(*args, **kwargs) if call.result is _ABSENT else call.result
            finally:
                call.error = None  # Its traceback holds this frame.

        vars(patched)["autograph_info__"] = None  # AutoGraph is to leave it as it is.
        vars(patched).pop("_tf_decorator", None)  # Or TensorFlow would unwrap it.
        return patched


def _targets(patch: Patch) -> Iterator[tuple[Any, str]]:
    *path, name = patch.attribute.split(".")
    modules = [patch.module] if isinstance(patch.module, str) else patch.module
    for module in filter(None, map(sys.modules.get, modules)):
        owner = functools.reduce(lambda each, part: getattr(each, part, None), path, module)  # type: ignore[arg-type,return-value]
        if hasattr(owner, name):
            yield owner, name
            return
