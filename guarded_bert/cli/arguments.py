"""A command's flags and its help."""

from __future__ import annotations

from typing import Any, Sequence

from ..findings.text import nearest
from .flag_syntax import Flag, at_least, integer, one_of, parse_flags, truth
from .terminal import OK, UsageError, emit


class Arguments:
    """One command's flags. After `parse`, they are read as attributes."""

    def __init__(self, usage: str) -> None:
        self._usage = usage
        self._flags: dict[str, Flag] = {}
        self._given: dict[str, Any] = {}

    @property
    def names(self) -> list[str]:
        return list(self._flags)

    def text(self, name: str, help: str, default: str | None = None) -> None:
        self._flags[name] = Flag(str, default, help)

    def switch(self, name: str, help: str) -> None:
        self._flags[name] = Flag(truth, False, help)

    def count(self, name: str, default: int | None, help: str, least: int = 1) -> None:
        self._flags[name] = Flag(at_least(least, integer), default, help)

    def number(self, name: str, default: float, help: str) -> None:
        self._flags[name] = Flag(at_least(0, float), default, help)

    def choice(self, name: str, default: str | None, choices: Sequence[str], help: str) -> None:
        self._flags[name] = Flag(one_of(choices), default, f"{help} One of {', '.join(choices)}.")

    def output_format(self) -> None:
        self.choice("format", "text", ("text", "json"), "How to print the result.")

    def parse(self, words: Sequence[str]) -> list[str]:
        """Returns the words that are not known flags."""
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(words):
            emit(self._help())
            raise SystemExit(OK)
        self._given, rest = parse_flags(words, self._flags)
        return rest

    def parse_leading(self, words: Sequence[str]) -> list[str]:
        """Parses the flags that come before another program's command, and returns that command."""
        at = 0
        while at < len(words) and words[at].startswith("-") and words[at] != "-m":
            name = words[at].lstrip("-")
            at += 2 if name in self._flags and not self._flags[name].is_switch else 1
        self.parse_strictly(words[:at])
        return list(words[at:])

    def parse_strictly(self, words: Sequence[str], *positionals: str) -> list[str]:
        """Returns the positional arguments. A name in brackets is optional."""
        rest = self.parse(words)
        self.reject_flags(rest)
        least = sum(not name.startswith("[") for name in positionals)
        if len(rest) < least:
            raise UsageError(f"{positionals[len(rest)]} is missing")
        if len(rest) > len(positionals):
            raise UsageError(f"unexpected argument {rest[len(positionals)]!r}; quote any pattern")
        return rest

    def reject_flags(self, rest: Sequence[str]) -> None:
        for word in rest:
            if word.startswith("-") and word != "-":
                guess = nearest(word.lstrip("-").partition("=")[0], self.names)
                raise UsageError(
                    f"unknown flag {word}" + (f"; did you mean --{guess}?" if guess else "")
                )

    def require(self, *names: str) -> None:
        missing = [f"--{name}" for name in names if getattr(self, name) is None]
        if missing:
            raise UsageError(f"{' and '.join(missing)} must be given")

    def was_given(self, name: str) -> bool:
        return name in self._given

    def __getattr__(self, name: str) -> Any:
        if name not in self._flags:
            raise AttributeError(name)
        return self._given.get(name, self._flags[name].default)

    def _help(self) -> str:
        import textwrap

        lines = [textwrap.dedent(self._usage).strip(), *(["", "Flags:"] if self.names else [])]
        for name, flag in self._flags.items():
            default = "" if flag.default is None or flag.is_switch else f" Default: {flag.default}."
            lines += textwrap.wrap(
                flag.help + default,
                100,
                initial_indent=f"  --{name:26}",
                subsequent_indent=" " * 30,
            )
        return "\n".join(lines)
