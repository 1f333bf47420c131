"""The header, and the lines that say what the tables did."""

from __future__ import annotations

from collections import Counter

import pytest

from pytest_rockskip.hooks.account import Notice, Turn, at_end
from pytest_rockskip.hooks.skipping.actions import SKIPPED_BY
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of, skips_of
from pytest_rockskip.hooks.workers import told_by_workers
from pytest_rockskip.wording import counted


class Terminal:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._announced: str | None = None
        self._skipped: Counter[tuple[str, str]] = Counter()
        at_end(config, Turn.JUDGE, self._summary)

    def pytest_report_header(self) -> list[str]:
        skips = skips_of(self._config)
        self._announced = str(skips.platform)
        lines = [f"rockskip: {skips.platform}"]
        if files := [table.file for table in skips.tables if not table.bundled]:
            lines.append(f"rockskip tables: {', '.join(files)}")
        if any(table.bundled for table in skips.tables):
            lines.append("rockskip: the bundled table applies; turn it off with --rockskip-bundled=off")
        if mode_of(self._config) == "off":
            lines.append("rockskip: all rules are ignored (--rockskip-mode=off)")
        return lines

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if file := getattr(report, SKIPPED_BY, None):
            self._skipped[file, "test"] += 1

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if file := getattr(report, SKIPPED_BY, None):
            self._skipped[file, "file"] += 1

    def _summary(self, session: pytest.Session) -> list[Notice]:
        if session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return []
        return [Notice("", f"rockskip: {line}") for line in (*self._other_platforms(), *self._counts())]

    def _other_platforms(self) -> list[str]:
        """Those of pinned workers, or with tags that a conftest.py added after the header."""
        platforms = told_by_workers(self._config, "platform") or {
            "the tests": skips_of(self._config).platform
        }
        runners: dict[str, list[str]] = {}
        for runner, platform in platforms.items():
            runners.setdefault(str(platform), []).append(runner)
        if self._announced is None or runners.keys() == {self._announced}:
            return []
        return [f"{', '.join(names)} ran on {platform}" for platform, names in runners.items()]

    def _counts(self) -> list[str]:
        applied = mode_of(self._config) == "apply" and not self._config.option.collectonly
        tables = [table.file for table in skips_of(self._config).tables] if applied else []
        lines = []
        for file in dict.fromkeys([*tables, *sorted(file for file, _ in self._skipped)]):
            tests, files = self._skipped[file, "test"], self._skipped[file, "file"]
            amounts = [counted(tests, "test")] if tests or not files else []
            amounts += [counted(files, "whole file")] if files else []
            lines.append(f"{file} skipped {' and '.join(amounts)}")
        return lines
