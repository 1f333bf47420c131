"""Text in which `*` is the only wildcard: matching one pattern, and looking a text up among very many.

Nothing here backtracks, so no pattern can be slow, and a look-up's cost does not grow with their number.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")

# Up to this many patterns may share a start or an end before something rarer has to tell them apart.
_CROWD = 4
_FRAGMENT_LENGTH = 6


def wildcard_matches(pattern: str, text: str) -> bool:
    """Whether the pattern matches the whole text."""
    if "*" not in pattern:
        return pattern == text
    first, middle, last = _split(pattern)
    start, end = len(first), len(text) - len(last)
    if start > end or not text.startswith(first) or not text.endswith(last):
        return False
    for part in middle:
        # The leftmost place leaves the most room for the other parts.
        start = text.find(part, start, end)
        if start < 0:
            return False
        start += len(part)
    return True


@lru_cache(maxsize=16384)
def _split(pattern: str) -> tuple[str, tuple[str, ...], str]:
    first, *middle, last = pattern.split("*")
    return first, tuple(filter(None, middle)), last


class WildcardTrie(Generic[T]):
    """Values filed under sequences of patterns. Add everything before the first `step`."""

    __slots__ = ("_index", "_literal", "_wild", "values")

    def __init__(self) -> None:
        self.values: list[T] = []
        self._literal: dict[str, WildcardTrie[T]] = {}
        self._wild: dict[str, WildcardTrie[T]] = {}
        self._index: _WildcardIndex | None = None

    @property
    def has_children(self) -> bool:
        return bool(self._literal or self._wild)

    def add(self, patterns: Iterable[str], value: T) -> None:
        node = self
        for pattern in patterns:
            children = node._wild if "*" in pattern else node._literal
            if pattern not in children:
                children[pattern] = WildcardTrie()
            node = children[pattern]
        node.values.append(value)

    def step(self, text: str) -> list[WildcardTrie[T]]:
        """The children whose pattern matches the text."""
        child = self._literal.get(text)
        found = [] if child is None else [child]
        if self._wild:
            if self._index is None:
                self._index = _WildcardIndex(self._wild)
            for pattern in self._index.candidates(text):
                if wildcard_matches(pattern, text):
                    found.append(self._wild[pattern])
        return found


def walk(
    roots: list[WildcardTrie[T]], texts: Iterable[str], anchored: Iterable[WildcardTrie[T]] = ()
) -> tuple[list[T], list[WildcardTrie[T]]]:
    """The values filed under any unbroken run of the texts, and the nodes that a further text steps from.

    In the `anchored` tries, a run has to start at the first text.
    """
    values = [value for root in roots for value in root.values]
    nodes = [*roots, *anchored]
    for text in texts:
        reached = [child for node in nodes for child in node.step(text)]
        values.extend(value for node in reached for value in node.values)
        nodes = roots + reached
    return values, [node for node in nodes if node.has_children]


class _WildcardIndex:
    """Files each pattern under its start, its end or its rarest fragment, which any match must contain."""

    def __init__(self, patterns: Collection[str]) -> None:
        parts = {pattern: pattern.split("*") for pattern in patterns}
        start_counts = Counter(split[0] for split in parts.values())
        end_counts = Counter(split[-1] for split in parts.values())
        starts, ends, fragments = defaultdict(list), defaultdict(list), {}
        for pattern, split in parts.items():
            if start_counts[split[0]] <= _CROWD or not any(split):
                starts[split[0]].append(pattern)
            elif end_counts[split[-1]] <= _CROWD:
                ends[split[-1][::-1]].append(pattern)
            else:
                fragments[pattern] = sorted({piece for part in split for piece in _fragments(part)})
        self._starts = Prefixes(starts)
        self._ends = Prefixes(ends) if ends else None
        counts = Counter(piece for pieces in fragments.values() for piece in pieces)
        self._by_fragment: dict[str, list[str]] = {}
        for pattern, pieces in fragments.items():
            rarest = min(pieces, key=lambda piece: (counts[piece], -len(piece)))
            self._by_fragment.setdefault(rarest, []).append(pattern)
        self._lengths = {len(piece) for piece in self._by_fragment}

    def candidates(self, text: str) -> list[str]:
        found = self._starts.leading(text)
        if self._ends:
            found += self._ends.leading(text[::-1])
        for length in self._lengths:
            for piece in self._by_fragment.keys() & _fragments(text, length):
                found += self._by_fragment[piece]
        return found


def _fragments(text: str, length: int = _FRAGMENT_LENGTH) -> list[str]:
    """Every piece of that length, or the text itself if it is shorter."""
    if len(text) < length:
        return [text] if text else []
    return [text[start : start + length] for start in range(len(text) - length + 1)]


class Prefixes:
    """Finds the keys that a text starts with in one binary search."""

    def __init__(self, patterns: dict[str, list[str]]) -> None:
        self._keys = sorted(patterns)
        self._patterns = [patterns[key] for key in self._keys]
        # For each key, the longest other key that it starts with.
        self._parents: list[int] = []
        for position, key in enumerate(self._keys):
            parent = position - 1
            while parent >= 0 and not key.startswith(self._keys[parent]):
                parent = self._parents[parent]
            self._parents.append(parent)

    def leading(self, text: str) -> list[str]:
        found = []
        # Whatever sorts between a prefix and the text has that prefix too.
        position = bisect_right(self._keys, text) - 1
        while position >= 0:
            if text.startswith(self._keys[position]):
                found += self._patterns[position]
            position = self._parents[position]
        return found
