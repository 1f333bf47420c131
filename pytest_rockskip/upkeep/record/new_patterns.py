"""The patterns of new rules: one for each test, or with `--compact` a `*` for many that failed alike.

Even a single test's pattern may cover others: a `*` in a parametrization's id is a wildcard, and a name
without brackets covers all its parametrizations.
"""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.index import index_of
from pytest_rockskip.skips.pattern import Pattern, parse_pattern, split_node_id, with_masks

# A `*` stands for whole words of a name, or whole parameters, and never for a part of one.
_SEPARATOR = re.compile(r"[-_\[\]]")
# Keeps the work for a test constant, however long its name is.
_CUTS_AT_EACH_END = 6


class ExactPatterns:
    """`patterns` lacks the tests that no pattern can name.

    A pattern is anchored to its file only where one of the `known` tests is a namesake in a further class.
    """

    def __init__(
        self, tests: Iterable[str], unpinned_paths: Container[str] = (), known: Iterable[str] = ()
    ) -> None:
        self.unpinned_paths = unpinned_paths
        tests = list(tests)
        self._spell(tests, anchored=())
        functions = {_function_of(test) for test in tests}
        namesakes = self.bystanders(test for test in known if _function_of(test) in functions)
        anchored = {
            test
            for test, others in namesakes.items()
            if any(len(split_node_id(other)[1]) > len(split_node_id(test)[1]) > 0 for other in others)
        }
        if anchored:
            self._spell(tests, anchored)

    def bystanders(self, known: Iterable[str]) -> dict[str, list[str]]:
        """For each test whose pattern covers others of the known tests, those."""
        found = defaultdict(list)
        for other in known:
            for match in self._index.matches(other):
                if (test := self._tests[match.pattern.text]) != other:
                    found[test].append(other)
        return dict(found)

    def _spell(self, tests: Iterable[str], anchored: Container[str]) -> None:
        parsed: dict[str, Pattern] = {}
        for test in tests:
            path = split_node_id(test)[0]
            # Without the slash, the pattern would also cover a file of that name in any subfolder.
            text = ("" if path in self.unpinned_paths else "/") + with_masks(test)
            pattern = _parsed_or_none(text.replace("::", "::/", 1) if test in anchored else text)
            if pattern and path.strip("./"):
                parsed[test] = pattern
        self._tests = {pattern.text: test for test, pattern in parsed.items()}
        self._index = index_of(parsed.values())
        self.patterns = {
            test: pattern.text
            for test, pattern in parsed.items()
            if any(match.pattern is pattern for match in self._index.matches(test))
            and not any("\ud800" <= character <= "\udfff" for character in test)
        }


def _parsed_or_none(text: str) -> Pattern | None:
    try:
        return parse_pattern(text)
    except RockskipError:
        return None


def _function_of(test: str) -> str:
    return "".join(split_node_id(test)[1][-1:]).partition("[")[0]


def compacted(groups: Sequence[Mapping[str, str]], known: Iterable[str]) -> list[list[str]]:
    """Each group maps its tests to their exact patterns. No pattern comes to match another known test."""
    proposals = [Counter(wide for test in group for wide in _wider(test, group[test])) for group in groups]
    shared = [[wide for wide, count in counts.items() if count > 1] for counts in proposals]
    reach = _reach({wide for some in shared for wide in some}, set().union(*groups), known)
    return [
        _fewest(group, {wide: reach[wide] for wide in some if wide in reach and reach[wide] <= group.keys()})
        for group, some in zip(groups, shared, strict=True)
    ]


def _wider(test: str, exact: str) -> set[str]:
    """The patterns for this test that have a `*` in its name, or at the end of its class's."""
    path, names = exact.partition("::")[0], split_node_id(test)[1]
    if not names or "*" in exact:
        return set()
    *classes, name = names
    wider = {"::".join([path, *classes, wide]) for wide in _wider_names(name)}
    for start in _cuts(classes[-1]) if classes else ():
        wide_class = "::".join([path, *classes[:-1], f"{classes[-1][: start + 1]}*"])
        wider |= {f"{wide_class}::{name}", f"{wide_class}::{name.partition('[')[0]}"}
    return wider


def _wider_names(name: str) -> Iterator[str]:
    cuts = _cuts(name)
    for index, start in enumerate(cuts):
        head = name[: start + 1]
        yield f"{head}*"
        later = [cut for cut in cuts[index + 1 :] if cut > start + 1]
        yield from (f"{head}*{name[cut:]}" for cut in later)
        # One word in the middle, such as the dtype between an op and a layout.
        end = "]" * name.endswith("]")
        for left, right in pairwise(later):
            if right + 1 < len(name):
                yield f"{head}*{name[left : right + 1]}*{end}"


def _cuts(name: str) -> list[int]:
    cuts = [found.start() for found in _SEPARATOR.finditer(name)]
    return sorted({*cuts[:_CUTS_AT_EACH_END], *cuts[-_CUTS_AT_EACH_END:]})


def _reach(patterns: Collection[str], failing: Collection[str], known: Iterable[str]) -> dict[str, set[str]]:
    """The tests that each pattern matches, for the patterns that match failing ones alone."""
    index = index_of(filter(None, map(_parsed_or_none, sorted(patterns))))
    reach, too_wide = defaultdict(set), set()
    for test in known:
        matching = [match.pattern.text for match in index.matches(test)]
        if test not in failing:
            too_wide.update(matching)
            continue
        for pattern in matching:
            reach[pattern].add(test)
    return {pattern: tests for pattern, tests in reach.items() if pattern not in too_wide}


def _fewest(exact: Mapping[str, str], reach: Mapping[str, set[str]]) -> list[str]:
    """Greedily the pattern that covers most of what is left, and of those the one that spells out most."""
    left, chosen = set(exact), []
    queue = [(-len(tests), wide.count("*"), -len(wide), wide) for wide, tests in reach.items()]
    heapq.heapify(queue)
    while queue:
        promised, stars, length, wide = heapq.heappop(queue)
        gain = len(reach[wide] & left)
        if gain == -promised > 1:
            chosen.append(wide)
            left -= reach[wide]
        elif gain > 1:
            heapq.heappush(queue, (-gain, stars, length, wide))
    return sorted([*chosen, *(exact[test] for test in left)])
