"""`--rockskip-prune`: finding out whether a run was complete and green, and what it collected."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.unowned import CollectedTest, Evidence, unused_files
from pytest_rockskip.hooks.snapshots.saving import Ledger
from pytest_rockskip.hooks.snapshots.settings import Settings, folder_for, names_of
from pytest_rockskip.platform.detect import detect_platform

_KEY = "rockskip_census"

# Options under which tests are left out, or pass without running, with no trace in the reports.
_PARTIAL_OPTIONS = {
    "lf": "--lf",
    "collectonly": "--collect-only",
    "setuponly": "--setup-only or --setup-plan",
}


class Census:
    """Looks at collection wherever it happens, and at reports in the process that prints them."""

    def __init__(self, config: pytest.Config, settings: Settings, ledger: Ledger) -> None:
        self._config, self._settings, self._ledger = config, settings, ledger
        self._items: list[pytest.Item] = []
        self._whole: dict[str, bool] = {}
        self._from_workers: list[str | None] = []
        self._ended: set[str] = set()
        self._not_passed: set[str] = set()
        self._lines: list[str] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        file = next((node for node in collector.listchain() if isinstance(node, pytest.File)), None)
        if file and (name := folder_for(file.path, self._settings.root)):
            self._whole[name] = self._whole.get(name, True) and report.passed

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self._ended.add(report.nodeid)
        if report.skipped or hasattr(report, "wasxfail"):
            self._not_passed.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._from_workers.append(getattr(node, "workeroutput", {}).get(_KEY))

    # Last, because other plugins decide in this hook whether the run is green.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_KEY] = self._collection(session)
            return
        try:
            self._prune(session)
        except RockskipError as error:
            self._lines.append(f"error: {error}")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.write_sep("-", "rockskip prune")
        for line in self._lines:
            terminalreporter.write_line(line)

    def _collection(self, session: pytest.Session) -> str:
        tests = [
            (
                item.nodeid,
                folder_for(item.path, self._settings.root),
                names_of(item),
                "graph_snapshot" in getattr(item, "fixturenames", ()),
                list(item.callspec.params) if hasattr(item, "callspec") else [],
            )
            for item in dict.fromkeys([*self._items, *session.items])
        ]
        return json.dumps([self._whole, tests])

    def _prune(self, session: pytest.Session) -> None:
        checks = folder.all_paths(self._settings.folder)
        evidence = self._why_incomplete(session) or self._evidence(
            session, {check.folder for check in checks}
        )
        if isinstance(evidence, str):
            self._lines.append(f"nothing pruned: that needs a complete green run, and {evidence}")
            return
        deleted = 0
        for path, doubt in unused_files(self._settings, checks, evidence):
            place = folder.shown(path, self._config.invocation_params.dir)
            if doubt is None:
                folder.delete(path, self._settings.folder)
                deleted += 1
            self._lines.append(f"kept {place}: {doubt}" if doubt else f"deleted {place}")
        self._lines.append(f"graph snapshots pruned: {deleted}")

    def _why_incomplete(self, session: pytest.Session) -> str | None:
        option = self._config.option
        if session.exitstatus != pytest.ExitCode.OK or session.testsfailed:
            return "this one did not pass"
        if None in self._from_workers:
            return "a worker crashed"
        if any("::" in argument for argument in self._config.args):
            return "the command line names single tests"
        if option.rockskip_mode == "audit":
            return "an audit is not one"
        given = (flag for key, flag in _PARTIAL_OPTIONS.items() if getattr(option, key, False))
        return next((f"this one has {flag}" for flag in given), None)

    def _evidence(self, session: pytest.Session, folders: set[str]) -> Evidence | str:
        """What the run shows about these snapshot folders, or why it shows too little."""
        whole: dict[str, bool] = {}
        tests: dict[str, set[CollectedTest]] = defaultdict(set)
        for collection in set(filter(None, self._from_workers)) or [self._collection(session)]:
            files, collected = json.loads(collection)
            whole |= {name: is_whole and whole.get(name, True) for name, is_whole in files.items()}
            for nodeid, name, names, has_fixture, parameters in collected:
                if nodeid not in self._ended:
                    return f"{nodeid} was deselected or did not run"
                passed = nodeid not in self._not_passed
                tests[name].add(CollectedTest(tuple(names), passed, has_fixture, tuple(parameters)))
        for name in sorted(folders - whole.keys()):
            test_file = folder.source_of(self._settings.root, name)
            if self._was_left_out(test_file):
                return f"this one left out {folder.shown(test_file, self._settings.root)}"
        outcomes = self._ledger.outcomes()
        platforms = {outcome.origin for outcome in outcomes} or _this_cpu()
        return Evidence(whole, tests, {outcome.check for outcome in outcomes}, platforms)

    def _was_left_out(self, test_file: Path) -> bool:
        """By the command line, rather than by the project's own `testpaths` or `collect_ignore`."""
        config = self._config
        if (config.option.ignore or config.option.ignore_glob) and test_file.exists():
            return True
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            return False
        return not any(
            folder.is_inside(test_file, config.invocation_params.dir / path) for path in config.args
        )


def _this_cpu() -> list[Origin]:
    """The platform of a run that made no check."""
    platform = detect_platform([{"backend": ("cpu",)}])
    return [Origin(platform.os, platform.torch, "cpu")] if platform.os and platform.torch else []
