"""Which rules match a test, and which of them wins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pytest_rockskip.skips.pattern import PathPattern, Pattern, masks_fit, split_node_id
from pytest_rockskip.skips.rule import ACTIONS, Rule
from pytest_rockskip.skips.wildcard import WildcardTrie, walk


class Match(NamedTuple):
    rule: Rule
    pattern: Pattern


# A match, led by its position among all patterns so that results keep the tables' order.
_Numbered = tuple[int, Match]


@dataclass(frozen=True, slots=True)
class NameMatcher:
    """What is left to match once a test's file and classes are known."""

    _inherited: list[_Numbered]
    _nodes: list[WildcardTrie[_Numbered]]

    def matches(self, name: str) -> list[Match]:
        entries = self.entries(name)
        return _in_order(entries) if entries else []

    def entries(self, name: str) -> list[_Numbered]:
        reached = []
        for node in self._nodes:
            reached += node.step(name)
            if "[" in name:
                reached += node.step(name.partition("[")[0])
        if not reached:
            return self._inherited
        own = (entry for node in reached for entry in node.values if masks_fit(entry[1].pattern, name))
        return [*self._inherited, *own]


class RuleIndex:
    """Finds the patterns that match a test, whatever their rules' conditions, in the rules' order."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._paths: WildcardTrie[PathPattern] = WildcardTrie()
        self._entries: dict[PathPattern | None, list[_Numbered]] = {None: []}
        self._tries: dict[PathPattern | None, tuple[WildcardTrie[_Numbered], WildcardTrie[_Numbered]]] = {}
        self._scopes: dict[tuple[str, tuple[str, ...]], NameMatcher] = {}
        for entry in enumerate(Match(rule, pattern) for rule in rules for pattern in rule.patterns):
            self._entries.setdefault(entry[1].pattern.path, []).append(entry)
        for path in filter(None, self._entries):
            self._paths.add(path.components, path)
        self._alone = {
            path: [entry for entry in entries if not entry[1].pattern.names]
            for path, entries in self._entries.items()
        }

    def matches(self, node_id: str) -> list[Match]:
        path, names = split_node_id(node_id)
        return self.scope(path, names[:-1]).matches(names[-1]) if names else self.whole_file_matches(path)

    def matches_test(self, path: str, classes: tuple[str, ...], name: str) -> list[Match]:
        """Matches by these parts, and by the test's id, which splits otherwise if a name has `::` or `[`."""
        scopes = [(self.scope(path, classes), name)]
        if "::" in name or any("[" in one or "::" in one for one in classes):
            names = split_node_id("::".join((path, *classes, name)))[1]
            scopes.append((self.scope(path, names[:-1]), names[-1]))
        return _in_order(entry for scope, last in scopes for entry in scope.entries(last))

    def scope(self, path: str, classes: tuple[str, ...]) -> NameMatcher:
        """For the tests of one file and class. Paths are below the root directory, with forward slashes."""
        if (path, classes) not in self._scopes:
            free, anchored = zip(*map(self._tries_of, (None, *self._path_patterns(path))), strict=True)
            self._scopes[path, classes] = NameMatcher(*walk(list(free), classes, anchored))
        return self._scopes[path, classes]

    def whole_file_matches(self, path: str) -> list[Match]:
        """The patterns that are a path alone and cover this file."""
        return _in_order(entry for key in self._path_patterns(path) for entry in self._alone[key])

    def pointing_into(self, paths: Iterable[str]) -> list[Match]:
        """The patterns whose path matches one of these files, whatever names follow it."""
        keys = {key for path in paths for key in self._path_patterns(path)}
        return _in_order(entry for key in keys for entry in self._entries[key])

    def all(self) -> list[Match]:
        return _in_order(entry for entries in self._entries.values() for entry in entries)

    def without_path(self) -> list[Match]:
        """The patterns that may match in any file."""
        return _in_order(self._entries[None])

    def _tries_of(self, path: PathPattern | None) -> tuple[WildcardTrie[_Numbered], WildcardTrie[_Numbered]]:
        """The names that follow a path: the free ones, and the anchored. Many files are never asked about."""
        if path not in self._tries:
            free, anchored = self._tries[path] = WildcardTrie(), WildcardTrie()
            for entry in self._entries[path]:
                names = entry[1].pattern.names
                if entry[1].pattern.is_anchored:
                    anchored.add(names, entry)
                    names = (f"/{names[0]}", *names[1:])  # A plugin's test may have such a name.
                free.add(names, entry)
        return self._tries[path]

    def _path_patterns(self, path: str) -> set[PathPattern]:
        components = path.split("/")
        return {key for key in walk([self._paths], components)[0] if key.matches(components)}


def index_of(patterns: Iterable[Pattern]) -> RuleIndex:
    """An index of patterns that belong to no rule."""
    return RuleIndex([Rule(patterns=tuple(patterns), reason="", file="", line=0)])


def _in_order(entries: Iterable[_Numbered]) -> list[Match]:
    return [match for _, match in sorted(dict(entries).items())]


def winning_rule(rules: Iterable[Rule]) -> Rule | None:
    """Of rules that all cover a test, the first with the strongest action."""
    return min(rules, key=lambda rule: ACTIONS.index(rule.action), default=None)


def whole_file_skip(index: RuleIndex, path: str) -> Rule | None:
    """The rule that skips a file into which no `run` rule points, given an index of the rules that apply."""
    rule = winning_rule(match.rule for match in index.whole_file_matches(path))
    return rule if rule and rule.action == "skip" and not _any_run(index.pointing_into([path])) else None


def skipping_rule_for_file(index: RuleIndex, path: str) -> Rule | None:
    """The rule that keeps a file from being imported."""
    rule = whole_file_skip(index, path)
    # A `run` pattern without a path could mean a test in any file, and only importing it can tell.
    return rule if rule and not _any_run(index.without_path()) else None


def _any_run(matches: Iterable[Match]) -> bool:
    return any(match.rule.action == "run" for match in matches)
