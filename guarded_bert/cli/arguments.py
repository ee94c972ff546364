"""Flags as the original scripts parse them, with absl, but kept out of its global registry."""

from __future__ import annotations

import textwrap
from typing import Any, Sequence

from absl import flags

from ..findings.text import nearest
from .terminal import OK, UsageError, emit


class Arguments:
    """One command's flags. After `parse`, they are read as attributes."""

    def __init__(self, usage: str) -> None:
        self._usage, self._values = usage, flags.FlagValues()
        self.names: list[str] = []

    def text(self, name: str, help: str, default: str | None = None) -> None:
        self._define(flags.DEFINE_string, name, default, help)

    def switch(self, name: str, help: str) -> None:
        self._define(flags.DEFINE_boolean, name, False, help)

    def count(self, name: str, default: int | None, help: str, least: int = 1) -> None:
        self._define(flags.DEFINE_integer, name, default, help, lower_bound=least)

    def number(self, name: str, default: float, help: str) -> None:
        self._define(flags.DEFINE_float, name, default, help, lower_bound=0)

    def choice(self, name: str, default: str | None, choices: Sequence[str], help: str) -> None:
        parser = flags.EnumParser(list(choices), case_sensitive=False)
        flags.DEFINE(
            parser,
            name,
            default,
            f"{help} One of {', '.join(choices)}.",
            self._values,
            module_name=__name__,
        )
        self.names.append(name)

    def output_format(self) -> None:
        self.choice("format", "text", ("text", "json"), "How to print the result.")

    def parse(self, words: Sequence[str]) -> list[str]:
        """Returns the words that are not known flags."""
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(words):
            emit(self._help())
            raise SystemExit(OK)
        try:
            return self._values(["guarded-bert", *words], known_only=True)[1:]
        except flags.Error as error:
            raise UsageError(str(error)) from error

    def parse_leading(self, words: Sequence[str]) -> list[str]:
        """Parses the flags that come before another program's command, and returns that command."""
        at = 0
        while at < len(words) and words[at].startswith("-") and words[at] != "-m":
            name = words[at].lstrip("-")
            at += 2 if name in self.names and not self._values[name].boolean else 1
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
        return bool(self._values[name].present)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._values, name)

    def _define(self, define: Any, name: str, default: Any, help: str, **bounds: int) -> None:
        define(name, default, help, flag_values=self._values, module_name=__name__, **bounds)
        self.names.append(name)

    def _help(self) -> str:
        lines = [textwrap.dedent(self._usage).strip(), *(["", "Flags:"] if self.names else [])]
        for name in self.names:
            flag = self._values[name]
            default = "" if flag.default is None or flag.boolean else f" Default: {flag.default}."
            lines += textwrap.wrap(
                flag.help + default,
                100,
                initial_indent=f"  --{name:26}",
                subsequent_indent=" " * 30,
            )
        return "\n".join(lines)
