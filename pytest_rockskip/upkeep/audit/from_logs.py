"""The observations in the logs of a fleet's audits and ordinary runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Outcome, Result, Run
from pytest_rockskip.runs.sources import read_results
from pytest_rockskip.skips.dead import Seen, all_files, fully_seen
from pytest_rockskip.skips.index import Match, RuleIndex
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.observations import (
    ORDINARY_RUNS,
    Inventory,
    Observations,
    inventory_of,
    joined,
    series_of_platform,
)

_TEST_FILES = ("test_*.py", "*_test.py")  # pytest's default.


@dataclass
class _Series:
    """All the logs of one machine with one series of each version. Nightlies change every day."""

    platforms: dict[Run, Platform] = field(default_factory=dict)
    inventories: dict[Run, Inventory] = field(default_factory=dict)  # Of the audits.
    audited: list[Result] = field(default_factory=list)
    ordinary: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))  # Of covered tests.
    files: set[str] = field(default_factory=set)  # Those of which an ordinary run collected a test.


def observations_in(
    sources: Sequence[Path], rules: Sequence[Rule], root: Path, warn: Callable[[str], None]
) -> list[Observations]:
    """`root` is the checkout, whose files tell whether ordinary runs have seen all that a pattern covers."""
    all_series: dict[Platform, _Series] = defaultdict(_Series)
    series_of_run: dict[Run, _Series] = {}
    matches = cache(RuleIndex(rules).matches)
    for path, result in read_results(sources, warn):
        run, test = result.run, result.test
        # In a JUnit file, a failure that a rule accepted looks like a skip.
        if path.suffix.lower() == ".xml" or result.junit_name or not run.platform:
            continue
        if run not in series_of_run:
            try:
                platform = Platform.parse(run.platform)
                series = series_of_run[run] = all_series[series_of_platform(platform)]
                series.platforms[run] = platform
                if run.audit:
                    series.inventories[run] = Inventory.from_json(run.audit)
            except RockskipError as error:
                raise RockskipError(error.cause, path) from None
        series = series_of_run[run]
        if run.audit:
            series.audited += [] if result.outcome is Outcome.NOT_RUN else [result]
        elif "::" in test:
            series.files.add(test.partition("::")[0])
            if matches(test):
                series.ordinary[test] += _as_evidence(result)
    if not all_series:
        raise RockskipError("the results hold no log; run `rockskip audit -- --rockskip-log=DIR` to get one")

    @cache
    def test_files() -> set[str]:
        return {file for file in all_files(root) if any(fnmatch(Path(file).name, one) for one in _TEST_FILES)}

    observations = []
    for series in all_series.values():
        audits = list(_audits(series))
        observations += audits
        if series.ordinary:
            flaky = {test for test in series.ordinary if any(m.rule.action == "flaky" for m in matches(test))}
            results = _last_runs(series.ordinary, audits, flaky)
            observations.append(_ordinary(series, results, rules, test_files()))
    return observations


def _as_evidence(result: Result) -> list[Result]:
    """A pass counts only under a rule. Before there was one, it says nothing of the rule's bug."""
    is_under_rule = result.excuse is not None and result.excuse.by_rule
    if result.outcome is Outcome.XFAILED and is_under_rule:
        return [replace(result, outcome=Outcome.FAILED)]
    return [result] if result.failed or (result.outcome is Outcome.PASSED and is_under_rule) else []


def _audits(series: _Series) -> Iterator[Observations]:
    """The audits of the latest audited commit. Shards and repeats on one platform count together."""
    if not series.inventories:
        return
    commit = max(series.inventories, key=lambda run: run.time).commit
    runs: dict[Platform, set[Run]] = defaultdict(set)
    for run in (run for run in series.inventories if run.commit == commit):
        runs[series.platforms[run]].add(run)
    for platform, own in runs.items():
        results: dict[str, list[Result]] = {}
        for result in (result for result in series.audited if result.run in own):
            results.setdefault(result.test, []).append(result)
        inventories = [inventory for run, inventory in series.inventories.items() if run in own]
        yield Observations(platform, joined(inventories), results)


def _last_runs(
    ordinary: dict[str, list[Result]], audits: Sequence[Observations], flaky: Collection[str]
) -> dict[str, list[Result]]:
    """An audit of a test replaces the runs before it, but not a flaky failure on the same commit."""
    last = {}
    for test, results in ordinary.items():
        audited = [result.run for one in audits for result in one.results.get(test, ())]
        if audit := max(audited, key=lambda run: run.time, default=None):
            results = [
                one
                for one in results
                if one.run.time >= audit.time or (test in flaky and one.run.commit == audit.commit)
            ]
        results = sorted(results, key=lambda result: result.run.time)
        runs = set(list(dict.fromkeys(one.run.id for one in reversed(results)))[:ORDINARY_RUNS])
        last[test] = [result for result in results if result.run.id in runs]
    return last


def _ordinary(
    series: _Series, results: dict[str, list[Result]], rules: Iterable[Rule], on_disk: set[str]
) -> Observations:
    platform = series.platforms[max((run for run in series.platforms if not run.audit), key=lambda r: r.time)]
    index = RuleIndex(rule for rule in rules if rule.applies_on(platform))
    covered: dict[Match, list[str]] = {match: [] for match in index.all()}
    for test in results:
        for match in index.matches(test):
            covered[match].append(test)
    complete = fully_seen(index, index.all(), Seen(series.files, on_disk - series.files, None))
    return Observations(platform, inventory_of(covered, complete), results, is_ordinary=True)
