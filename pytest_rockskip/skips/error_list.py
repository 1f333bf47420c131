"""Whether the text of an `error` occurs in a failure's message: as a string anywhere, in a list by words."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import chain

from pytest_rockskip.skips.wildcard import wildcard_matches

# JUnit files spell a control character as `#x1B`.
_COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;?]*[A-Za-z]")
_WORD = re.compile(r"\w+")
_BESIDE_A_STAR = re.compile(r"(?<!\w)\w*\*[\w*]*")
# Both edges lie within one word. `aten::add.out` and `1.5` are single words.
_INSIDE_AT_START = re.compile(r"(?<=\w)\w")
_INSIDE_AT_END = re.compile(r"(?<=\w)(?:\.|::)?\w")


def error_matches(error: str, text: str) -> bool:
    """Whether an `error` that is a string occurs anywhere in the text."""
    return wildcard_matches(f"*{error}*", text)


def matching_entries(entries: tuple[str, ...], text: str) -> list[str]:
    """The entries of an `error` list that occur in the text. The cost does not grow with the list."""
    text, index = plain(text), _index_of(entries)
    words = ["", *dict.fromkeys(_WORD.findall(text))]
    return [entry for word in words for entry in index.get(word, ()) if _occurs(plain(entry), text)]


def plain(text: str) -> str:
    """On one line, with single spaces and no colours, which depend on where a message was printed."""
    return " ".join(without_colours(text).split())


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text) if "[" in text else text


@lru_cache(maxsize=4096)
def _index_of(entries: tuple[str, ...]) -> dict[str, list[str]]:
    """Each entry under its rarest whole word, which any text that it matches must have."""
    words = {entry: _WORD.findall(_without_stars(entry)) for entry in entries}
    counts = Counter(chain.from_iterable(words.values()))
    index = defaultdict(list)
    for entry, some in words.items():
        index[min(some, key=counts.__getitem__, default="")].append(entry)
    return index


def _without_stars(entry: str) -> str:
    entry = without_colours(entry)
    return _BESIDE_A_STAR.sub(" ", entry) if "*" in entry else entry


def _occurs(entry: str, text: str) -> bool:
    parts, position = entry.split("*"), 0
    for number, part in enumerate(parts, 1):
        # The leftmost place that fits leaves the most room for the other parts.
        start = text.find(part, position)
        while (
            part
            and start >= 0
            and (
                (number == 1 and _INSIDE_AT_START.match(text, start))
                or (number == len(parts) and _INSIDE_AT_END.match(text, start + len(part)))
            )
        ):
            start = text.find(part, start + 1)
        if start < 0:
            return False
        position = start + len(part)
    return True
