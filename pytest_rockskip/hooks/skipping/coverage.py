"""What each rule covered in a run, and which patterns are dead."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.hooks.node_ids import node_id_of, path_in_root
from pytest_rockskip.hooks.skipping.actions import SKIPPED_BY
from pytest_rockskip.hooks.skipping.session import Skips, skips_of
from pytest_rockskip.hooks.skipping.settings import is_strict, mode_of
from pytest_rockskip.hooks.skipping.skipped_files import is_test_file
from pytest_rockskip.hooks.skipping.suite import files_on_disk
from pytest_rockskip.hooks.workers import link_of, told_by_workers
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.matching import Match
from pytest_rockskip.skips.pattern import Pattern
from pytest_rockskip.skips.rule import Rule


@dataclass(frozen=True)
class RuleCoverage:
    rule: Rule
    applies: bool
    tests: tuple[str, ...]  # The ids of selected tests, and the paths of files that were skipped whole.
    dead: tuple[Pattern, ...]  # They apply here, and match nothing in the files that they could match.
    expired: bool


@dataclass(frozen=True)
class Coverage:
    platform: Platform
    rules: tuple[RuleCoverage, ...]  # Every table's, in order, and then the markers'.


_COVERAGE = pytest.StashKey[Coverage]()
_NAME = "rockskip-coverage"


def install(config: pytest.Config) -> None:
    """Other runs match a test only when it is about to run."""
    if is_strict(config) or config.option.rockskip_report or mode_of(config) == "audit":
        config.pluginmanager.register(_Survey(config), _NAME)


def files_collected_whole(config: pytest.Config) -> set[str]:
    """In a process that has collected for a strict run, an audit or a report."""
    survey = config.pluginmanager.get_plugin(_NAME)
    return survey.whole_files() if isinstance(survey, _Survey) else set()


def coverage_of(config: pytest.Config) -> tuple[Coverage, ...]:
    """One for each platform, once collection has ended in a strict run, an audit or one with a report."""
    if _COVERAGE in config.stash:
        return (config.stash[_COVERAGE],)
    # Workers on one platform collect the same tests, so one of them speaks for all.
    by_platform = dict(told_by_workers(config, "coverage").values())
    return tuple(pickle.loads(data) for data in by_platform.values())


def strict_findings(config: pytest.Config) -> list[str]:
    findings: dict[str, list[str]] = {}
    everywhere = coverage_of(config)
    for coverage in everywhere:
        for covered in coverage.rules:
            rule = covered.rule
            if covered.expired:
                findings[f"{rule.place}: the rule expired on {rule.expires}"] = []
            for pattern in () if rule.bundled else covered.dead:
                finding = f"{rule.file}:{pattern.line}: {pattern.text!r} matches no test"
                findings.setdefault(finding, []).append(str(coverage.platform))
    return [
        f"{finding} on {' or '.join(platforms)}" if 0 < len(platforms) < len(everywhere) else finding
        for finding, platforms in findings.items()
    ]


class _Survey:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._collected: list[pytest.Item] = []
        self._has_ended = False  # Not after Ctrl-C.
        self._files_by_report: dict[pytest.CollectReport, str] = {}
        self._expanded: set[str] = set()
        self._incomplete: set[str] = set()
        self._skipped: set[str] = set()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            return
        report, file = outcome.get_result(), path_in_root(self._config, collector.path)
        if not report.passed:
            self._incomplete.add(file)
            if hasattr(report, SKIPPED_BY):
                self._skipped.add(file)
        elif is_test_file(collector):
            self._files_by_report[report] = file

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # pytest reports a file only if it took all of it, which `file::test` does not.
        if file := self._files_by_report.get(report):
            self._expanded.add(file)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        self._collected = list(items)  # Before `-k` or a shard takes any away.
        self._has_ended = True
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        coverage = self._survey(skips_of(self._config), session.items)
        if link := link_of(self._config):
            link.tell("coverage", (str(coverage.platform), pickle.dumps(coverage)))
        else:
            self._config.stash[_COVERAGE] = coverage

    def whole_files(self) -> set[str]:
        # Under --lf, pytest leaves tests out before any plugin sees them.
        if not self._has_ended or getattr(self._config.option, "lf", False):
            return set()
        return self._expanded - self._incomplete

    def _survey(self, skips: Skips, selected: list[pytest.Item]) -> Coverage:
        tests: dict[Rule, dict[str, None]] = {rule: {} for rule in skips.rules}
        matched = {id(item): matches for item, matches in skips.matched(self._collected)}
        alive = {match for matches in matched.values() for match in matches}
        for item in selected:
            if matches := matched.get(id(item)):
                exempting = [match for match in matches if match.rule.action == "run"]
                for rule, _ in exempting or matches:
                    tests[rule][node_id_of(item)] = None
        for file in sorted(self._skipped):
            for match in skips.index.whole_file_matches(file):
                alive.add(match)
                tests[match.rule][file] = None
        for item, rule in _marked(skips, selected):
            covered = tests.setdefault(rule, {})
            if rule.applies_on(skips.platform):
                covered[node_id_of(item)] = None
        dead = defaultdict(list)
        for rule, pattern in self._dead(skips, alive):
            dead[rule].append(pattern)
        rules = (
            RuleCoverage(
                rule, rule.applies_on(skips.platform), tuple(ids), tuple(dead[rule]), rule.is_expired()
            )
            for rule, ids in tests.items()
        )
        return Coverage(skips.platform, tuple(rules))

    def _dead(self, skips: Skips, alive: set[Match]) -> list[Match]:
        """A pattern is judged only if every test file that it could match was collected whole."""
        whole = self.whole_files()
        in_reach = [*skips.index.pointing_into(whole), *skips.index.without_path()] if whole else []
        suspects = [match for match in in_reach if match not in alive]
        if not suspects:
            return []
        others = {*self._incomplete, *files_on_disk(self._config)} - whole
        unsure = {*skips.index.pointing_into(others), *(skips.index.without_path() if others else ())}
        return [match for match in suspects if match not in unsure]


def _marked(skips: Skips, items: list[pytest.Item]) -> Iterator[tuple[pytest.Item, Rule]]:
    parent, inherited = None, False
    for item in items:
        if item.parent is not parent and item.parent:
            parent, inherited = item.parent, item.parent.get_closest_marker("rockskip") is not None
        if inherited or (item.own_markers and any(mark.name == "rockskip" for mark in item.own_markers)):
            try:
                yield from ((item, rule) for rule in skips.marker_rules(item))
            except RockskipError:
                continue  # The test's set-up reports a bad marker.
