"""Help in a program's own words: which of its flags holds a value, and how to change that."""

from __future__ import annotations

import json
import os
from typing import Any, Collection, Mapping, NamedTuple

from .text import flag, listing, quote


class Setting(NamedTuple):
    """Something that a user chooses, such as a length or a folder."""

    flag: str  # Its usual flag, which is also ours. Empty if it has none.
    words: str  # What to call it where no flag holds it.


class Change(NamedTuple):
    setting: Setting
    old: object
    new: object


class Flags(NamedTuple):
    """A program's flags. `Flags()` stands for a program that has every setting's usual flag."""

    values: Mapping[str, Any] | None = None  # By name, as it is typed.
    taken: Collection[str] = ()  # Flags that are known to hold one thing and no other.

    def holding(self, setting: Setting, value: object) -> str | None:
        """The flag that holds this value: the usual one if it does, or else the only one."""
        if self.values is None:
            return setting.flag or None
        names = [name for name, held in self._settings().items() if _same(held, value)]
        usual = [name for name in names if _plain(name) == setting.flag]
        names = usual or names
        if len(names) != 1 or (not usual and _plain(names[0]) in self.taken):
            return None
        return names[0]

    def name(self, setting: Setting, value: object) -> str:
        """What a message calls the setting."""
        found = self.holding(setting, value)
        if found:
            return found.rpartition(" ")[2]
        return setting.words if self.values else setting.flag or setting.words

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
        """`pass --flag=value`, or the same in words unless each setting has its flag."""
        words: dict[str, str] = {}
        documents: dict[str, dict[str, object]] = {}
        for setting, old, new in changes:
            name, _, key = (self.holding(setting, old) or "").partition(" ")
            if not name:
                wishes = (f"{c.setting.words} to {quote(str(c.new))}" for c in changes)
                return f"set {listing(wishes)}"
            if key:
                document = documents.setdefault(name, _document((self.values or {})[name]))
                document[key] = new
            words[name] = f"--{name} {quote(json.dumps(document))}" if key else flag(name, new)
        return f"pass {' '.join(words.values())}"

    def _settings(self) -> dict[str, Any]:
        """The flags, and as "flag key" the keys of those that hold a JSON object."""
        flags = self.values or {}
        keys = {f"{n} {key}": v for n, held in flags.items() for key, v in _document(held).items()}
        return {**flags, **keys}


def _plain(name: str) -> str:
    return name.rpartition(" ")[2].replace("-", "_")


def _document(value: object) -> dict[str, object]:
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else {}
    except ValueError:
        return {}


def _same(held: object, value: object) -> bool:
    if isinstance(value, str) and value and isinstance(held, (str, os.PathLike)) and held:
        return os.path.abspath(held) == os.path.abspath(value)
    return str(held) == str(value)
