"""The processes of a supervised pytest, put together from the lines of their logs.

These lines are the run log's, with a few more that steer the next round and are never kept.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.log import LogLine, line_of, result_in
from pytest_rockskip.runs.result import DEADLY, Result

FIRST_ROUND = "suite"  # Its kind.


@dataclass(frozen=True)
class Suite:
    """What a process has collected. Ids are masked, as in a log."""

    platform: Platform
    is_overridden: bool
    tests: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()
    audit: Mapping[str, Any] = field(default_factory=dict)  # Plain JSON.
    # The rest is how pytest was set up. It is for the command, and stays out of the logs that are kept.
    root: Path = Path()
    tables: tuple[Path, ...] = ()
    has_bundled: bool = False
    log_folder: str | None = None  # As `--rockskip-log` gives it.
    report: str | None = None  # As `--rockskip-report` gives it.


@dataclass(eq=False)
class Process:
    """All that one process did, in order."""

    # A worker's position among those of `-n` or `--tx`. Its replacement takes the same one.
    seat: int
    platform: Platform | None = None
    failed_imports: list[Result] = field(default_factory=list)  # Also those that were skipped.
    results: list[Result] = field(default_factory=list)
    # For each shared fixture that failed in its teardown, that failure for each test that used it.
    failed_fixtures: list[tuple[Result, ...]] = field(default_factory=list)
    notes: list[Mapping[str, Any]] = field(default_factory=list)  # For an audit of the source.
    # The tests that it wants tried again in a fresh process. None unless it made way for one.
    retried: tuple[str, ...] | None = None


def seat_line(seat: int) -> LogLine:
    return {"seat": seat}


def suite_line(suite: Suite) -> LogLine:
    paths = {"root": str(suite.root), "tables": list(map(str, suite.tables))}
    fields = {name: value for name, value in vars(suite).items() if name != "platform"}
    return {"platform": str(suite.platform), "suite": fields | paths}


def import_line(failures: Iterable[Result]) -> LogLine:
    """A file, class or folder has been collected: well, if there is no failure."""
    return {"imported": list(map(line_of, failures))}


def fixture_line(users: Iterable[Result]) -> LogLine:
    return {"fixture_failed": list(map(line_of, users))}


def retiring_line(retried: Iterable[str] = ()) -> LogLine:
    return {"retiring": list(retried)}


class Processes:
    """The processes of one pytest, which is one round."""

    def __init__(self, number: int = 1, kinds: Mapping[int, str] | None = None) -> None:
        """The round's number, and its kind on each seat, go into its results."""
        self.suites: dict[Platform, Suite] = {}
        self.by_name: dict[str, Process] = {}
        self.deadly_files: dict[int, dict[str, Result]] = {}  # By seat.
        self._number, self._kinds = number, kinds or {}

    def on(self, platform: Platform) -> list[Process]:
        return [process for process in self.by_name.values() if process.platform == platform]

    def add(self, name: str, line: LogLine) -> list[Result]:
        """Returns the results of a test or an import that the line holds."""
        if "seat" in line:
            self.by_name[name] = Process(line["seat"])
        process = self.by_name[name]
        stamp = {"round": self._number, "kind_of_round": self._kinds.get(process.seat, FIRST_ROUND)}
        if "end" in line:
            process.results.append(result_in(line | stamp))
            return process.results[-1:]
        if "imported" in line:
            failures = [result_in(one | stamp) for one in line["imported"]]
            process.failed_imports += failures
            deadly = {failure.test: failure for failure in failures if failure.outcome in DEADLY}
            self.deadly_files.setdefault(process.seat, {}).update(deadly)
            return failures
        if "platform" in line:
            process.platform = Platform.parse(line["platform"])
            if process.platform not in self.suites:
                self.suites[process.platform] = _suite_in(line["suite"], process.platform)
        elif "fixture_failed" in line:
            process.failed_fixtures.append(tuple(result_in(one | stamp) for one in line["fixture_failed"]))
        elif "note" in line:
            process.notes.append(line["note"])
        elif "retiring" in line:
            process.retried = tuple(line["retiring"])
        return []


def _suite_in(fields: dict[str, Any], platform: Platform) -> Suite:
    typed: dict[str, Any] = {name: tuple(fields[name]) for name in ("tests", "deselected")}
    typed |= {"root": Path(fields["root"]), "tables": tuple(map(Path, fields["tables"]))}
    return Suite(platform, **fields | typed)
