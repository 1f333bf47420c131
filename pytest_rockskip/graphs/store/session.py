"""Carrying checks' outcomes to the disk.

Outcomes ride on test reports, and only the process that prints those reports writes. So xdist workers
never race, workers on other machines need no shared disk, and a crash costs only the running test.
This module also loads on pytest 7 with syrupy 4, where no check can run.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.store import folder, received
from pytest_rockskip.graphs.store.change import Change, Outcome, decode, encode
from pytest_rockskip.graphs.store.names import Check
from pytest_rockskip.graphs.store.settings import Settings, refuse_shared_folder, settings_of
from pytest_rockskip.graphs.store.updates import write_update

_ATTRIBUTE = "rockskip_graphs"
_LISTED = 10

_OUTCOMES = pytest.StashKey[list[str]]()
_POSTPONED = pytest.StashKey[list[BaseException]]()
_LEDGER = pytest.StashKey["_Ledger"]()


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
    if not is_worker:
        config.stash[_LEDGER] = ledger = _Ledger(config, settings)
        config.pluginmanager.register(ledger)
    if config.option.rockskip_prune:
        from pytest_rockskip.graphs.store.census import Census

        config.pluginmanager.register(Census(config, settings, {} if is_worker else ledger.outcomes))


def changes_of(config: pytest.Config) -> tuple[Change, ...]:
    """On the controller when the session ends: each snapshot that was missing or differed, in order."""
    if _LEDGER not in config.stash:
        return ()
    ledger = config.stash[_LEDGER]
    ledger.write_waiting()
    changes = [one.change for found in ledger.outcomes.values() for one in found.values() if one.change]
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
            setattr(report, _ATTRIBUTE, outcomes)
            del item.stash[_OUTCOMES]
        if failures := item.stash.get(_POSTPONED, None):
            del item.stash[_POSTPONED]
            if not report.failed:
                report.outcome = "failed"
                report.longrepr = item.repr_failure(pytest.ExceptionInfo.from_exception(failures.pop(0)))
                vars(report).pop("wasxfail", None)
            for failure in failures:
                report.longrepr = _with_section(report.longrepr, str(failure))


def _with_section(longrepr: Any, text: str) -> Any:
    if not hasattr(longrepr, "addsection"):
        return f"{longrepr}\n\n{text}"
    longrepr.addsection("graph snapshot", text)
    return longrepr


class _Ledger:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.outcomes: dict[Check, dict[Origin, Outcome]] = {}
        self._config, self._settings = config, settings
        self._waiting: set[Check] = set()
        self._written: dict[str, list[str]] = {}
        self._errors: list[str] = []

    def pytest_sessionstart(self) -> None:
        # Marks the top of the folder, in case this run never ends.
        self._write_passed()

    # A wrapper, to come before all who count or print the report.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        problems = []
        for text in vars(report).pop(_ATTRIBUTE, ()):
            outcome = decode(text)
            # The test called `pytest.xfail`, or took the marker, after its check.
            if outcome.change and hasattr(report, "wasxfail"):
                continue
            try:
                self._enter(outcome)
            except RockskipError as error:
                problems.append(str(error))
        if problems and report.passed:
            report.outcome, report.longrepr = "failed", "\n".join(problems)
        else:
            self._errors += problems
        yield

    # A wrapper, so that pruning and the summary find the final state.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self.write_waiting()
        self._write_passed()
        if self._errors and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        yield

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = []
        for sentence, files in sorted(self._written.items()):
            listed = sorted(files)[: None if self._config.option.verbose > 0 else _LISTED]
            lines += [f"wrote {file} ({sentence})" for file in listed]
            if len(files) > len(listed):
                lines.append(f"... and {len(files) - len(listed)} more like these (-v lists them)")
        if self._settings.received and (
            count := sum(one.status != "updated" for one in changes_of(self._config))
        ):
            place = folder.shown(self._settings.received, self._config.invocation_params.dir)
            lines.append(f"received snapshots in {place}, for `rockskip accept`: {count}")
        if lines or self._errors:
            terminalreporter.write_sep("-", "graph snapshots")
        for line in lines:
            terminalreporter.write_line(line)
        for error in self._errors:
            terminalreporter.write_line(f"error: {error}", red=True)

    def write_waiting(self) -> None:
        while self._waiting:
            try:
                self._record(self._waiting.pop())
            except RockskipError as error:
                self._errors.append(str(error))

    def _enter(self, outcome: Outcome) -> None:
        found = self.outcomes.setdefault(outcome.check, {})
        earlier = found.get(outcome.origin)
        # A retry replaces the earlier attempt, but matching what that recorded is no news.
        if not outcome.change and earlier and earlier.change and earlier.change.status == "updated":
            return
        found[outcome.origin] = outcome
        if outcome.change and outcome.change.status == "updated":
            # Where every worker runs every test, all must be heard before a file is chosen.
            if getattr(self._config.option, "dist", None) == "each":
                self._waiting.add(outcome.check)
            else:
                self._record(outcome.check)
        if self._settings.received:
            received.keep(self._settings.received, outcome)

    def _record(self, check: Check) -> None:
        found = self.outcomes[check]
        recording = {origin: one.change for origin, one in found.items() if one.change}
        recording = {origin: change for origin, change in recording.items() if change.status == "updated"}
        heard = [one for origin, one in found.items() if origin in recording or not one.change]
        try:
            update = write_update(self._settings.folder, heard)
        except RockskipError:
            for origin, change in recording.items():
                found[origin] = replace(found[origin], change=replace(change, status="failed"))
            raise
        for origin, change in recording.items():
            file = folder.shown(update.read[found[origin].platform], self._settings.root)
            found[origin] = replace(found[origin], change=replace(change, file=file))
        for path, sentence in update.written.items():
            self._written.setdefault(sentence, []).append(
                folder.shown(path, self._config.invocation_params.dir)
            )

    def _write_passed(self) -> None:
        if self._settings.received:
            outcomes = [outcome for found in self.outcomes.values() for outcome in found.values()]
            try:
                received.write_passed(self._settings.received, outcomes)
            except RockskipError as error:
                self._errors += [] if str(error) in self._errors else [str(error)]
