"""Words help in a program's own terms: which flag or key holds a value, and how to change it."""

from __future__ import annotations

import json
import os
import re
from typing import Any, Callable, Collection, Mapping, NamedTuple, Sequence

from .text import flag, listing, quote

# By mode, the words in a setting's name that tie it to that mode, as in `dev_file`.
_MODE_WORDS = {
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
    """A setting, the value that it has, and the value that it should have."""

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
        """Returns the flag or the key's full path that holds this value, if just one does."""
        found = self._holders(setting, value)
        return found[0].path if len(found) == 1 else None

    def name(self, setting: Setting, value: object) -> str:
        """Returns what a message should call the setting: its flag, its key, or plain words."""
        found = self._holders(setting, value)
        if len(found) != 1:
            return setting.words
        return found[0].path if found[0].place else found[0].path.rpartition(" ")[2]

    def usual(self, setting: Setting) -> str | None:
        """Returns the setting's usual flag as this program spells it, or None if it has none."""
        names = [setting.flag] if self.values is None else self.values
        return next((name for name in names if _last_name(name) == setting.flag), None)

    def with_keys(self, name: str, defaults: Mapping[str, object]) -> Flags:
        """Returns a copy that knows which keys the JSON object in the flag `name` may have.

        `defaults` has the value of each key that the object leaves out.
        """
        values = dict(self.values or {})
        values[name] = values.get(name) or "{}"
        if values[name][:1] == "{":
            values.update({f"{name} {key}": value for key, value in defaults.items()})
        return self._replace(values=values)

    def advise(self, *changes: Change) -> str:
        """Returns how to make the changes: `pass --flag=value` or `set key to value in file`.

        If it is unclear which flag or key holds a setting, the advice is in plain words.
        """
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
                document = documents.setdefault(name, _json_object((self.values or {})[name]))
                document[key] = new
                words[name] = f"--{name} {quote(json.dumps(document))}"
            else:
                words[name] = flag(name, new)
        steps = [f"set {listing(keys)} in {place}" for place, keys in edits.items()]
        if words:
            steps.append(f"pass {' '.join(words.values())}")
        return ", and ".join(steps)

    def _holders(self, setting: Setting, value: object) -> list[Key]:
        """Returns the flags or keys that may hold the setting. A flag is a Key with no place."""
        if self.values is None:
            return [Key(setting.flag, value, "")] if setting.flag else []

        def holds(key: Key) -> bool:
            last = _last_name(key.path)
            return _is_same_value(key.value, value) and (
                last == setting.flag or last not in self.taken
            )

        def is_named_like_it(key: Key) -> bool:
            last = _last_name(key.path)
            return last == setting.flag or re.search(setting.hint, last.lower()) is not None

        flags = list(filter(holds, (Key(*item, "") for item in self._settings().items())))
        found = list(filter(is_named_like_it, flags))
        if not found:
            # A number in a file may be equal by chance, so its key's name must fit too. A path's
            # key may have any name.
            keys = list(filter(holds, self.read_keys()))
            paths = keys if isinstance(value, str) else []
            found = list(filter(is_named_like_it, keys)) or flags or paths
        return self._most_likely(found, setting)

    def _most_likely(self, found: list[Key], setting: Setting) -> list[Key]:
        """Narrows the keys to those of this mode, else of no mode, then to the usual name."""
        preferences: list[Callable[[Key], object]] = [
            lambda key: self.mode in _modes_in(key.path),
            lambda key: self.mode and not _modes_in(key.path),
            lambda key: _last_name(key.path) == setting.flag,
        ]
        for is_preferred in preferences:
            found = list(filter(is_preferred, found)) or found
        return found

    def _settings(self) -> dict[str, Any]:
        """Returns the flags' values, and those of the keys in JSON flags as "flag key"."""
        flags = self.values or {}
        keys = {
            f"{n} {key}": v for n, held in flags.items() for key, v in _json_object(held).items()
        }
        return {**flags, **keys}


def _in_words(change: Change, guesses: Sequence[Key]) -> str:
    """Describes a change in plain words, with the flags or keys that are probably meant."""
    wish = f"{change.setting.words} to {quote(str(change.new))}"
    if not 0 < len(guesses) <= _MOST_GUESSES:
        return wish
    places: dict[str, list[str]] = {}
    for key in guesses:
        places.setdefault(key.place, []).append(key.path if key.place else f"--{key.path}")
    where = []
    for place, names in places.items():
        either = " or ".join(names)
        where.append(f"{either} in {place}" if place else either)
    return f"{wish} (probably {', or '.join(where)})"


def _modes_in(name: str) -> list[str]:
    """Returns the modes that a setting's name mentions, in snake case or camel case."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    return [
        mode
        for mode, mode_words in _MODE_WORDS.items()
        if mode_words.intersection(map(str.lower, words))
    ]


def _last_name(name: str) -> str:
    """Returns the last part of a key's path, with dashes as underscores."""
    return re.split("[ .]", name)[-1].replace("-", "_")


def _json_object(value: object) -> dict[str, object]:
    """Returns the JSON object that a flag's value holds, or an empty one."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else {}
    except ValueError:
        return {}


def _is_same_value(held: object, value: object) -> bool:
    """Returns whether two values are the same path, or else read the same as text."""
    if isinstance(value, str) and value and isinstance(held, (str, os.PathLike)) and held:
        return os.path.abspath(held) == os.path.abspath(value)
    return str(held) == str(value)
