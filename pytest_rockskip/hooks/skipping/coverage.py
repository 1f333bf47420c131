"""Finds what the rules cover once collection has ended, and fails a strict run."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from pytest_rockskip.hooks import collection
from pytest_rockskip.hooks.account import Notice, Turn, at_end
from pytest_rockskip.hooks.collection import node_id_of
from pytest_rockskip.hooks.skipping.loaded_rules import Skips, is_strict, mode_of, skips_of
from pytest_rockskip.hooks.skipping.skipped_files import skipped_files
from pytest_rockskip.hooks.workers import link_of, told_by_workers
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.coverage import Coverage, rule_coverages, strict_findings
from pytest_rockskip.skips.rule import Rule

_COVERAGE = pytest.StashKey[Coverage]()
_NAME = "rockskip-coverage"


def install(config: pytest.Config) -> None:
    """Only for a strict run, an audit or a report. Other runs match a test when it is about to run."""
    if is_strict(config) or config.option.rockskip_report or mode_of(config) == "audit":
        collection.install(config)
        config.pluginmanager.register(_Counting(config), _NAME)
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
    findings = strict_findings(coverage_of(session.config))
    return [Notice("--rockskip-strict fails this run", finding, fails=True) for finding in findings]


class _Counting:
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
        collected = collection.collection_of(self._config)
        matched = {id(item): matches for item, matches in skips.matched(collected.items if collected else ())}
        marked = list(_marked(skips, selected))
        rules = rule_coverages(
            {
                rule: skips.applies(rule)
                for rule in (*skips.rules, *dict.fromkeys(rule for _, rule in marked))
            },
            skips.index,
            collected=matched.values(),
            selected=((node_id_of(item), matched[id(item)]) for item in selected if id(item) in matched),
            marked=((node_id_of(item), rule) for item, rule in marked),
            skipped_files=skipped_files(self._config),
            seen=collection.seen_in(self._config, collected) if collected else None,
        )
        return Coverage(skips.platform, rules)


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
