"""Registers the parts of skipping once the plugin is active, and stops a run on bad input."""

from __future__ import annotations

import pytest

from pytest_rockskip.hooks import failures, workers
from pytest_rockskip.hooks.run_platform import platform_of, share_probe
from pytest_rockskip.hooks.skipping import actions, coverage
from pytest_rockskip.hooks.skipping.junit_properties import JUnitProperties
from pytest_rockskip.hooks.skipping.loaded_rules import Skips, skips_of
from pytest_rockskip.hooks.skipping.skipped_files import SkippedFiles
from pytest_rockskip.hooks.skipping.terminal import Terminal
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.table import tables_in_environment

_NAME = "rockskip-loader"


def install(config: pytest.Config) -> None:
    manager = config.pluginmanager
    if manager.has_plugin(_NAME):
        return
    workers.give(config, "platform", lambda _: str(platform_of(config)))
    share_probe(config)
    # Workers on other machines do not inherit ROCKSKIP_TABLES.
    workers.give(config, "tables", lambda _: [path.as_posix() for path in tables_in_environment()])
    failures.install(config)
    actions.install(config)
    manager.register(actions.Tally(config), actions.Tally.NAME)
    manager.register(Terminal(config), "rockskip-terminal")
    manager.register(JUnitProperties(config), "rockskip-junit")
    manager.register(SkippedFiles(config), "rockskip-files")
    coverage.install(config)
    # Last, so that its hooks come before those of the others, which rely on rules that load.
    manager.register(_Loader(config), _NAME)


class _Loader:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    # Not at configure time: `--help` needs no probe, and a conftest.py may yet choose the GPU.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._load()

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self) -> None:
        self._load()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        platform = self._load().platform
        if link := workers.link_of(self._config):
            link.tell("platform", str(platform))

    def _load(self) -> Skips:
        try:
            return skips_of(self._config)
        except RockskipError as error:
            if link := workers.link_of(self._config):
                link.stop_run(str(error))
            raise pytest.UsageError(str(error)) from None
