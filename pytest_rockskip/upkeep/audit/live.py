"""An audit that runs the tests: from what its pytest has found to observations and further rounds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.runs.process import Processes, Suite
from pytest_rockskip.runs.result import Result
from pytest_rockskip.skips.table import load_table, with_bundled
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS, Inventory, Observations
from pytest_rockskip.upkeep.audit.reach import AuditedFleet
from pytest_rockskip.upkeep.audit.repeating import Repeating, first_results
from pytest_rockskip.upkeep.audit.survey import Survey
from pytest_rockskip.upkeep.audit.tightening import tests_that_could_change
from pytest_rockskip.upkeep.rounds import Plan


def table_paths_of(suite: Suite) -> dict[str, Path]:
    """The paths of the tables, by name. A worker on another machine has paths of its own."""
    named = zip(suite.audit["tables"], suite.tables, strict=True)
    return {name: path if path.exists() else Path(name).expanduser() for name, path in named}


def _observations_of(suite: Suite, results: dict[str, list[Result]]) -> Observations:
    return Observations(suite.platform, Inventory.from_json(suite.audit), results)


def survey_of(suite: Suite, results: dict[str, list[Result]]) -> Survey:
    """A survey that assumes that all further rounds go as these results have."""
    tables = [load_table(path, suite.root) for path in table_paths_of(suite).values()]
    return Survey(_observations_of(suite, results), with_bundled(tables, suite.has_bundled), None)


def surveys_after_one_round(processes: Processes) -> list[Survey]:
    return [
        survey_of(suite, first_results(suite.tests, processes.on(platform)))
        for platform, suite in processes.suites.items()
    ]


class RuleAudit:
    """An audit of the rules on all the platforms of one pytest, given its first round."""

    def __init__(self, first: Processes, repeat: int) -> None:
        self.suites, self._repeat = list(first.suites.values()), repeat
        self._repeating = [Repeating(suite.tests, first.on(suite.platform)) for suite in self.suites]
        self.observations = [
            _observations_of(suite, one.results)
            for suite, one in zip(self.suites, self._repeating, strict=True)
        ]

    def settling(self) -> list[Plan[None]]:
        return [one.settle_first_round() for one in self._repeating]

    def repeating(self) -> list[Plan[None]]:
        """The plans that follow `settling`. Only the tests whose rules might change are run again."""
        hopes = [
            survey_of(suite, one.results) for suite, one in zip(self.suites, self._repeating, strict=True)
        ]
        fleet = AuditedFleet(hopes)
        return [
            self._plan(
                suite, hope, one, tests_that_could_change(hope, fleet, is_shared=bool(suite.log_folder))
            )
            for suite, hope, one in zip(self.suites, hopes, self._repeating, strict=True)
        ]

    def _plan(self, suite: Suite, hope: Survey, repeating: Repeating, failing: set[str]) -> Plan[None]:
        wanted = hope.passing | failing
        yield from repeating.repeat(wanted, self._repeat)
        tests = set(repeating.steady(wanted))

        def would_run(test: str) -> bool:
            rules = hope.rules_of.get(test, ())
            return not rules or (hope.winner(test).action != "skip" and all(rule.audit for rule in rules))

        order = [test for test in suite.audit[NEIGHBOURS] if test in tests or would_run(test)]
        unguarded = {test for test in order if test not in hope.rules_of or test in hope.exempted}
        newcomers = {test for test in tests if hope.winner(test).action == "skip"}
        yield from repeating.among_neighbours(tests, order, unguarded, newcomers)

    def log_parts(self) -> Iterable[tuple[Suite, Sequence[Result]]]:
        for suite, seen in zip(self.suites, self.observations, strict=True):
            results = [result for own in seen.results.values() for result in own]
            yield replace(suite, audit=seen.inventory.to_json()), results
