"""`--rockskip-prune`: deleting the snapshots that no test owns, after a complete green run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.unowned import CollectedTest, CompleteRun, unused_files
from pytest_rockskip.hooks import account, collection, workers
from pytest_rockskip.hooks.account import Notice
from pytest_rockskip.hooks.snapshots.delivery import results_of
from pytest_rockskip.hooks.snapshots.settings import folder_for, names_of, settings_of
from pytest_rockskip.platform.detect import detect_platform

_TOPIC = "rockskip prune"

# Options under which tests are left out, or pass without running, with no trace in the reports.
_PARTIAL_OPTIONS = {
    "lf": "--lf",
    "collectonly": "--collect-only",
    "setuponly": "--setup-only or --setup-plan",
}


def install(config: pytest.Config) -> None:
    collection.install(config)
    config.pluginmanager.register(_Pruner(config))


@dataclass(frozen=True)
class _Collected:
    """What one process collected. Test files go by their snapshot folder."""

    whole: dict[str, bool]
    tests: list[tuple[str, str, CollectedTest]]  # with the node id and the folder


class _Pruner:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._settings = config, settings_of(config)
        self._collected: list[_Collected] = []
        self._ended: set[str] = set()
        self._not_passed: set[str] = set()
        if not workers.is_worker(config):
            account.at_end(config, account.Turn.PRUNE, self._prune)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        found = collection.collection_of(self._config)
        if found is None:
            return
        files = found.whole | found.partial | found.broken
        collected = _Collected({file.removesuffix(".py"): False for file in files}, [])
        collected.whole.update({file.removesuffix(".py"): True for file in found.whole})
        for item in dict.fromkeys([*found.items, *session.items]):
            has_fixture = "graph_snapshot" in getattr(item, "fixturenames", ())
            parameters = tuple(item.callspec.params) if hasattr(item, "callspec") else ()
            test = CollectedTest(names_of(item), has_fixture, parameters)
            collected.tests.append((item.nodeid, folder_for(item.path, self._settings.root) or "", test))
        if link := workers.link_of(self._config):
            link.tell(_TOPIC, collected)
        else:
            self._collected.append(collected)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self._ended.add(report.nodeid)
        if report.skipped or hasattr(report, "wasxfail"):
            self._not_passed.add(report.nodeid)

    def _prune(self, session: pytest.Session) -> Iterator[Notice]:
        settings = self._settings
        checks = folder.all_paths(settings.folder)
        run = self._why_incomplete(session) or self._complete_run({check.folder for check in checks})
        if isinstance(run, str):
            yield Notice(_TOPIC, f"nothing pruned: that needs a complete green run, and {run}")
            return
        deleted = 0
        for path, doubt in unused_files(settings.root, settings.folder, checks, run):
            place = folder.shown(path, self._config.invocation_params.dir)
            if doubt is None:
                folder.delete(path, settings.folder)
                deleted += 1
            yield Notice(_TOPIC, f"kept {place}: {doubt}" if doubt else f"deleted {place}")
        yield Notice(_TOPIC, f"graph snapshots pruned: {deleted}")

    def _why_incomplete(self, session: pytest.Session) -> str | None:
        option = self._config.option
        if not account.is_green(session):
            return "this one did not pass"
        if any("::" in argument for argument in self._config.args):
            return "the command line names single tests"
        if option.rockskip_mode == "audit":
            return "an audit is not one"
        given = (flag for key, flag in _PARTIAL_OPTIONS.items() if getattr(option, key, False))
        return next((f"this one has {flag}" for flag in given), None)

    def _complete_run(self, folders: set[str]) -> CompleteRun | str:
        """What the run shows about these snapshot folders, or why it shows too little."""
        collections = [*self._collected, *workers.told_by_workers(self._config, _TOPIC).values()]
        if not collections:
            return "its collection was cut short"
        whole: dict[str, bool] = {}
        tests: dict[str, set[CollectedTest]] = defaultdict(set)
        for collected in collections:
            whole |= {name: is_whole and whole.get(name, True) for name, is_whole in collected.whole.items()}
            for nodeid, name, test in collected.tests:
                if nodeid not in self._ended:
                    return f"{nodeid} was deselected or did not run"
                tests[name].add(replace(test, passed=nodeid not in self._not_passed))
        for name in sorted(folders - whole.keys()):
            test_file = folder.source_of(self._settings.root, name)
            if self._was_left_out(test_file):
                return f"this one left out {folder.shown(test_file, self._settings.root)}"

        results = results_of(self._config)
        platforms = {result.origin for result in results if result.origin}
        if not platforms:
            here = detect_platform([{"backend": ("cpu",)}])
            platforms = {Origin(here.os, here.torch, "cpu")} if here.os and here.torch else set()
        used = {check for result in results for check in (result.check, result.former) if check}
        idle = {result.check for result in results if result.check and result.whole_test == ()}
        return CompleteRun(whole, tests, used, idle, platforms)

    def _was_left_out(self, test_file: Path) -> bool:
        """Whether the command line left it out, and not the project's `testpaths` or `collect_ignore`."""
        config = self._config
        if (config.option.ignore or config.option.ignore_glob) and test_file.exists():
            return True
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            return False
        return not any(
            folder.is_inside(test_file, config.invocation_params.dir / path) for path in config.args
        )
