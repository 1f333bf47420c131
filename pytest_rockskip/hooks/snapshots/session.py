"""Carrying checks' outcomes to the disk.

Outcomes ride on test reports, and only the process that prints those reports writes. So xdist workers
never race, workers on other machines need no shared disk, and a crash costs only the running test.
This module also loads on pytest 7 with syrupy 4, where no check can run.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.change import REPORT_ATTRIBUTE, Change, Outcome, encode
from pytest_rockskip.hooks.snapshots.ledger import Ledger
from pytest_rockskip.hooks.snapshots.settings import Settings, refuse_shared_folder, settings_of

_OUTCOMES = pytest.StashKey[list[str]]()
_POSTPONED = pytest.StashKey[list[BaseException]]()
_LEDGER = pytest.StashKey[Ledger]()


def install(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin(__name__):
        return
    is_worker = hasattr(config, "workerinput")
    try:
        settings = settings_of(config)
        if settings.update and not is_worker:
            _protect_from_syrupy(config, settings)
    except RockskipError as error:
        raise pytest.UsageError(str(error)) from None

    config.pluginmanager.register(_Courier(), __name__)
    config.stash[_LEDGER] = ledger = Ledger(config, settings)
    if not is_worker:
        config.pluginmanager.register(ledger)
    if config.option.rockskip_prune:
        from pytest_rockskip.hooks.snapshots.census import Census

        config.pluginmanager.register(Census(config, settings, ledger))


def changes_of(config: pytest.Config) -> tuple[Change, ...]:
    """On the controller when the session ends: each snapshot that was missing or differed, in order."""
    outcomes = config.stash[_LEDGER].outcomes() if _LEDGER in config.stash else []
    changes = (outcome.change for outcome in outcomes if outcome.change)
    return tuple(
        sorted(changes, key=lambda change: (change.nodeid, change.name or "", str(change.new.origin)))
    )


def send(item: pytest.Item, outcome: Outcome) -> None:
    if item.config.pluginmanager.has_plugin(__name__):
        item.stash.setdefault(_OUTCOMES, []).append(encode(outcome))


def postpone(item: pytest.Item, failure: BaseException) -> None:
    """Let the test go on, and fail it when it ends."""
    item.stash.setdefault(_POSTPONED, []).append(failure)


def _protect_from_syrupy(config: pytest.Config, settings: Settings) -> None:
    """syrupy cleans up even if no graph test runs. A project without graph snapshots is left alone."""
    try:
        refuse_shared_folder(config, settings)
    except RockskipError:
        if folder.all_paths(settings.folder):
            raise


class _Courier:
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if outcomes := item.stash.get(_OUTCOMES, None):
            setattr(report, REPORT_ATTRIBUTE, outcomes)
            del item.stash[_OUTCOMES]
        if failures := item.stash.get(_POSTPONED, None):
            del item.stash[_POSTPONED]
            if not report.failed:
                report.outcome = "failed"
                report.longrepr = item.repr_failure(_raised(failures.pop(0)))
                vars(report).pop("wasxfail", None)
            for failure in failures:
                report.longrepr = _with_section(report.longrepr, str(failure))


def _raised(failure: BaseException) -> pytest.ExceptionInfo[BaseException]:
    """pytest takes the short summary and JUnit's message from a traceback."""
    try:
        raise failure
    except type(failure):
        return pytest.ExceptionInfo.from_current()


def _with_section(longrepr: Any, text: str) -> Any:
    if not hasattr(longrepr, "addsection"):
        return f"{longrepr}\n\n{text}"
    longrepr.addsection("graph snapshot", text)
    return longrepr
