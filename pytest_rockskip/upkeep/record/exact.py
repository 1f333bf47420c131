"""Patterns for single tests, and the other tests that such a pattern cannot help covering.

A `*` in a parametrization's id is a wildcard, and a test outside a class shares its pattern with the
methods of that name in its file.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Container, Iterable

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.pattern import Pattern, parse_pattern, split_node_id
from pytest_rockskip.skips.rule import Rule


class ExactPatterns:
    """`patterns` lacks the tests that no pattern can name."""

    def __init__(self, tests: Iterable[str], unpinned_paths: Container[str] = ()) -> None:
        self.unpinned_paths = unpinned_paths
        parsed: dict[str, Pattern] = {}
        for test in tests:
            path = split_node_id(test)[0]
            # Without the slash, the pattern would also cover a file of that name in any subfolder.
            with contextlib.suppress(RockskipError):
                if path.strip("./"):
                    parsed[test] = parse_pattern(test if path in unpinned_paths else f"/{test}")
        self._tests = {pattern.text: test for test, pattern in parsed.items()}
        self._index = RuleIndex([Rule(patterns=tuple(parsed.values()), reason="", file="", line=0)])
        self.patterns = {
            test: pattern.text
            for test, pattern in parsed.items()
            if any(match.pattern is pattern for match in self._index.matches(test))
            and not any("\ud800" <= character <= "\udfff" for character in test)
        }

    def bystanders(self, known: Iterable[str]) -> dict[str, list[str]]:
        """For each test whose pattern covers others of the known tests, those."""
        found = defaultdict(list)
        for other in known:
            for match in self._index.matches(other):
                if (test := self._tests[match.pattern.text]) != other:
                    found[test].append(other)
        return dict(found)
