"""Help in a program's own words: which flag or key holds a value, and how to change that."""

from __future__ import annotations

import json
import os
import re
from typing import Any, Callable, Collection, Mapping, NamedTuple, Sequence

from .text import flag, listing, quote

# What the names of an input's settings call its role.
_ROLES = {
    "train": {"train", "training"},
    "evaluate": {"val", "valid", "validation", "eval", "evaluation", "dev", "test"},
    "predict": {"predict", "prediction", "infer", "inference", "test"},
}
_MOST_GUESSES = 4


class Setting(NamedTuple):
    """Something that a user chooses, such as a length or a folder."""

    flag: str  # Its usual flag, which is also ours. Empty if it has none.
    words: str  # What to call it where no flag holds it.
    hint: str = ""  # A regular expression for part of the other names that programs give it.


class Change(NamedTuple):
    setting: Setting
    old: object
    new: object


class Key(NamedTuple):
    """A setting that is not a flag, such as `task.train_data.seq_length`."""

    path: str
    value: object
    place: str  # Where the user edits it: a quoted file name, or a flag with its dashes.


class Flags(NamedTuple):
    """A program's flags. `Flags()` stands for a program that has every setting's usual flag."""

    values: Mapping[str, Any] | None = None  # By name, as it is typed.
    taken: Collection[str] = ()  # Flags that are known to hold one thing and no other.
    mode: str | None = None  # Of the input being judged: "train", "evaluate" or "predict".
    read_keys: Callable[[], Sequence[Key]] = tuple  # Called only if no flag has the answer.

    def holding(self, setting: Setting, value: object) -> str | None:
        """The one flag that holds this value, or the full path of the one key that does."""
        found = self._holders(setting, value)
        return found[0].path if len(found) == 1 else None

    def name(self, setting: Setting, value: object) -> str:
        """What a message calls the setting."""
        found = self._holders(setting, value)
        if len(found) != 1:
            return setting.words
        return found[0].path if found[0].place else found[0].path.rpartition(" ")[2]

    def usual(self, setting: Setting) -> str | None:
        """The setting's usual flag as this program spells it, whatever it holds."""
        names = [setting.flag] if self.values is None else self.values
        return next((name for name in names if _plain(name) == setting.flag), None)

    def with_keys(self, name: str, defaults: Mapping[str, object]) -> Flags:
        """For a flag that holds a JSON object, in which the program also takes these keys."""
        given = (self.values or {}).get(name) or "{}"
        keys = {f"{name} {key}": value for key, value in defaults.items()}
        extended = {**(self.values or {}), name: given, **(keys if given[:1] == "{" else {})}
        return self._replace(values=extended)

    def advise(self, *changes: Change) -> str:
        """`pass --flag=value`, `set key to value in file`, or the same in words."""
        holders = [self._holders(setting, old) for setting, old, _ in changes]
        if any(len(found) != 1 for found in holders):
            return f"set {' and '.join(map(_in_words, changes, holders))}"
        words: dict[str, str] = {}
        documents: dict[str, dict[str, object]] = {}
        edits: dict[str, list[str]] = {}
        for (_, _, new), (holder,) in zip(changes, holders):
            name, _, key = holder.path.partition(" ")
            if holder.place:
                edits.setdefault(holder.place, []).append(f"{holder.path} to {quote(str(new))}")
            elif key:
                document = documents.setdefault(name, _document((self.values or {})[name]))
                document[key] = new
                words[name] = f"--{name} {quote(json.dumps(document))}"
            else:
                words[name] = flag(name, new)
        steps = [f"set {listing(keys)} in {place}" for place, keys in edits.items()]
        return ", and ".join(steps + [f"pass {' '.join(words.values())}"] * bool(words))

    def _holders(self, setting: Setting, value: object) -> list[Key]:
        """The flags or keys that could be meant. A flag is a Key without a place."""
        if self.values is None:
            return [Key(setting.flag, value, "")] if setting.flag else []

        def holds(key: Key) -> bool:
            last = _plain(key.path)
            return _same(key.value, value) and (last == setting.flag or last not in self.taken)

        def is_named_like_it(key: Key) -> bool:
            last = _plain(key.path)
            return last == setting.flag or re.search(setting.hint, last.lower()) is not None

        flags = list(filter(holds, (Key(*item, "") for item in self._settings().items())))
        found = list(filter(is_named_like_it, flags))
        if not found:
            # A file has many numbers, so one of them may be equal by chance. A path cannot be.
            keys = list(filter(holds, self.read_keys()))
            paths = keys if isinstance(value, str) else []
            found = list(filter(is_named_like_it, keys)) or flags or paths
        preferences: list[Callable[[Key], object]] = [
            lambda key: self.mode in _roles(key.path),
            lambda key: self.mode and not _roles(key.path),
            lambda key: _plain(key.path) == setting.flag,
        ]
        for is_preferred in preferences:
            found = list(filter(is_preferred, found)) or found
        return found

    def _settings(self) -> dict[str, Any]:
        """The flags, and as "flag key" the keys of those that hold a JSON object."""
        flags = self.values or {}
        keys = {f"{n} {key}": v for n, held in flags.items() for key, v in _document(held).items()}
        return {**flags, **keys}


def _in_words(change: Change, guesses: Sequence[Key]) -> str:
    wish = f"{change.setting.words} to {quote(str(change.new))}"
    if not 0 < len(guesses) <= _MOST_GUESSES:
        return wish
    places: dict[str, list[str]] = {}
    for key in guesses:
        places.setdefault(key.place, []).append(key.path if key.place else f"--{key.path}")
    where = (" or ".join(names) + f" in {place}" * bool(place) for place, names in places.items())
    return f"{wish} (probably {', or '.join(where)})"


def _roles(name: str) -> list[str]:
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    return [mode for mode, marks in _ROLES.items() if marks.intersection(map(str.lower, words))]


def _plain(name: str) -> str:
    return re.split("[ .]", name)[-1].replace("-", "_")


def _document(value: object) -> dict[str, object]:
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else {}
    except ValueError:
        return {}


def _same(held: object, value: object) -> bool:
    if isinstance(value, str) and value and isinstance(held, (str, os.PathLike)) and held:
        return os.path.abspath(held) == os.path.abspath(value)
    return str(held) == str(value)
