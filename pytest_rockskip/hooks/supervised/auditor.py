"""`--rockskip-mode=audit`: runs only the tests that rules cover, and tells what each pattern covers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any

import pytest

from pytest_rockskip.hooks import account, collection, workers
from pytest_rockskip.hooks.collection import logged_id, logged_names, path_in_root
from pytest_rockskip.hooks.failures import raised_in
from pytest_rockskip.hooks.parity_modes import parity_modes_of
from pytest_rockskip.hooks.skipping.loaded_rules import skips_of
from pytest_rockskip.hooks.supervised.runner import Runner
from pytest_rockskip.messages import Notice, RockskipError, counted
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.printed_errors import last_exception, outcome_of
from pytest_rockskip.runs.process import Processes, Suite
from pytest_rockskip.runs.result import Excuse, Outcome, Result
from pytest_rockskip.skips.dead import fully_seen
from pytest_rockskip.skips.index import Match
from pytest_rockskip.skips.policy import accepting_rule, missing_parity
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.unwrapping import raised_in_text
from pytest_rockskip.upkeep.audit.live import survey_of, surveys_after_one_round
from pytest_rockskip.upkeep.audit.observations import NEEDS_PARITY, NEIGHBOURS, inventory_of
from pytest_rockskip.upkeep.audit.survey import Survey
from pytest_rockskip.upkeep.audit.verdicts import PatternAudit, Verdict, judge, summary_lines

_RULES = pytest.StashKey[list[Rule]]()
_AUDITS = pytest.StashKey[list[PatternAudit]]()
_TOPIC = "rockskip audit"


def install_auditor(config: pytest.Config, runner: Runner) -> None:
    """Call it in the process that runs the tests."""
    collection.install(config)
    config.pluginmanager.register(_Auditor(config, runner), "rockskip-auditor")


def install_summary(config: pytest.Config, processes: Processes, *, is_shown: bool) -> None:
    """Call it in the process that reports. Under the command, the verdicts wait for further rounds."""

    def close(session: pytest.Session) -> Iterator[Notice]:
        if processes.suites:
            account.allow_no_tests(config)  # That no rule covers a test here is a fine result.
        if config.option.collectonly or not is_shown:
            return
        surveys = surveys_after_one_round(processes)
        audits = config.stash[_AUDITS] = judge(surveys)
        yield Notice(_TOPIC, "\n".join(summary_lines(surveys)))
        # A ruined process, or a shared fixture, fails no test of its own.
        if count := sum(one.verdict is Verdict.FAILING_DIFFERENTLY for one in audits):
            yield Notice(_TOPIC, f"The tests of {counted(count, 'pattern')} fail differently.", fails=True)

    account.at_end(config, account.Turn.JUDGE, close)
    config.pluginmanager.register(_Crashes(processes), "rockskip-audit")


def audits_of(config: pytest.Config) -> list[PatternAudit]:
    """The verdicts for the report. Empty under the command, which writes the final ones itself."""
    return config.stash.get(_AUDITS, [])


def lifting_command(config: pytest.Config) -> list[str]:
    """The words of the command that repeats this audit, and lifts what keeps passing."""
    option = config.option
    words = ["rockskip", "audit", "--write", *(f"--table={path}" for path in option.rockskip_table or ())]
    words += [f"--bundled={option.rockskip_bundled}"] if option.rockskip_bundled else []
    words += [f"--platform={option.rockskip_platform}"] if option.rockskip_platform else []
    selection = [*option.file_or_dir, *(["-k", option.keyword] if option.keyword else [])]
    selection += ["-m", option.markexpr] if option.markexpr else []
    return [*words, "--", *selection] if selection else words


def in_usual_order(config: pytest.Config, items: Iterable[pytest.Item]) -> list[pytest.Item]:
    """The items in the given order, or in their files' if a plugin shuffles them: no audit relies on luck."""
    collected = collection.collection_of(config)
    is_shuffled = config.pluginmanager.has_plugin("randomly") or getattr(
        config.option, "random_order_enabled", False
    )
    positions = {item: n for n, item in enumerate(collected.items)} if collected and is_shuffled else {}
    return sorted(items, key=lambda item: positions.get(item, 0))


