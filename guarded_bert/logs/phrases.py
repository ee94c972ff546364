"""Finding phrases in a log of any size, in one pass and in bounded memory."""

from __future__ import annotations

import codecs
import dataclasses
import re
from typing import BinaryIO, Dict, Iterable, Iterator, Mapping, NamedTuple, Pattern

from ..storage.text_files import encoding_of

_CHUNK = 1 << 20
_LONGEST_MATCH = 8 << 10
_MOST_VARIANTS = 512
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")


class Phrase(NamedTuple):
    anchor: str  # A word in every match. Looking for it first is what makes a large log quick.
    pattern: Pattern[str]


def phrase(anchor: str, pattern: str) -> Phrase:
    """A space in the pattern stands for any white space or none, as pasted logs lose theirs."""
    return Phrase(anchor, re.compile(pattern.replace(" ", r"\s{0,80}")))


@dataclasses.dataclass
class Hits:
    """How often a phrase occurs, and the distinct values of its named groups, in order."""

    count: int = 0
    variants: list[dict[str, str]] = dataclasses.field(default_factory=list)


Found = Dict[str, Hits]


def text_chunks(stream: BinaryIO) -> Iterator[str]:
    """Decodes a log, which PowerShell saves as UTF-16."""
    decoder = None
    for block in iter(lambda: stream.read(_CHUNK), b""):
        decoder = decoder or codecs.getincrementaldecoder(encoding_of(block))("replace")
        yield decoder.decode(block)


def find_phrases(chunks: Iterable[str], phrases: Mapping[str, Phrase]) -> Found:
    found: Found = {}
    seen: set[object] = set()
    resume = dict.fromkeys(phrases, 0)  # Where each phrase's last match ended, in `text`.
    for text, settled in _windows(chunks):
        for name, (anchor, pattern) in phrases.items():
            start, resume[name] = resume[name], 0
            for match in pattern.finditer(text, start) if anchor in text else ():
                if match.start() >= settled:
                    break
                resume[name] = max(match.end() - settled, 0)
                hits = found.setdefault(name, Hits())
                hits.count += 1
                if len(hits.variants) < _MOST_VARIANTS and (name, match.groups()) not in seen:
                    seen.add((name, match.groups()))
                    hits.variants.append({k: v for k, v in match.groupdict().items() if v})
    return found


def _windows(chunks: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Text, and how much of it is settled. The rest comes again at the start of the next."""
    text = ""
    for chunk in chunks:
        text += chunk
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        if len(text) > 2 * _LONGEST_MATCH:
            yield text, len(text) - _LONGEST_MATCH
            text = text[-_LONGEST_MATCH:]
    yield text, len(text)
