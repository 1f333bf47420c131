"""What pytest's `-k` matches: any part of a folder's, file's, class's or test's name, in any case."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

# All that `-k` can spell.
WORD = re.compile(r"[\w:+.\[\]\\/-]+")
OPERATORS = ("and", "or", "not")

_USUAL_START = "test_"
# Only this much of a name's tail is indexed, so that a name full of `test_` costs no more than others.
_INDEXED_LENGTH = 120


def has_keyword(node_id: str, word: str) -> bool:
    return word.lower() in _names(node_id)


def _names(node_id: str) -> str:
    """One name a line, as no word reaches from one name into the next."""
    path, _, names = node_id.lower().partition("::")
    outside, bracket, parameters = names.partition("[")
    return path.replace("/", "\n") + "\n" + outside.replace("::", "\n") + bracket + parameters


class KeywordIndex:
    """Finds tests by keyword. A word that holds `test_`, as most do, takes one binary search."""

    def __init__(self, node_ids: Sequence[str]) -> None:
        self._node_ids = node_ids
        self._tests_by_name: dict[str, list[int]] = {}
        for position, node_id in enumerate(node_ids):
            for name in _names(node_id).split("\n"):
                self._tests_by_name.setdefault(name, []).append(position)

    def having(self, words: Sequence[str]) -> list[str]:
        """The tests that have all the words, in their order."""
        lowered = [word.lower() for word in words]
        indexed = [word for word in lowered if _USUAL_START in word]
        choices = [set(self._names_with(word)) for word in indexed or [max(lowered, key=len)]]
        rarest = min(choices, key=lambda names: sum(len(self._tests_by_name[name]) for name in names))
        positions = sorted({position for name in rarest for position in self._tests_by_name[name]})
        candidates = (self._node_ids[position] for position in positions)
        return [test for test in candidates if all(has_keyword(test, word) for word in lowered)]

    def _names_with(self, word: str) -> Iterator[str]:
        if _USUAL_START in word:
            start = word[word.index(_USUAL_START) :][:_INDEXED_LENGTH]
            position = bisect_left(self._tails, (start, ""))
            while position < len(self._tails) and self._tails[position][0].startswith(start):
                yield self._tails[position][1]
                position += 1
            return
        names, text, ends = self._all_names
        found = text.find(word)
        while found >= 0:
            position = bisect_right(ends, found)
            yield names[position]
            found = text.find(word, ends[position])

    @cached_property
    def _tails(self) -> list[tuple[str, str]]:
        return sorted(
            (name[found.start() : found.start() + _INDEXED_LENGTH], name)
            for name in self._tests_by_name
            for found in re.finditer(_USUAL_START, name)
        )

    @cached_property
    def _all_names(self) -> tuple[list[str], str, list[int]]:
        names = list(self._tests_by_name)
        return names, "\n".join(names), list(accumulate(len(name) + 1 for name in names))