class _Crashes:
    """A crash under a `skip` rule is what the rule says, and no failure of the run."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._surveys: dict[Platform, Survey] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        process = self._processes.by_name[workers.worker_id(report.node)]
        # Only the first round of an audit of rules tells what they cover, and only its reports are shown.
        if (platform := process.platform) is None or "covered" not in self._processes.suites[platform].audit:
            return
        if platform not in self._surveys:
            self._surveys[platform] = survey_of(self._processes.suites[platform], {})
        survey, death = self._surveys[platform], process.results[-1]
        if death.test in survey.rules_of and (rule := survey.winner(death.test)).action == "skip":
            report.outcome, report.wasxfail = "skipped", f"{death.outcome.value} - {rule.place}"


class _Auditor:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._config, self._runner = config, runner
        self._is_first_round = runner.briefing.batch.tests is None
        self._broken_files: set[str] = set()
        self._covered: dict[pytest.Item, list[Rule]] = {}
        self._neighbours: list[pytest.Item] = []
        self._excused_phases: set[str] = set()
        self._missing_parity: str | None = None
        runner.describe, runner.amend = self._describe, self._amend
        runner.sets_shared_failures_aside = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        result = yield
        is_in_file = collection.is_test_file(collector) or isinstance(collector, pytest.Class)
        if result.excinfo or not is_in_file or (report := result.get_result()).passed:
            return
        file = path_in_root(self._config, collector.path)
        self._broken_files.add(file)
        if report.skipped:
            return
        matches = skips_of(self._config).index.whole_file_matches(file)
        rules = [match.rule for match in matches if match.rule.action == "skip"]
        is_expected = accepting_rule(rules, raised_in_text(last_exception(report.longreprtext)))
        if is_expected or (rules and file in self._runner.briefing.deadly_files):
            report.outcome = "skipped"
            report.longrepr = (str(collector.path), 1, f"Skipped: {rules[0].reported_reason}")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        skips = skips_of(self._config)
        try:
            # Counted before `-k` or a shard takes any away, since a pattern covers those too.
            self._covered = {item: rules for item in items if (rules := skips.rules_for(item))}
        except RockskipError as error:  # A bad marker.
            if link := workers.link_of(self._config):
                link.stop_run(str(error))
            raise pytest.UsageError(str(error)) from None
        for item, rules in self._covered.items():
            if all(rule.audit and rule.action != "run" for rule in rules):
                item.stash[_RULES] = rules
        yield
        if self._is_first_round:  # A later one names its tests.
            files = {item.path for item in items if _RULES in item.stash}
            self._neighbours = in_usual_order(self._config, (item for item in items if item.path in files))
            self._config.hook.pytest_deselected(items=[item for item in items if _RULES not in item.stash])
            items[:] = [item for item in items if _RULES in item.stash]

    def _describe(self, suite: Suite) -> Suite | None:
        config, skips = self._config, skips_of(self._config)
        if (collected := collection.collection_of(config)) is None:
            return None  # Collection was cut short, and every pattern would look dead.
        if not self._is_first_round:
            return suite
        covered: dict[Match, list[str]] = {match: [] for match in skips.index.all()}
        markers: dict[Rule, list[str]] = defaultdict(list)
        for item, rules in self._covered.items():
            for match in skips.matches(item):
                covered[match].append(logged_id(item))
            for rule in (rule for rule in rules if not rule.patterns):
                markers[rule].append(logged_id(item))
        for file in sorted(self._broken_files):
            for match in skips.index.whole_file_matches(file):
                covered[match] += logged_names(config, [file])
        inventory = replace(
            inventory_of(
                covered, fully_seen(skips.index, list(covered), collection.seen_in(config, collected))
            ),
            markers={rule: tuple(tests) for rule, tests in markers.items()},
            tables=tuple(table.file for table in skips.tables if not table.bundled),
            has_bundled=suite.has_bundled,
        )
        return replace(
            suite, audit=inventory.to_json() | {NEIGHBOURS: list(map(logged_id, self._neighbours))}
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report, rules = (yield).get_result(), item.stash.get(_RULES, [])
        self._missing_parity = next(
            filter(None, (missing_parity(rule, parity_modes_of(item)) for rule in rules)), None
        )
        if report.failed and (rule := accepting_rule(rules, raised_in(item, report))):
            report.outcome, report.wasxfail = "skipped", rule.reported_reason
            self._excused_phases.add(report.when)

    def _amend(self, result: Result) -> Result:
        """What the terminal shows as expected is still a failure to the audit, and no pass is blind."""
        phases, self._excused_phases = self._excused_phases, set()
        mode, self._missing_parity = self._missing_parity, None
        if mode and not result.failed:
            excuse = Excuse(False, "", f"{NEEDS_PARITY}{mode}")
            return replace(result, outcome=Outcome.SKIPPED, errors=(), excuse=excuse)
        if not phases or result.failed:
            return result
        outcome = outcome_of([error.text for error in result.errors], only_in_teardown=phases == {"teardown"})
        return replace(result, outcome=outcome, excuse=None)
