"""What each rule covered in a run, and which patterns are dead."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import pytest

from pytest_rockskip.hooks import collection
from pytest_rockskip.hooks.account import Notice, Turn, at_end
from pytest_rockskip.hooks.collection import node_id_of
from pytest_rockskip.hooks.skipping.loaded_rules import Skips, is_strict, mode_of, skips_of
from pytest_rockskip.hooks.skipping.skipped_files import skipped_files
from pytest_rockskip.hooks.workers import link_of, told_by_workers
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.coverage import Coverage, RuleCoverage
from pytest_rockskip.skips.dead import dead_patterns
from pytest_rockskip.skips.rule import Rule

_COVERAGE = pytest.StashKey[Coverage]()
_NAME = "rockskip-coverage"


def install(config: pytest.Config) -> None:
    """Other runs match a test only when it is about to run."""
    if is_strict(config) or config.option.rockskip_report or mode_of(config) == "audit":
        collection.install(config)
        config.pluginmanager.register(_Survey(config), _NAME)
    if is_strict(config):
        at_end(config, Turn.JUDGE, _strict_notices)


def coverage_of(config: pytest.Config) -> tuple[Coverage, ...]:
    """One for each platform, once collection has ended in a strict run, an audit or one with a report."""
    if _COVERAGE in config.stash:
        return (config.stash[_COVERAGE],)
    # Workers on one platform collect the same tests, so one of them speaks for all.
    told = told_by_workers(config, "coverage").values()
    return tuple({coverage.platform: coverage for coverage in told}.values())


def _strict_notices(session: pytest.Session) -> list[Notice]:
    findings = _strict_findings(session.config)
    return [Notice("--rockskip-strict fails this run", finding, fails=True) for finding in findings]


def _strict_findings(config: pytest.Config) -> list[str]:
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

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        coverage = self._survey(skips_of(self._config), session.items)
        if link := link_of(self._config):
            link.tell("coverage", coverage)
        else:
            self._config.stash[_COVERAGE] = coverage

    def _survey(self, skips: Skips, selected: list[pytest.Item]) -> Coverage:
        tests: dict[Rule, dict[str, None]] = {rule: {} for rule in skips.rules}
        collected = collection.collection_of(self._config)
        matched = {id(item): matches for item, matches in skips.matched(collected.items if collected else ())}
        alive = {match for matches in matched.values() for match in matches}
        for item in selected:
            if matches := matched.get(id(item)):
                exempting = [match for match in matches if match.rule.action == "run"]
                for rule, _ in exempting or matches:
                    tests[rule][node_id_of(item)] = None
        files: dict[Rule, dict[str, None]] = defaultdict(dict)
        for file in sorted(skipped_files(self._config)):
            for match in skips.index.whole_file_matches(file):
                alive.add(match)
                files[match.rule][file] = None
        for item, rule in _marked(skips, selected):
            covered = tests.setdefault(rule, {})
            if skips.applies(rule):
                covered[node_id_of(item)] = None
        dead = defaultdict(list)
        if collected:
            for rule, pattern in dead_patterns(
                skips.index, alive, collection.seen_in(self._config, collected)
            ):
                dead[rule].append(pattern)
        rules = (
            RuleCoverage(
                rule,
                skips.applies(rule),
                tuple(ids),
                tuple(dead[rule]),
                rule.is_expired(),
                tuple(files[rule]),
            )
            for rule, ids in tests.items()
        )
        return Coverage(skips.platform, tuple(rules))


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
