"""Patterns for single tests, and the other tests that such a pattern cannot help covering.

A `*` in a parametrization's id is a wildcard, and a name without brackets covers all its parametrizations.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.pattern import Pattern, parse_pattern, split_node_id
from pytest_rockskip.skips.rule import Rule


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
            text = test if path in self.unpinned_paths else f"/{test}"
            pattern = parsed_or_none(text.replace("::", "::/", 1) if test in anchored else text)
            if pattern and path.strip("./"):
                parsed[test] = pattern
        self._tests = {pattern.text: test for test, pattern in parsed.items()}
        self._index = RuleIndex([rule_of(parsed.values())])
        self.patterns = {
            test: pattern.text
            for test, pattern in parsed.items()
            if any(match.pattern is pattern for match in self._index.matches(test))
            and not any("\ud800" <= character <= "\udfff" for character in test)
        }


def parsed_or_none(text: str) -> Pattern | None:
    try:
        return parse_pattern(text)
    except RockskipError:
        return None


def rule_of(patterns: Iterable[Pattern]) -> Rule:
    """A rule that only serves to put patterns into an index."""
    return Rule(patterns=tuple(patterns), reason="", file="", line=0)


def _function_of(test: str) -> str:
    return "".join(split_node_id(test)[1][-1:]).partition("[")[0]
