"""The rules of a pytest process, and which of them cover a collected test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from pytest_rockskip.hooks.node_ids import classes_of, path_in_root
from pytest_rockskip.hooks.platform import platform_of
from pytest_rockskip.hooks.skipping.marker import marker_rules
from pytest_rockskip.hooks.skipping.settings import mode_of, table_paths, wants_bundled
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.matching import Match, RuleIndex, Scope, skipping_rule_for_file
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import Table, bundled_table, load_tables


class Skips:
    """The loaded tables on one platform. A test is matched only when somebody asks about it."""

    def __init__(self, config: pytest.Config, platform: Platform, tables: tuple[Table, ...]) -> None:
        self.platform = platform
        self.tables = tables
        self.rules = tuple(rule for table in tables for rule in table.rules)
        self.index = RuleIndex(rule for rule in self.rules if rule.applies_on(platform))
        self._config = config
        declared = frozenset(tag for table in tables for tag in table.tags)
        # Without a table that declares tags, a marker has nothing to be checked against.
        self._marker_tags = declared | platform.tags if declared else None

    def matches(self, item: pytest.Item) -> list[Match]:
        """The tables' patterns that match the test and whose rules apply here, in the tables' order."""
        return self._scope(item).matches(item.name)

    def matched(self, items: Iterable[pytest.Item]) -> Iterator[tuple[pytest.Item, list[Match]]]:
        """`matches` for a whole collection, leaving out the tests that have none."""
        parent = path = scope = None
        for item in items:
            if scope is None or item.parent is not parent or item.path is not path:
                parent, path, scope = item.parent, item.path, self._scope(item)
            if matches := scope.matches(item.name):
                yield item, matches

    def marker_rules(self, item: pytest.Item) -> list[Rule]:
        """The rules of the test's markers, whether or not they apply here."""
        return [] if mode_of(self._config) == "off" else marker_rules(item, self._marker_tags)

    def rules_for(self, item: pytest.Item) -> list[Rule]:
        """The rules of tables and markers that cover the test here."""
        in_tables = dict.fromkeys(match.rule for match in self.matches(item))
        return [*in_tables, *(rule for rule in self.marker_rules(item) if rule.applies_on(self.platform))]

    def rule_for_file(self, path: Path) -> Rule | None:
        """The rule that keeps this file from being imported."""
        shown = path_in_root(self._config, path)
        rule = skipping_rule_for_file(self.index, shown)
        if rule is None or mode_of(self._config) != "audit":
            return rule
        whole_file = (match.rule for match in self.index.whole_file_matches(shown))
        return next((rule for rule in whole_file if rule.action == "skip" and not rule.audit), None)

    def _scope(self, item: pytest.Item) -> Scope:
        return self.index.scope(path_in_root(self._config, item.path), classes_of(item))


_SKIPS = pytest.StashKey[tuple[int, Skips]]()


def skips_of(config: pytest.Config) -> Skips:
    """Ask again after collection: a conftest.py in a subfolder may have added tables or tags."""
    platform = platform_of(config)
    table_hooks = len(config.hook.pytest_rockskip_tables.get_hookimpls())
    known_hooks, skips = config.stash.get(_SKIPS, (0, None))
    if skips is None or skips.platform is not platform or known_hooks != table_hooks:
        tables = skips.tables if skips and known_hooks == table_hooks else _load(config)
        skips = Skips(config, platform, tables)
        config.stash[_SKIPS] = table_hooks, skips
    return skips


def _load(config: pytest.Config) -> tuple[Table, ...]:
    if mode_of(config) == "off":
        return ()
    tables = load_tables(table_paths(config), config.rootpath)
    return (*tables, bundled_table()) if wants_bundled(config) else tuple(tables)
