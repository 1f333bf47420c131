"""The platform, and the failing tests' ids and errors, as JUnit properties, for `rockskip record`."""

from __future__ import annotations

from collections.abc import Generator
from json import dumps

import pytest

from pytest_rockskip.hooks.collection import node_id_of
from pytest_rockskip.hooks.failures import RuinWatch, errors_of, is_plain_from_message
from pytest_rockskip.hooks.private import junit_writers
from pytest_rockskip.hooks.run_platform import platform_of
from pytest_rockskip.hooks.workers import link_of, told_by_workers
from pytest_rockskip.runs.result import COMMIT, ERRORS, NODE_ID, PLATFORM, RUINED_BY
from pytest_rockskip.runs.writing import commit_of


class JUnitProperties:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._item: pytest.Item | None = None
        self._has_failed = False
        self._errors: dict[str, None] = {}  # Of all attempts.
        self._is_misprinted = False  # Whether the file's own elements would give other errors.
        self._ruin = RuinWatch()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        self._item, self._has_failed, self._errors, self._is_misprinted = item, False, {}, False
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._item is not None:
            self._label(report, self._item)
        if report.failed and report.when not in ("setup", "call", "teardown"):
            # xdist and pytest-forked report a crash themselves. No teardown follows to carry properties.
            worker = getattr(getattr(getattr(report, "node", None), "gateway", None), "id", "")
            self._write(report, told_by_workers(self._config, "platform").get(worker))
        if report.failed and report.when == "teardown" and pytest.version_tuple < (7, 4, 2):
            self._label_failed_call(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            # Set in the worker, the attribute travels with the report.
            platform = vars(report).setdefault("rockskip_platform", str(platform_of(self._config)))
            self._write(report, platform)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        of_workers = set(told_by_workers(self._config, "platform").values())
        for writer in junit_writers(self._config):
            platform = min(of_workers) if len(of_workers) == 1 else str(platform_of(self._config))
            writer.add_global_property(PLATFORM, platform)
            if commit := commit_of(self._config.rootpath):
                writer.add_global_property(COMMIT, commit)

    def _label(self, report: pytest.TestReport, item: pytest.Item) -> None:
        # Writers take the properties from the last report of a test, so every later one gets them.
        if report.outcome in ("failed", "rerun"):
            self._has_failed, errors = True, errors_of(report) or []
            self._errors |= dict.fromkeys(errors)
            self._is_misprinted = self._is_misprinted or not is_plain_from_message(report)
        if not report.passed:
            self._ruin.add(node_id_of(item), report)
        link = link_of(self._config)
        if self._has_failed or link:
            platform = str(platform_of(self._config))
            # A pass on another platform than the suite's must not count for the suite's.
            if self._has_failed or (link and platform != link.gifts.get("platform")):
                labels = [(PLATFORM, platform), (NODE_ID, node_id_of(item))]
                if self._is_misprinted and self._errors:
                    labels.append((ERRORS, dumps(list(self._errors))))
                if self._has_failed and (culprit := self._ruin.ruined_by(list(self._errors))) is not None:
                    labels.append((RUINED_BY, culprit))
                report.user_properties += [label for label in labels if label not in report.user_properties]

    def _label_failed_call(self, teardown: pytest.TestReport) -> None:
        """Older writers close the test case of a failed call without properties if the teardown fails too."""
        for writer in junit_writers(self._config):
            if any(report.nodeid == teardown.nodeid for report in writer.open_reports):
                for name, value in teardown.user_properties:
                    if name in (PLATFORM, NODE_ID, ERRORS, RUINED_BY):
                        writer.node_reporter(teardown).add_property(name, value)

    def _write(self, report: pytest.TestReport | pytest.CollectReport, platform: str | None) -> None:
        for writer in junit_writers(self._config):
            case = writer.node_reporter(report)
            case.add_property(PLATFORM, platform or platform_of(self._config))
            case.add_property(NODE_ID, report.nodeid)
