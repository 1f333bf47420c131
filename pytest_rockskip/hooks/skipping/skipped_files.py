"""Files that a rule skips whole, and that are therefore never imported."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.hooks.account import allow_no_tests
from pytest_rockskip.hooks.collection import files_below, is_test_file, path_in_root
from pytest_rockskip.hooks.skipping.actions import ruling_in, set_ruling
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of, skips_of
from pytest_rockskip.hooks.workers import Link, link_of
from pytest_rockskip.skips.index import whole_file_skip
from pytest_rockskip.skips.rule import Rule

# A test as workers name it to each other: its id, its file, and which occurrence of the two it is.
_Key = tuple[str, str, int]
_SKIPPED = pytest.StashKey[dict[str, Rule]]()


def skipped_files(config: pytest.Config) -> dict[str, Rule]:
    """The files that this process has skipped whole so far."""
    return config.stash.setdefault(_SKIPPED, {})


def _is_folder(collector: pytest.Collector) -> bool:
    # pytest 7 has no collector for a folder, and a conftest.py that fails ends its whole collection.
    return isinstance(collector, getattr(pytest, "Directory", ()))


class SkippedFiles:
    def __init__(self, config: pytest.Config) -> None:
        self._rules = skipped_files(config)
        self._config = config
        self._reporters: dict[str, type] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Reduce `file::test` to `file` if that is skipped: pytest would look in it and find nothing."""
        config, arguments, reduced = self._config, [], set()
        for argument in config.args:
            file, separator, _ = str(argument).partition("::")
            path = Path(os.path.normpath(config.invocation_params.dir / file))
            if not (os.path.isfile(path) and skips_of(config).rule_for_file(path)):
                arguments.append(argument)
            elif path not in reduced:
                reduced.add(path)
                arguments.append(file if separator else argument)
        config.args = arguments

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        rule = skips_of(self._config).rule_for_file(collector.path) if is_test_file(collector) else None
        return self._skip(collector, rule) if rule else None

    @pytest.hookimpl(hookwrapper=True, trylast=True, specname="pytest_make_collect_report")
    def pytest_excuse_failed_import(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """A skipped file, or the conftest.py of a skipped folder, need not load here."""
        outcome = yield
        if outcome.excinfo or not outcome.get_result().failed or mode_of(self._config) != "apply":
            return
        if is_test_file(collector):
            # It was imported only in case a `run` pattern without a path means it.
            if rule := self._rule_for(collector.path):
                outcome.force_result(self._skip(collector, rule))
        elif _is_folder(collector) and self._rule_for(collector.path / "conftest.py"):
            rules = {path: self._rule_for(path) for path in sorted(files_below(self._config, collector.path))}
            skipped = {path: rule for path, rule in rules.items() if rule}
            if skipped.keys() == rules.keys():
                for path, rule in skipped.items():
                    file = pytest.Module.from_parent(collector, path=path)
                    collector.ihook.pytest_collectreport(report=self._skip(file, rule))
                outcome.force_result(pytest.CollectReport(collector.nodeid, "passed", None, []))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # A run of one skipped file succeeds like a run of one skipped test. A mistyped `-k` does not.
        if ruling_in(report) and not (self._config.option.keyword or self._config.option.markexpr):
            allow_no_tests(self._config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        link = link_of(self._config)
        if link and link.shares_tests:
            self._agree_on_collection(session, link)

    def _rule_for(self, path: Path) -> Rule | None:
        return whole_file_skip(skips_of(self._config).index, path_in_root(self._config, path))

    def _skip(self, collector: pytest.Collector, rule: Rule) -> pytest.CollectReport:
        file = path_in_root(self._config, collector.path)
        self._rules[file] = rule
        # Under --doctest-modules a file has two collectors, and is still one skip.
        if self._reporters.setdefault(file, type(collector)) is not type(collector):
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        skip = (str(collector.path), 1, f"Skipped: {rule.reported_reason}")
        report = pytest.CollectReport(collector.nodeid, "skipped", skip, [])
        set_ruling(report, rule, "skipped")
        return report

    def _agree_on_collection(self, session: pytest.Session, link: Link) -> None:
        """Stand in for the tests of files that only other workers imported, as xdist wants equal lists."""
        of_each = link.exchange("skipped files", sorted(self._rules))
        if all(files == of_each[0] for files in of_each):
            return
        own: dict[_Key, pytest.Item] = {}
        seen: Counter[tuple[str, str]] = Counter()
        for item in session.items:
            test = (item.nodeid, path_in_root(self._config, item.path))
            seen[test] += 1
            own[(*test, seen[test])] = item
        agreed = dict.fromkeys(key for keys in link.exchange("collection", list(own)) for key in keys)
        # Any other difference is for xdist to report.
        if own.keys() <= agreed.keys() and all(key in own or key[1] in self._rules for key in agreed):
            session.items[:] = [own[key] if key in own else _stand_in(session, key) for key in agreed]


class _StandIn(pytest.Item):
    """Skipped at its set-up by the rule that covers its file."""

    def runtest(self) -> None:
        pytest.skip("its file is skipped on this worker")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _stand_in(session: pytest.Session, key: _Key) -> pytest.Item:
    node_id, file, _ = key
    path = Path(os.path.normpath(session.config.rootpath / file))
    return _StandIn.from_parent(session, name=node_id.partition("::")[2], nodeid=node_id, path=path)
