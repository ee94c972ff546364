"""Words on a command line that the program would ignore."""

from __future__ import annotations

from typing import Collection, Iterator, Sequence

from ..findings import Finding
from ..findings.text import clip, nearest, quote

_MOST_FINDINGS = 5


def check_leftovers(
    words: Sequence[str], known: Collection[str], *, only_typos: bool = False
) -> Iterator[Finding]:
    """`words` are what a flag parser left over. With `only_typos`, another parser may want them."""
    strangers, findings = [], []
    takes_value = False
    for word in words:
        is_value, takes_value = takes_value, word.startswith("-") and "=" not in word
        name, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and name and not name[0].isdigit():
            guess = nearest(name.replace("-", "_"), known, 0.8)
            if guess:
                help = f"you probably meant --{guess}{equals}{quote(value) if equals else ''}"
                message = f"--{clip(name)} is not a flag, and is ignored"
                findings.append(
                    Finding("unknown-flag", message, name=name, expected=guess, help=help)
                )
            else:
                strangers.append(f"--{name}")
        elif not is_value and not only_typos:
            strangers.append(word)
    yield from findings[:_MOST_FINDINGS]
    if strangers and not only_typos:
        help = "remove what is not needed"
        if any(word.lower() in ("true", "false") for word in strangers):
            help = "write a switch with an equals sign, as in --do_train=false"
        elif any(not word.startswith("-") for word in strangers):
            help = "give each flag one value: join paths with commas, and quote a pattern"
        yield Finding(
            "unknown-flag",
            f"not known, and ignored: {clip(' '.join(map(quote, strangers)), 200)}",
            name=strangers[0].lstrip("-"),
            count=len(strangers),
            help=help,
        )
