"""`--rockskip-mode=audit`: runs only the tests that rules cover, and reports on each pattern."""

from __future__ import annotations

import pickle
from collections import Counter, defaultdict
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import pytest

from pytest_rockskip.hooks import account, collection, workers
from pytest_rockskip.hooks.account import Notice
from pytest_rockskip.hooks.collection import node_id_of, path_in_root
from pytest_rockskip.hooks.failures import raised_in
from pytest_rockskip.hooks.skipping.loaded_rules import Skips, skips_of
from pytest_rockskip.hooks.supervised.runner import Runner
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.runs.printed_errors import last_exception
from pytest_rockskip.runs.process import Processes, Suite
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.dead import Seen, fully_seen
from pytest_rockskip.skips.index import Match
from pytest_rockskip.skips.policy import accepting_rule
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.unwrapping import raised_in_text
from pytest_rockskip.upkeep.verdicts import (
    Claim,
    PatternAudit,
    Survey,
    Verdict,
    judge,
    summary_lines,
    surveys_after_one_round,
    surveys_in,
)

_RULES = pytest.StashKey[list[Rule]]()
_JOURNAL = pytest.StashKey[Processes]()
_TOPIC = "rockskip audit"


def install_auditor(config: pytest.Config, runner: Runner) -> None:
    """In the process that runs the tests."""
    collection.install(config)
    config.pluginmanager.register(_Auditor(config, runner), "rockskip-auditor")


def install_summary(config: pytest.Config, journal: Processes, *, is_shown: bool) -> None:
    """In the process that reports. Under the command, the verdicts wait for further rounds."""

    def close(session: pytest.Session) -> Iterator[Notice]:
        if journal.suites:
            account.allow_no_tests(config)  # That no rule covers a test here is a fine result.
        if config.option.collectonly or not is_shown:
            return
        surveys = surveys_after_one_round(journal)
        yield Notice(_TOPIC, "\n".join(summary_lines(surveys)))
        # A ruined process, or a shared fixture, fails no test of its own.
        if count := sum(one.verdict is Verdict.FAILING_DIFFERENTLY for one in judge(surveys)):
            yield Notice(_TOPIC, f"The tests of {counted(count, 'pattern')} fail differently.", fails=True)

    config.stash[_JOURNAL] = journal
    account.at_end(config, account.Turn.JUDGE, close)
    config.pluginmanager.register(_Crashes(journal), "rockskip-audit")


def audits_of(config: pytest.Config) -> list[PatternAudit]:
    """On the controller, at the end of the session. Empty in any other mode."""
    return judge(surveys_after_one_round(config.stash[_JOURNAL])) if _JOURNAL in config.stash else []


def lifting_command(config: pytest.Config) -> list[str]:
    """The words of the command that repeats this audit, and lifts what keeps passing."""
    option = config.option
    words = ["rockskip", "audit", "--write", *(f"--table={path}" for path in option.rockskip_table or ())]
    words += [f"--bundled={option.rockskip_bundled}"] if option.rockskip_bundled else []
    words += [f"--platform={option.rockskip_platform}"] if option.rockskip_platform else []
    selection = [*option.file_or_dir, *(["-k", option.keyword] if option.keyword else [])]
    selection += ["-m", option.markexpr] if option.markexpr else []
    return [*words, "--", *selection] if selection else words


class _Crashes:
    def __init__(self, journal: Processes) -> None:
        self._journal = journal

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        history = self._journal.by_name[workers.worker_id(report.node)]
        death = history.results[-1]
        for claim in (
            c for one in surveys_in(self._journal) if one.platform == history.platform for c in one.claims
        ):
            if claim.rule.action == "skip" and death.test in claim.tests:
                report.outcome, report.wasxfail = "skipped", f"{death.outcome.value} - {claim.rule.place}"


class _Auditor:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._config, self._runner = config, runner
        self._broken_files: set[str] = set()
        self._covered: list[tuple[pytest.Item, list[Rule]]] = []
        self._has_excused = False
        runner.describe = self._survey
        runner.amend = self._amend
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
            self._covered = [(item, rules) for item in items if (rules := skips.rules_for(item))]
        except RockskipError as error:  # A bad marker.
            if link := workers.link_of(self._config):
                link.stop_run(str(error))
            raise pytest.UsageError(str(error)) from None
        for item, rules in self._covered:
            if all(rule.audit and rule.action != "run" for rule in rules):
                item.stash[_RULES] = rules
        yield
        self._config.hook.pytest_deselected(items=[item for item in items if _RULES not in item.stash])
        items[:] = [item for item in items if _RULES in item.stash]

    def _survey(self, suite: Suite) -> Suite | None:
        if (collected := collection.collection_of(self._config)) is None:
            return None  # Collection was cut short, and every pattern would look dead.
        if self._runner.briefing.batch.tests is not None:
            return suite
        seen = collection.seen_in(self._config, collected)
        claims = _claims(skips_of(self._config), self._covered, seen, self._broken_files)
        exempted = {
            node_id_of(item): not all(rule.patterns for rule in rules)
            for item, rules in self._covered
            if any(rule.action == "run" for rule in rules)
        }
        tables = skips_of(self._config).tables
        survey = Survey(suite.platform, suite.is_overridden, tables, suite.tests, claims, exempted)
        return replace(suite, audit={"survey": pickle.dumps(survey).hex()})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and (rule := accepting_rule(item.stash.get(_RULES, []), raised_in(item, report))):
            report.outcome, report.wasxfail = "skipped", rule.reported_reason
            self._has_excused = True

    def _amend(self, result: Result) -> Result:
        has_excused, self._has_excused = self._has_excused, False
        return replace(result, outcome=Outcome.FAILED) if has_excused and not result.failed else result


def _claims(
    skips: Skips, covered: list[tuple[pytest.Item, list[Rule]]], seen: Seen, broken_files: Collection[str]
) -> tuple[Claim, ...]:
    """`broken_files` were skipped or could not be imported."""
    tests: dict[Match, list[str]] = defaultdict(list)
    exempt: Counter[Match] = Counter()
    marked: dict[Rule, list[str]] = defaultdict(list)
    for item, rules in covered:
        if any(rule.action == "run" for rule in rules):
            exempt.update(skips.matches(item))
            continue
        test = node_id_of(item)
        for match in skips.matches(item):
            tests[match].append(test)
        for rule in rules:
            if not rule.patterns:
                marked[rule].append(test)
    for file in sorted(broken_files):
        for match in skips.index.whole_file_matches(file):
            tests[match].append(file)

    matches = [match for match in skips.index.all() if match.rule.action != "run"]
    complete = set(fully_seen(skips.index, matches, seen))
    return (
        *(
            Claim(m.rule, m.pattern.text, m.pattern.line, tuple(tests[m]), m in complete, exempt[m])
            for m in matches
        ),
        *(Claim(rule, _common_start(ids), rule.line, tuple(ids), True) for rule, ids in marked.items()),
    )


def _common_start(tests: Sequence[str]) -> str:
    """The file, class or function that a marker is on."""
    if len(tests) == 1:
        return tests[0]
    levels = zip(*(test.partition("[")[0].split("::") for test in tests), strict=False)
    return "::".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
