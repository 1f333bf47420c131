"""The platform and the failing tests' ids as JUnit properties, for `rockskip record`."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_rockskip.hooks.node_ids import node_id_of
from pytest_rockskip.hooks.platform import platform_of
from pytest_rockskip.hooks.private import junit_writers
from pytest_rockskip.hooks.workers import link_of, told_by_workers

PLATFORM_PROPERTY = "rockskip.platform"
NODE_ID_PROPERTY = "rockskip.nodeid"


class JUnitProperties:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._item: pytest.Item | None = None
        self._has_failed = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        self._item, self._has_failed = item, False
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._item is not None:
            self._label(report, self._item)
        elif report.failed and report.when not in ("setup", "call", "teardown"):
            # xdist reports a crashed worker's test itself. No teardown follows to carry properties.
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
            writer.add_global_property(PLATFORM_PROPERTY, platform)

    def _label(self, report: pytest.TestReport, item: pytest.Item) -> None:
        # Writers take the properties from the last report of a test, so every later one gets them.
        self._has_failed = self._has_failed or report.outcome in ("failed", "rerun")
        link = link_of(self._config)
        if self._has_failed or link:
            platform = str(platform_of(self._config))
            # A pass on another platform than the suite's must not count for the suite's.
            if self._has_failed or (link and platform != link.gifts.get("platform")):
                labels = [(PLATFORM_PROPERTY, platform), (NODE_ID_PROPERTY, node_id_of(item))]
                report.user_properties += [label for label in labels if label not in report.user_properties]

    def _label_failed_call(self, teardown: pytest.TestReport) -> None:
        """Older writers close the test case of a failed call without properties if the teardown fails too."""
        for writer in junit_writers(self._config):
            if any(report.nodeid == teardown.nodeid for report in writer.open_reports):
                for name, value in teardown.user_properties:
                    if name in (PLATFORM_PROPERTY, NODE_ID_PROPERTY):
                        writer.node_reporter(teardown).add_property(name, value)

    def _write(self, report: pytest.TestReport | pytest.CollectReport, platform: str | None) -> None:
        for writer in junit_writers(self._config):
            case = writer.node_reporter(report)
            case.add_property(PLATFORM_PROPERTY, platform or platform_of(self._config))
            case.add_property(NODE_ID_PROPERTY, report.nodeid)
