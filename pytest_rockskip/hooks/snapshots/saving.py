"""Writing the checks' results into the snapshot folder and the received folder.

This module also loads on pytest 7 with syrupy 4, where no check can run.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_rockskip.files import remove_drafts
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import Check
from pytest_rockskip.graphs.store.results import CheckResult, is_unsaved, keep_received, write_passed
from pytest_rockskip.graphs.store.settings import Settings
from pytest_rockskip.graphs.store.updates import write_update
from pytest_rockskip.hooks import account, workers
from pytest_rockskip.hooks.account import Notice
from pytest_rockskip.hooks.snapshots.delivery import TOPIC, inbox_of, results_of
from pytest_rockskip.hooks.snapshots.settings import refuse_shared_folder, settings_of, snapshots_of
from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.hooks.snapshots.delivery import Results

_LISTED = 10


def install(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin(__name__):
        return
    try:
        settings = settings_of(config)
        if not workers.is_worker(config):
            if settings.update:
                _protect_from_syrupy(config, settings)
            config.pluginmanager.register(_Saver(config, settings), __name__)
    except RockskipError as error:
        raise pytest.UsageError(str(error)) from None


def _protect_from_syrupy(config: pytest.Config, settings: Settings) -> None:
    """syrupy cleans up even if no graph test runs. A project without graph snapshots is left alone."""
    try:
        refuse_shared_folder(config, settings)
    except RockskipError:
        if folder.all_paths(settings.folder):
            raise


class _Saver:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        self._inbox = inbox_of(config)
        self._inbox.on_result = self._save
        self._recorded = ("updated",) if settings.received else ("updated", "upgraded")
        self._waiting: dict[Check, Results] = {}
        self._written: dict[str, list[Path]] = {}  # by the remark on them
        self._too_long: set[Path] = set()
        account.at_end(config, account.Turn.WRITE, self._finish)

    def pytest_sessionstart(self) -> None:
        remove_drafts(self._settings.folder)
        if self._settings.received:
            remove_drafts(self._settings.received)
        # Marks the top of the received folder, in case this run never ends.
        self._list_passed(())

    def _save(self, result: CheckResult, results: Results) -> None:
        assert result.check
        if result.status in self._recorded and self._inbox.every_worker_runs_all:
            self._waiting[result.check] = results  # All must be heard before a file is chosen.
        elif result.status in self._recorded:
            self._record(result.check, results)
        if self._settings.received:
            alike = (other for other in results.values() if other.platform == result.platform)
            keep_received(self._settings.received, max(alike, key=is_unsaved))

    def _record(self, check: Check, results: Results) -> None:
        settings = self._settings
        changed = {key: result for key, result in results.items() if result.status in self._recorded}
        passed = [result for result in results.values() if result.status == "passed"]
        files = (settings.root / result.file for result in changed.values())
        self._too_long.update(file for file in files if folder.is_too_long(file, settings.root))
        try:
            update = write_update(snapshots_of(self._config), check, [*changed.values(), *passed])
        except RockskipError as error:
            self._inbox.withdrawn += changed.values()
            for key, result in changed.items():
                results[key] = replace(result, status="failed", cause="error", message=str(error))
            raise
        for key, result in changed.items():
            results[key] = replace(result, file=folder.shown(update.read[result.platform], settings.root))
        for path, remark in update.written.items():
            self._written.setdefault(remark, []).append(path)

    def _finish(self, _: pytest.Session) -> Iterator[Notice]:
        for check, results in self._waiting.items():
            try:
                self._record(check, results)
            except RockskipError as error:
                yield Notice(TOPIC, f"error: {error}", fails=True)
        here = self._config.invocation_params.dir
        for remark, paths in sorted(self._written.items()):
            listed = sorted(paths)[: None if self._config.option.verbose > 0 else _LISTED]
            lines = [f"wrote {folder.shown(path, here)} ({remark})" for path in listed]
            if len(paths) > len(listed):
                lines.append(f"... and {len(paths) - len(listed)} more like these (-v lists them)")
            yield Notice(TOPIC, "\n".join(lines))
        if self._too_long:
            yield Notice(TOPIC, f"warning: {folder.explain_too_long(self._too_long, here)}")
        if self._settings.received:
            compared = tuple(result for result in results_of(self._config) if result.check)
            self._list_passed(compared)
            if count := sum(map(is_unsaved, compared)):
                place = folder.shown(self._settings.received, here)
                yield Notice(TOPIC, f"received snapshots in {place}, for `rockskip accept`: {count}")

    def _list_passed(self, results: tuple[CheckResult, ...]) -> None:
        if place := self._settings.received:
            try:
                write_passed(place, results)
            except RockskipError as error:
                text = f"error: cannot keep received snapshots in {place}: {error.cause}"
                account.notify(self._config, Notice(TOPIC, text, fails=True))
