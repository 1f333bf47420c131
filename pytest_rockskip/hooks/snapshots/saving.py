"""Carrying checks' results to the disk."""

from __future__ import annotations

import os
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.store import folder, received
from pytest_rockskip.graphs.store.check_result import REPORT_ATTRIBUTE, Change, Outcome, decode, encode
from pytest_rockskip.graphs.store.names import Check
from pytest_rockskip.graphs.store.updates import write_update
from pytest_rockskip.hooks.snapshots.settings import Settings, refuse_shared_folder, settings_of

_OUTCOMES = pytest.StashKey[list[str]]()
_POSTPONED = pytest.StashKey[list[BaseException]]()
_LEDGER = pytest.StashKey["Ledger"]()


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
        from pytest_rockskip.hooks.snapshots.pruning import Census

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


_LISTED = 10


class Ledger:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        self._on_every_worker = getattr(config.option, "dist", None) == "each"
        self._outcomes: dict[Check, dict[tuple[Origin, str], Outcome]] = {}
        self._waiting: set[Check] = set()
        self._written: dict[str, list[Path]] = {}  # by the sentence on who reads them
        self._unwritten: list[Change] = []
        self._errors: list[str] = []

    def outcomes(self) -> list[Outcome]:
        """The final outcomes. Ask only when the tests are over, as this writes what was waiting for that."""
        while self._waiting:
            try:
                self._record(self._waiting.pop())
            except RockskipError as error:
                self._errors.append(str(error))
        return [outcome for found in self._outcomes.values() for outcome in found.values()]

    def pytest_sessionstart(self) -> None:
        # Marks the top of the received folder, in case this run never ends.
        self._list_passed([])

    # A wrapper, to come before all who count or print the report.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        problems = []
        for outcome in map(decode, vars(report).pop(REPORT_ATTRIBUTE, ())):
            # The test called `pytest.xfail`, or took the marker, after its check.
            if outcome.change and hasattr(report, "wasxfail"):
                self._unwritten.append(outcome.change)
                continue
            try:
                self._enter(outcome, getattr(report, "worker_id", "") if self._on_every_worker else "")
            except RockskipError as error:
                problems.append(str(error))
        if problems and report.passed:
            report.outcome, report.longrepr = "failed", "\n".join(problems)
        else:
            self._errors += problems
        yield

    # A wrapper, so that all who read the exit status find it set.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._list_passed(self.outcomes())
        if self._errors and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        yield
        if self._unwritten:
            from pytest_rockskip.hooks.snapshots.syrupy_extension import uncount  # It needs syrupy 6.

            paths = (os.path.normpath(self._settings.root / change.file) for change in self._unwritten)
            uncount(self._config, set(map(Path, paths)))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        here, lines = self._config.invocation_params.dir, []
        for sentence, paths in sorted(self._written.items()):
            listed = sorted(paths)[: None if self._config.option.verbose > 0 else _LISTED]
            lines += [f"wrote {folder.shown(path, here)} ({sentence})" for path in listed]
            if len(paths) > len(listed):
                lines.append(f"... and {len(paths) - len(listed)} more like these (-v lists them)")
        count = sum(outcome.differs for outcome in self.outcomes())
        if self._settings.received and count:
            place = folder.shown(self._settings.received, here)
            lines.append(f"received snapshots in {place}, for `rockskip accept`: {count}")
        if lines or self._errors:
            terminalreporter.write_sep("-", "graph snapshots")
        for line in lines:
            terminalreporter.write_line(line)
        for error in dict.fromkeys(self._errors):
            terminalreporter.write_line(f"error: {error}", red=True)

    def _enter(self, outcome: Outcome, worker: str) -> None:
        found, key = self._outcomes.setdefault(outcome.check, {}), (outcome.origin, worker)
        # A retry replaces the earlier attempt, but matching what that recorded is no news.
        if not outcome.change and key in found and found[key].updated:
            return
        found[key] = outcome
        if outcome.updated and self._on_every_worker:
            self._waiting.add(outcome.check)  # All must be heard before a file is chosen.
        elif outcome.updated:
            self._record(outcome.check)
        if self._settings.received:
            alike = (other for other in found.values() if other.platform == outcome.platform)
            received.keep(self._settings.received, max(alike, key=lambda other: other.differs))

    def _record(self, check: Check) -> None:
        found = self._outcomes[check]
        updates: dict[tuple[Origin, str], Change] = {
            key: outcome.change for key, outcome in found.items() if outcome.change and outcome.updated
        }
        try:
            update = write_update(self._settings.folder, [one for one in found.values() if not one.differs])
        except RockskipError:
            self._unwritten += updates.values()
            for key, change in updates.items():
                found[key] = replace(found[key], change=replace(change, status="failed"))
            raise
        for key, change in updates.items():
            file = folder.shown(update.read[found[key].platform], self._settings.root)
            found[key] = replace(found[key], change=replace(change, file=file))
        for path, sentence in update.written.items():
            self._written.setdefault(sentence, []).append(path)

    def _list_passed(self, outcomes: list[Outcome]) -> None:
        if self._settings.received:
            try:
                received.write_passed(self._settings.received, outcomes)
            except RockskipError as error:
                self._errors.append(
                    f"cannot keep received snapshots in {self._settings.received}: {error.cause}"
                )
