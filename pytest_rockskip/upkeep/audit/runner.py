"""An audit in the process that runs the tests: keeps the covered ones, and tells how each went."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.hooks.collection import collection_of, is_test_file
from pytest_rockskip.hooks.node_ids import node_id_of, path_in_root
from pytest_rockskip.hooks.skipping.loaded_rules import skips_of
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.skips.expected_error import accepting_rule, describe_exception, error_matches
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.claims import claims_of, covering_rules
from pytest_rockskip.upkeep.audit.events import Ended, Event, Started
from pytest_rockskip.upkeep.audit.handover import Request
from pytest_rockskip.upkeep.audit.verdicts import Run, Survey
from pytest_rockskip.upkeep.causes import summary_of
from pytest_rockskip.upkeep.record.printed_errors import last_exception
from pytest_rockskip.upkeep.record.result import Outcome

_RULES = pytest.StashKey[list[Rule]]()


class Runner:
    def __init__(
        self,
        config: pytest.Config,
        request: Request,
        tell: Callable[[Event], None],
        deadly_files: Mapping[str, Run],
    ) -> None:
        """`deadly_files` killed an earlier worker that imported them."""
        self._config, self._only, self._tell, self._deadly_files = config, request.only, tell, deadly_files
        self._only_files = {
            test.partition("::")[0] for tests in (self._only or {}).values() for test in tests
        }
        self._broken_files: set[str] = set()
        self._covered: list[tuple[pytest.Item, list[Rule]]] | None = None
        self._failures: list[Run] = []
        self._calls_passed: list[bool] = []

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_make_collect_report_unimported(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        if not is_test_file(collector):
            return None
        file = path_in_root(self._config, collector.path)
        if run := self._deadly_files.get(file):
            return pytest.CollectReport(collector.nodeid, "failed", f"Importing it {run.outcome.value}.", [])
        # pytest would refuse a `file::test` that it does not find.
        is_needed = file in self._only_files or any("::" in str(argument) for argument in self._config.args)
        if self._only is not None and not is_needed:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if not is_test_file(collector) and not isinstance(collector, pytest.Class):
            yield
            return
        file = path_in_root(self._config, collector.path)
        try:
            matches = skips_of(self._config).index.whole_file_matches(file)
        except RockskipError:  # A subfolder's table. Skipping reports it within this very hook.
            matches = []
        rules = [match.rule for match in matches if match.rule.action == "skip"]
        self._tell(Started(file, _places(rules), is_import=True))
        result = yield
        # A file that is skipped here may well call `sys.exit`, which would end pytest.
        if result.excinfo is not None and isinstance(result.excinfo[1], SystemExit):
            error = describe_exception(result.excinfo[1])
            result.force_result(pytest.CollectReport(collector.nodeid, "failed", error, []))
        report = result.get_result() if result.excinfo is None else None
        if report is None or report.passed:
            self._tell(Ended(None))
            return
        self._broken_files.add(file)
        run = self._deadly_files.get(file) or _failed_import(report, rules)
        self._tell(Ended(run))
        if run.expected_by:
            report.outcome = "skipped"
            report.longrepr = (str(collector.path), 1, f"Skipped: {rules[0].reported_reason}")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        skips = skips_of(self._config)
        only = None if self._only is None else self._only.get(str(skips.platform), frozenset())
        # Counted before `-k` or a shard takes any away, since a pattern covers those too.
        self._covered = [(item, rules) for item in items if (rules := covering_rules(skips, item))]
        for item, rules in self._covered:
            is_audited = all(rule.audit and rule.action != "run" for rule in rules)
            if is_audited and (only is None or node_id_of(item) in only):
                item.stash[_RULES] = rules
        yield
        self._config.hook.pytest_deselected(items=[item for item in items if _RULES not in item.stash])
        items[:] = [item for item in items if _RULES in item.stash]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        if self._covered is None:  # Collection was cut short, and every pattern would look dead.
            return
        config, skips = self._config, skips_of(self._config)
        collected = collection_of(config)
        whole_files = (collected.whole if collected else frozenset()) - self._broken_files
        claims = claims_of(config, skips, self._covered, whole_files, self._broken_files)
        is_overridden = bool(requested_overrides(config.option.rockskip_platform))
        exempted = {
            node_id_of(item): not all(rule.patterns for rule in rules)
            for item, rules in self._covered
            if any(rule.action == "run" for rule in rules)
        }
        self._tell(Survey(skips.platform, is_overridden, skips.tables, claims, exempted))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._failures, self._calls_passed = [], []
        rules = item.stash.get(_RULES, [])
        self._tell(Started(node_id_of(item), _places([rule for rule in rules if rule.action == "skip"])))
        result = yield
        self._tell(Ended(self._run() if result.excinfo is None else None))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.when == "call":
            self._calls_passed.append(report.passed)
        if not report.failed:
            return
        rules = item.stash.get(_RULES, [])
        failure = call.excinfo.value if call.excinfo else pytest.fail.Exception(str(report.longrepr))
        accepting = []
        if first := accepting_rule(rules, failure):
            accepting = [first, *(rule for rule in rules if accepting_rule([rule], failure))]
            report.outcome, report.wasxfail = "skipped", first.reported_reason
        error = summary_of(describe_exception(failure))
        self._failures.append(Run(Outcome.FAILED, error, _places(accepting)))

    def _run(self) -> Run:
        if not self._failures:
            # The test's own report follows those of its subtests, and passes even if all were skipped.
            *subtests, own = self._calls_passed or [False]
            return Run(Outcome.PASSED if own and (any(subtests) or not subtests) else Outcome.SKIPPED)
        unexpected = next((failure for failure in self._failures if not failure.expected_by), None)
        places = frozenset().union(*(failure.expected_by for failure in self._failures))
        return unexpected or Run(Outcome.FAILED, self._failures[0].error, places)


def _failed_import(report: pytest.CollectReport, rules: Sequence[Rule]) -> Run:
    if report.skipped:
        return Run(Outcome.SKIPPED)
    error = last_exception(report.longreprtext)
    accepting = [rule for rule in rules if rule.error is None or error_matches(rule.error, error)]
    return Run(Outcome.NOT_COLLECTED, summary_of(error), _places(accepting))


def _places(rules: Sequence[Rule]) -> frozenset[str]:
    return frozenset(rule.place for rule in rules)
