"""The header, and the lines that say what the tables did."""

from __future__ import annotations

from collections import Counter

import pytest

from pytest_rockskip.hooks.account import Notice, Turn, at_end
from pytest_rockskip.hooks.skipping.actions import rulings_of
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of, skips_of
from pytest_rockskip.hooks.workers import told_by_workers
from pytest_rockskip.messages import counted
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.skips.table import unlisted_series, unseen_gpu


class Terminal:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._announced: str | None = None
        at_end(config, Turn.JUDGE, self._summary)

    def pytest_report_header(self) -> list[str]:
        skips = skips_of(self._config)
        self._announced = str(skips.platform)
        lines = [f"rockskip: {skips.platform}"]
        if files := [table.file for table in skips.tables if not table.bundled]:
            lines.append(f"rockskip tables: {', '.join(files)}")
        if any(table.bundled for table in skips.tables):
            lines.append("rockskip: the bundled table applies; turn it off with --rockskip-bundled=off")
        if caveat := unlisted_series(skips.rules, skips.platform):
            lines.append(f"rockskip: {caveat}")
        if mode_of(self._config) == "off":
            lines.append("rockskip: all rules are ignored (--rockskip-mode=off)")
        return lines

    def _summary(self, session: pytest.Session) -> list[Notice]:
        if session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return []
        return [
            Notice("", f"rockskip: {line}")
            for line in (*self._warnings(), *self._other_platforms(), *self._counts())
        ]

    def _warnings(self) -> list[str]:
        skips, overrides = skips_of(self._config), requested_overrides(self._config.option.rockskip_platform)
        caveat = unseen_gpu(skips.rules, skips.platform, overrides)
        return [f"warning: {caveat}"] if caveat else []

    def _other_platforms(self) -> list[str]:
        """Lines for platforms other than the header's: a pinned worker's, or with tags that came later."""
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
        counts = Counter(
            (ruling.file, "whole" if ruling.is_whole_file else ruling.effect)
            for ruling in rulings_of(self._config)
        )
        lines = []
        for file in dict.fromkeys([*tables, *sorted(file for file, _ in counts)]):
            tests, files = counts[file, "skipped"], counts[file, "whole"]
            amounts = [counted(tests, "test")] if tests or not files else []
            amounts += [counted(files, "whole file")] if files else []
            others = [
                f"{counts[file, effect]:,} {effect}"
                for effect in ("xfailed", "flaky")
                if counts[file, effect]
            ]
            lines.append("; ".join([f"{file} skipped {' and '.join(amounts)}", *others]))
        return lines
