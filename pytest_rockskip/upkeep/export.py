"""What a platform skips, in the forms that other runners take."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property

from pytest_rockskip.messages import counted, shortened
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.index import RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import Pattern, split_node_id
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.collected import OPERATORS, WORD, Term, tests_by_term

# pytest recurses once for each operator of a `-k`, and overflows near a thousand; parentheses reset that.
_TERMS_IN_A_ROW = 100


class Export:
    """Each format is a method that returns its lines. None of them prints xfail or flaky tests."""

    def __init__(self, rules: Sequence[Rule], platform: Platform, collected: Sequence[str] | None) -> None:
        self.warnings: list[tuple[str, Sequence[str]]] = []  # Each with its details.
        self._rules = [rule for rule in rules if rule.applies_on(platform)]
        self._index = RuleIndex(self._rules)
        self._exempt = RuleIndex(rule for rule in self._rules if rule.action == "run")
        self._platform, self._collected = platform, collected

    def ids(self) -> list[str]:
        if self._collected is not None:
            files = {split_node_id(node_id)[0] for node_id in self._collected}
            present = {match.pattern for match in self._index.pointing_into(files)}
            absent = [str(one) for one in self._patterns("skip") if not one.names and one not in present]
            if absent:
                self._warn("these are skipped whole and were not collected; see --format=files:", absent)
            return self._skipped
        spelled = {pattern: _as_node_id(pattern) for pattern in self._patterns("skip")}
        return self._without_exemptions(spelled)

    def files(self) -> list[str]:
        whole = [pattern for pattern in self._patterns("skip") if not pattern.names]
        if self._collected is None:
            return self._without_exemptions({pattern: _as_node_id(pattern) for pattern in whole})
        files = dict.fromkeys(split_node_id(node_id)[0] for node_id in self._collected)
        running = {split_node_id(node_id)[0] for node_id in set(self._collected) - set(self._skipped)}
        listed = [file for file in files if file not in running and self._skips_whole(file)]
        # A file that was skipped while collecting has no ids.
        present = {match.pattern for match in self._index.pointing_into(files)}
        absent = {one: _as_node_id(one) for one in whole if one not in present and "*" not in one.text}
        return listed + self._without_exemptions(absent)

    def k(self) -> list[str]:
        skipping, exempting = (
            list(dict.fromkeys(map(_keywords_of, self._patterns(action)))) for action in ("skip", "run")
        )
        if not skipping:
            return [""]
        self._warn_of_excess(skipping, exempting)
        expression = _joined("and", [f"not {_term(words)}" for words in skipping])
        return [
            f"({expression}) or {_joined('or', list(map(_term, exempting)))}" if exempting else expression
        ]

    def json(self) -> list[str]:
        document: dict[str, object] = {"version": 1, "platform": str(self._platform)}
        for action in ("skip", "run"):
            document[action] = [
                {
                    "tests": list(map(str, rule.patterns)),
                    "reason": rule.reason,
                    "issue": rule.issue,
                    "file": rule.file,
                    "line": rule.line,
                }
                for rule in self._rules
                if rule.action == action
            ]
        if self._collected is not None:
            document["ids"] = self._skipped
        return [json.dumps(document, indent=2)]

    @cached_property
    def _skipped(self) -> list[str]:
        return [node_id for node_id in self._collected or () if self._action_for(node_id) == "skip"]

    def _warn(self, message: str, details: Sequence[str]) -> None:
        self.warnings.append((message, details))

    def _action_for(self, node_id: str) -> str | None:
        rule = winning_rule(match.rule for match in self._index.matches(node_id))
        return rule.action if rule else None

    def _skips_whole(self, file: str) -> bool:
        return any(match.rule.action == "skip" for match in self._index.whole_file_matches(file))

    def _patterns(self, action: str) -> list[Pattern]:
        return [pattern for rule in self._rules if rule.action == action for pattern in rule.patterns]

    def _without_exemptions(self, spelled: dict[Pattern, str | None]) -> list[str]:
        """The ids that stand for skipped tests alone. The other patterns are named in a warning."""
        listed, unlisted = [], []
        for pattern, node_id in spelled.items():
            if node_id is None or self._may_hold_an_exempt_test(node_id):
                unlisted.append(str(pattern))
            elif self._action_for(node_id) != "run":
                listed.append(node_id)
        if unlisted:
            count = counted(len(unlisted), "pattern")
            self._warn(f"left out {count} whose tests only --collected=FILE can tell:", shortened(unlisted))
        return list(dict.fromkeys(listed))

    def _may_hold_an_exempt_test(self, node_id: str) -> bool:
        """Whether a `run` rule may point into this folder, file, class or parametrized test."""
        path, names = split_node_id(node_id)
        if path.endswith("/"):
            return bool(self._patterns("run"))
        nearby = (*self._exempt.pointing_into([path]), *self._exempt.without_path())
        if not names or not names[-1].startswith("test"):
            return bool(nearby)
        return "[" not in names[-1] and any("[" in match.pattern.text for match in nearby)

    def _warn_of_excess(self, skipping: list[Term], exempting: list[Term]) -> None:
        if self._collected is None:
            self._warn(
                "-k matches any part of a name, in any case, so it may hide more than the table does; "
                "--collected=FILE tells which tests",
                (),
            )
            return
        tests = tests_by_term(self._collected, [*skipping, *exempting])
        hidden, spared = ({test for words in side for test in tests[words]} for side in (skipping, exempting))
        hidden -= spared
        if extra := sorted(hidden - set(self._skipped)):
            self._warn(
                f"-k would hide {counted(len(extra), 'test')} more than the table does:", shortened(extra)
            )
        if missed := sorted(set(self._skipped) - hidden):
            self._warn(
                f"-k would run {counted(len(missed), 'test')} that the table skips:", shortened(missed)
            )


def _as_node_id(pattern: Pattern) -> str | None:
    """The pattern as an id or path that pytest takes, if it is one."""
    path = pattern.path
    if path is None or "*" in pattern.text or not path.components or (path.is_folder and pattern.names):
        return None
    return "::".join(["/".join(path.components) + "/" * path.is_folder, *pattern.names])


def _keywords_of(pattern: Pattern) -> Term:
    """The runs of the pattern that `-k` can spell. Every file's name has a dot."""
    parts = (*(pattern.path.components if pattern.path else ()), *pattern.names)
    words = (word for part in parts for word in WORD.findall(part))
    return tuple(dict.fromkeys(word for word in words if word not in OPERATORS)) or (".",)


def _term(words: Term) -> str:
    return words[0] if len(words) == 1 else f"({' and '.join(words)})"


def _joined(operator: str, terms: list[str]) -> str:
    while len(terms) > _TERMS_IN_A_ROW:
        rows = (terms[start : start + _TERMS_IN_A_ROW] for start in range(0, len(terms), _TERMS_IN_A_ROW))
        terms = [f"({f' {operator} '.join(row)})" for row in rows]
    return f" {operator} ".join(terms)
