"""The rules of a pytest process: the tables that it is asked to load, its markers, and what covers a test."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from pytest_rockskip.hooks.collection import classes_of, path_in_root
from pytest_rockskip.hooks.run_platform import add_packages, hook_values, platform_of, with_packages_of
from pytest_rockskip.hooks.workers import given
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.condition import Vocabulary
from pytest_rockskip.skips.index import Match, RuleIndex, skipping_rule_for_file
from pytest_rockskip.skips.rule import Rule, keys_named_by, parse_marker
from pytest_rockskip.skips.table import DEFAULT_NAME, Table, load_tables, tables_in_environment, with_bundled
from pytest_rockskip.skips.toml_lines import TomlPosition

# pytest's own switches take the other words too.
_SWITCH = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(("off", "false", "no", "0"), False)
_SKIPS = pytest.StashKey[tuple[int, "Skips"]]()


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
        tags = declared | platform.tags if declared else None
        backends = {backend for table in tables for backend in table.backends}
        self._vocabulary = Vocabulary(tags, frozenset({*backends, *platform.values("backend")}))

    def matches(self, item: pytest.Item) -> list[Match]:
        """The tables' patterns that match the test and whose rules apply here, in the tables' order."""
        return self.index.matches_test(path_in_root(self._config, item.path), classes_of(item), item.name)

    def matched(self, items: Iterable[pytest.Item]) -> Iterator[tuple[pytest.Item, list[Match]]]:
        """`matches` for a whole collection, leaving out the tests that have none."""
        parent = path = scope = None
        is_plain = True
        for item in items:
            if scope is None or item.parent is not parent or item.path is not path:
                parent, path, classes = item.parent, item.path, classes_of(item)
                scope = self.index.scope(path_in_root(self._config, path), classes)
                is_plain = all(map(str.isidentifier, classes))
            matches = scope.matches(item.name) if is_plain and "::" not in item.name else self.matches(item)
            if matches:
                yield item, matches

    def marker_rules(self, item: pytest.Item) -> list[Rule]:
        """The rules of the test's markers, whether or not they apply here."""
        return [] if mode_of(self._config) == "off" else _marker_rules(item, self._vocabulary)

    def applies(self, rule: Rule) -> bool:
        """Whether the rule applies here. A marker's rule may name a package that no table does."""
        platform = self.platform
        if not rule.patterns:
            platform = with_packages_of(self._config, platform, keys_named_by([rule]))
        return rule.applies_on(platform)

    def rules_for(self, item: pytest.Item) -> list[Rule]:
        """The rules of tables and markers that cover the test here."""
        in_tables = dict.fromkeys(match.rule for match in self.matches(item))
        return [*in_tables, *filter(self.applies, self.marker_rules(item))]

    def rule_for_file(self, path: Path) -> Rule | None:
        """The rule that keeps this file from being imported."""
        shown = path_in_root(self._config, path)
        rule = skipping_rule_for_file(self.index, shown)
        if rule is None or mode_of(self._config) != "audit":
            return rule
        whole_file = (match.rule for match in self.index.whole_file_matches(shown))
        return next((rule for rule in whole_file if rule.action == "skip" and not rule.audit), None)


def skips_of(config: pytest.Config) -> Skips:
    """This process's rules. They may change during collection, as a conftest.py adds tables or tags."""
    platform = platform_of(config)
    table_hooks = len(config.hook.pytest_rockskip_tables.get_hookimpls())
    known_hooks, skips = config.stash.get(_SKIPS, (0, None))
    if skips is None or skips.platform is not platform or known_hooks != table_hooks:
        tables = skips.tables if skips and known_hooks == table_hooks else _load(config)
        of_fleet = {key for table in tables for entry in table.platforms for key, _ in entry.keys}
        add_packages(config, of_fleet | keys_named_by(rule for table in tables for rule in table.rules))
        skips = Skips(config, platform_of(config), tables)
        config.stash[_SKIPS] = table_hooks, skips
    return skips


def _load(config: pytest.Config) -> tuple[Table, ...]:
    if mode_of(config) == "off":
        return ()
    tables = load_tables(table_paths(config), config.rootpath)
    return tuple(with_bundled(tables, wants_bundled(config)))


def table_paths(config: pytest.Config) -> list[Path]:
    """Every table that is named anywhere. The default one stands in if the user names none."""
    inherited = given(config, "tables") or []
    typed = [*(config.option.rockskip_table or []), *(tables_in_environment() or inherited)]
    paths = [config.invocation_params.dir / os.path.expanduser(path) for path in typed]
    ini_folder = config.inipath.parent if config.inipath else config.rootpath
    paths += [path for line in config.getini("rockskip_tables") for path in _paths_on(line, ini_folder)]
    if not paths and os.path.lexists(config.rootpath / DEFAULT_NAME):
        paths.append(config.rootpath / DEFAULT_NAME)
    results = config.hook.pytest_rockskip_tables(config=config)
    added = hook_values(results, "pytest_rockskip_tables", (str, os.PathLike))
    return [Path(os.path.normpath(path)) for path in (*paths, *(config.rootpath / path for path in added))]


def _paths_on(line: str, folder: Path) -> list[Path]:
    """One path, which may hold spaces, or else several, as `testpaths` takes them."""
    line = line.replace("\\", "/")
    words = [folder / word.strip("\"'") for word in re.findall(r"""'[^']+'|"[^"]+"|[^\s,]+""", line)]
    is_several = not os.path.lexists(folder / line) and any(map(os.path.isfile, words))
    return words if is_several else [folder / line]


def wants_bundled(config: pytest.Config) -> bool:
    choice = config.option.rockskip_bundled or config.getini("rockskip_bundled")
    if not choice:
        return any(name.strip() == "rockskip" for name in config.option.plugins)
    if choice.lower() not in _SWITCH:
        raise RockskipError(f"rockskip_bundled must be on or off, not {choice!r}", config.inipath)
    return _SWITCH[choice.lower()]


def mode_of(config: pytest.Config) -> str:
    return config.option.rockskip_mode or "apply"


def is_strict(config: pytest.Config) -> bool:
    return bool(config.option.rockskip_strict or config.getini("rockskip_strict"))


def _marker_rules(item: pytest.Item, vocabulary: Vocabulary) -> list[Rule]:
    """One rule for each marker on the test, its classes and its module."""
    rules = []
    for node, mark in item.iter_markers_with_node("rockskip"):
        marked = node if isinstance(node, pytest.Item | pytest.Class | pytest.Module) else item
        path, line, _ = marked.reportinfo()
        place = TomlPosition(path_in_root(item.config, Path(path)), {(): max(line or 0, 0) + 1})
        rules.append(parse_marker(mark.args, mark.kwargs, place, vocabulary))
    return rules
