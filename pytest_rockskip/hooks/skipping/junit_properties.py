"""The platform, and the failing tests' ids and errors, as JUnit properties, for `rockskip record`.

pytest's own names and messages keep their secrets, and `record` may run where it cannot know them. So the
properties are masked here, and `record` prefers them.
"""

from __future__ import annotations

from collections.abc import Generator
from functools import cached_property
from json import dumps

import pytest

from pytest_rockskip.hooks.collection import node_id_of
from pytest_rockskip.hooks.failures import RuinWatch, stored_errors_of
from pytest_rockskip.hooks.parity_modes import parity_of_run
from pytest_rockskip.hooks.private import junit_writers
from pytest_rockskip.hooks.run_platform import platform_of
from pytest_rockskip.hooks.workers import link_of, told_by_workers
from pytest_rockskip.runs.printed_errors import last_exception
from pytest_rockskip.runs.result import COMMIT, ERRORS, NODE_ID, PARITY, PLATFORM, RUINED_BY
from pytest_rockskip.runs.writing import commit_of
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.raised import Raised


class JUnitProperties:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._item: pytest.Item | None = None
        self._has_failed = False
        self._errors: dict[Raised, None] = {}  # Of all attempts.
        self._ruin = RuinWatch()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        self._item, self._has_failed, self._errors = item, False, {}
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
            error = Raised(last_exception(report.longreprtext)).stored().to_json()
            self._write(report, platform, vars(report).setdefault("rockskip_import_error", error))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        of_workers = set(told_by_workers(self._config, "platform").values())
        for writer in junit_writers(self._config):
            platform = min(of_workers) if len(of_workers) == 1 else str(platform_of(self._config))
            writer.add_global_property(PLATFORM, platform)
            if commit := commit_of(self._config.rootpath):
                writer.add_global_property(COMMIT, commit)
            if parity := parity_of_run(self._config):
                writer.add_global_property(PARITY, parity)

    @cached_property
    def _is_written(self) -> bool:
        return bool(getattr(self._config.option, "xmlpath", None) or junit_writers(self._config))

    def _label(self, report: pytest.TestReport, item: pytest.Item) -> None:
        # Writers take the properties from the last report of a test, so every later one gets them.
        if report.outcome in ("failed", "rerun"):
            self._has_failed = True
            self._errors |= dict.fromkeys(stored_errors_of(report) or [])
        if not report.passed:
            self._ruin.add(node_id_of(item), report)
        link = link_of(self._config)
        # A pass on another platform than the suite's must not count for the suite's.
        is_elsewhere = link and str(platform_of(self._config)) != link.gifts.get("platform")
        if not (self._has_failed or is_elsewhere or self._has_secret_id(report, item)):
            return
        labels = [(PLATFORM, str(platform_of(self._config))), (NODE_ID, masked(node_id_of(item)))]
        if self._errors:
            labels.append((ERRORS, dumps([error.to_json() for error in self._errors])))
        culprit = self._ruin.ruined_by([error.text for error in self._errors])
        if self._has_failed and culprit is not None:
            labels.append((RUINED_BY, masked(culprit)))
        report.user_properties += [label for label in labels if label not in report.user_properties]

    def _has_secret_id(self, report: pytest.TestReport, item: pytest.Item) -> bool:
        """`record` has to know such a test even if it passes, or the rule for its sibling would cover it."""
        may_have = report.when == "teardown" and "[" in item.name and self._is_written
        return may_have and masked(item.name) != item.name

    def _label_failed_call(self, teardown: pytest.TestReport) -> None:
        """Older writers close the test case of a failed call without properties if the teardown fails too."""
        for writer in junit_writers(self._config):
            if any(report.nodeid == teardown.nodeid for report in writer.open_reports):
                for name, value in teardown.user_properties:
                    if name in (PLATFORM, NODE_ID, ERRORS, RUINED_BY):
                        writer.node_reporter(teardown).add_property(name, value)

    def _write(
        self, report: pytest.TestReport | pytest.CollectReport, platform: str | None, error: object = None
    ) -> None:
        for writer in junit_writers(self._config):
            case = writer.node_reporter(report)
            case.add_property(PLATFORM, platform or platform_of(self._config))
            case.add_property(NODE_ID, masked(report.nodeid))
            if error:
                case.add_property(ERRORS, dumps([error]))
