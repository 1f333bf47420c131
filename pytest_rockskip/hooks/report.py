"""`--rockskip-report`: the run's account, its failing tests and its checks, as a page or a job summary."""

from __future__ import annotations

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.graphs.store.results import CheckResult
from pytest_rockskip.hooks import account
from pytest_rockskip.hooks.account import Notice, Turn
from pytest_rockskip.hooks.skipping.actions import Ruling, rulings_of
from pytest_rockskip.hooks.skipping.coverage import Coverage, RuleCoverage, coverage_of
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of
from pytest_rockskip.hooks.snapshots.delivery import results_of
from pytest_rockskip.hooks.snapshots.settings import settings_of, update_command
from pytest_rockskip.hooks.workers import is_worker
from pytest_rockskip.messages import RockskipError, counted, shell_command
from pytest_rockskip.report import check_report_path, write_report
from pytest_rockskip.report.review import (
    Banner,
    Command,
    Entry,
    Group,
    Item,
    Listing,
    Review,
    Tone,
    accept_command,
    count_changes,
    group_entries,
)
from pytest_rockskip.skips.condition import ALWAYS, NEVER
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.verdicts import PatternAudit, Verdict

_UNFINISHED = Review(
    "pytest",
    Banner(
        "This run did not finish", "bad", ("it is still running, could not start or crashed: see its output",)
    ),
)
_SHOWN = ("failed", "warned", "updated", "improved")
_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)

MAX_LISTED = 5_000
MAX_TEXTS = 500
_REMARK_LENGTH = 200
_TEXT_LENGTH = 8_000

_TONES: dict[Verdict, Tone] = {
    Verdict.FIXED: "good",
    Verdict.PARTLY_FIXED: "good",
    Verdict.FAILING_DIFFERENTLY: "bad",
    Verdict.DEAD: "doubtful",
}
_ERROR_PHASES = ("collect", "setup", "teardown")
# What a test did that its `xfail` rule does not allow.
_SURPRISES = {"passed": "passed under xfail", "failed differently": "failed differently"}
# The headings of failing tests in their order, each with what the banner counts them as.
_PARITY, _UNEXPECTED, _OTHER, _SNAPSHOT = (
    ("Compiled and eager disagree", "parity failure"),
    ("Tests that did not fail as their xfail rules say", "unexpected xfail result"),
    ("Failing tests", "failing test"),
    ("Tests that fail on their snapshots, as shown under Graphs", "snapshot failure"),
)


def install(config: pytest.Config) -> None:
    if is_worker(config) or config.option.help or config.option.markers:
        return
    # Made absolute now, as a test may change the working directory. No shell expands a `~` after `=`.
    path = config.invocation_params.dir / os.path.expanduser(config.option.rockskip_report)
    try:
        check_report_path(path)
        # Or after a crash, an earlier run's report would look current.
        write_report(path, _UNFINISHED)
    except RockskipError as error:
        raise pytest.UsageError(f"--rockskip-report: {error}") from None
    reporter = _Reporter(path)
    config.pluginmanager.register(reporter)
    account.at_end(config, Turn.REPORT, reporter.write)


class _Reporter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._failures: list[Failure] = []
        self._reported: tuple[pytest.Session, int] | None = None

    # Last, to see a report as the terminal does.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.failed and not hasattr(report, "wasxfail"):
            text = str(report.longrepr)
            message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            test, when = report.nodeid or ".", report.when or ""
            if report.when == "collect" and not message:
                message = text.rpartition("\n")[2].removeprefix("E").strip()
            text += "".join(
                f"\n\n{title}\n{body}" for title, body in report.sections if title.startswith("rockskip")
            )
            self._failures.append(Failure(test, when, message or text, text))

    pytest_collectreport = pytest_runtest_logreport

    def write(self, session: pytest.Session) -> Iterator[Notice]:
        try:
            write_report(self._path, _review(session, self._failures))
        except RockskipError as error:
            yield Notice("", f"error: --rockskip-report: {error}", fails=True)
        else:
            self._reported = session, session.exitstatus
            yield Notice("", f"rockskip report: {self._path}")

    def pytest_unconfigure(self) -> None:
        # Another plugin may fail the run after the account has closed.
        if self._reported and self._reported[0].exitstatus != self._reported[1]:
            with contextlib.suppress(RockskipError):
                write_report(self._path, _review(self._reported[0], self._failures))


def _review(session: pytest.Session, failures: Sequence[Failure]) -> Review:
    config = session.config
    results, notices, rulings = results_of(config), account.notices(config), rulings_of(config)
    groups = group_entries(_entry(result) for result in results if result.status in _SHOWN and result.new)
    first, rest = failure_listings(failures, results, rulings)
    failing = notice_listings([notice for notice in notices if notice.fails])
    others = notice_listings([notice for notice in notices if not notice.fails])
    reasons = [listing.reason for listing in (*first, *failing, *rest) if listing.reason]
    audit = []
    if mode_of(config) == "audit":
        from pytest_rockskip.hooks.supervised.auditor import audits_of, lifting_command

        audit = audit_listings(audits_of(config), lifting_command(config))
    return Review(
        f"pytest: {counted(session.testscollected, 'test')}, {counted(session.testsfailed, 'failure')}",
        _banner(session, reasons, groups),
        _with_commands(config, groups),
        [*first, *failing, *rest, *others],
        skip_listings(coverage_of(config), rulings, are_off=mode_of(config) == "off"),
        audit,
        _accept_all(config, groups),
    )


def _banner(session: pytest.Session, reasons: list[str], groups: Sequence[Group]) -> Banner:
    status, changes = session.exitstatus, [count_changes(groups)] if groups else []
    if session.shouldfail or session.shouldstop or status not in _TO_THE_END:
        return Banner("This run stopped early, so this report may be incomplete", "bad", (*reasons, *changes))
    if status == pytest.ExitCode.OK:
        return Banner("This run passed", "good", tuple(changes))
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        reasons = ["no tests ran"]
    unexplained = [] if reasons else ["another plugin failed it: see pytest's output"]
    return Banner("This run failed", "bad", (*reasons, *unexplained, *changes))


def _entry(result: CheckResult) -> Entry:
    is_recorded = result.status == "updated"
    return Entry(
        result.nodeid if result.name is None else f"{result.nodeid} ({result.name})",
        result.status,
        result.old,
        result.new,
        result.file,
        result.breaks,
        result.recompiles,
        fault="" if result.old or is_recorded else result.cause or "",
        damage=result.message,
        target="" if is_recorded else result.target,
    )


def _with_commands(config: pytest.Config, groups: Sequence[Group]) -> list[Group]:
    targets = [dict.fromkeys(entry.target for entry in group.entries if entry.target) for group in groups]
    changes_by_test = Counter(test for tests in targets for test in tests)
    completed = []
    for group, tests in zip(groups, targets, strict=True):
        purpose = _purpose(group.entries[0])
        if len(tests) > 1:
            purpose += f" in {len(tests):,} tests"
        if any(changes_by_test[test] > 1 for test in tests):
            purpose += f", with {'their' if len(tests) > 1 else 'its'} other changes"
        commands = (Command(purpose, update_command(config, tests)),) if tests else ()
        completed.append(replace(group, commands=commands))
    return completed


def _purpose(entry: Entry) -> str:
    if entry.fault == "damaged":
        return "Restore it from version control, or record it again"
    if entry.fault == "missing":
        return "To record it"
    return "To tighten the budget" if entry.status == "improved" else "To accept it"


def _accept_all(config: pytest.Config, groups: Sequence[Group]) -> Command | None:
    if not any(entry.status in ("failed", "warned") for group in groups for entry in group.entries):
        return None
    if received := settings_of(config).received:
        purpose = "From a CI job, download its received folder and accept all"
        return Command(purpose, accept_command(shown(received, config.invocation_params.dir)))
    purpose = "To accept all from a CI job, run it with --rockskip-received=received and download that folder"
    return Command(purpose, accept_command("received"))


@dataclass(frozen=True)
class Failure:
    """One failing report of a test, or of a file that could not be collected."""

    test: str
    phase: str
    message: str
    text: str  # with the traceback


def failure_listings(
    failures: Iterable[Failure], results: Iterable[CheckResult], rulings: Iterable[Ruling]
) -> tuple[list[Listing], list[Listing]]:
    """The failures that only this plugin can explain, and the rest."""
    failed_checks = defaultdict(list)
    for result in results:
        if result.status == "failed":
            failed_checks[result.nodeid].append(result)
    surprises = {_ungrouped(ruling.test): ruling for ruling in rulings if ruling.effect in _SURPRISES}
    items: dict[tuple[str, str], list[Item]] = {_PARITY: [], _UNEXPECTED: [], _OTHER: [], _SNAPSHOT: []}
    for failure in sorted(failures, key=lambda failure: (failure.test, failure.phase)):
        checks = failed_checks[_ungrouped(failure.test)] if failure.phase == "call" else []
        mismatch = next((check.message for check in checks if check.cause == "parity"), None)
        message, text, place = failure.message, failure.text, ""
        if mismatch:
            heading, label, message = _PARITY, "parity", mismatch
            text = mismatch if mismatch in failure.message else f"{mismatch}\n\n{text}"
        elif ruling := surprises.get(_ungrouped(failure.test)):
            heading, label, place = _UNEXPECTED, _SURPRISES[ruling.effect], ruling.place
        elif any(check.command and check.command in failure.message for check in checks):
            heading, label, message, text = _SNAPSHOT, "snapshot", "", ""
        else:
            heading, label = (
                _OTHER,
                f"error in {failure.phase}" if failure.phase in _ERROR_PHASES else "failed",
            )
        remark = message.strip().partition("\n")[0]
        is_told = text == remark and len(text) <= _REMARK_LENGTH
        items[heading].append(
            Item(
                ((label, "bad"),),
                failure.test,
                remark,
                place,
                text=_ends(text) if len(items[heading]) < MAX_TEXTS and not is_told else "",
                urgent=heading in (_PARITY, _UNEXPECTED),
                is_open=True,
            )
        )
    listings = {heading: _failure_listing(*heading, found) for heading, found in items.items() if found}
    first = [listings.pop(heading) for heading in (_PARITY, _UNEXPECTED) if heading in listings]
    return first, list(listings.values())


def _failure_listing(title: str, noun: str, items: list[Item]) -> Listing:
    total = f"The first {MAX_LISTED:,} of {len(items):,}" if len(items) > MAX_LISTED else ""
    reason = counted(len({item.subject for item in items}), noun)
    return Listing(title, total, tuple(items[:MAX_LISTED]), reason=reason)


def _ungrouped(nodeid: str) -> str:
    """Without the `@group` that xdist's `--dist=loadgroup` appends."""
    test, at, group = nodeid.rpartition("@")
    return test if at and "]" not in group and "::" not in group else nodeid


def _ends(text: str) -> str:
    half = _TEXT_LENGTH // 2
    return text if len(text) <= _TEXT_LENGTH else f"{text[:half]}\n[...]\n{text[-half:]}"


def notice_listings(notices: Iterable[Notice]) -> list[Listing]:
    """Under the terminal's headings. The notices must all fail the run, or none of them."""
    by_topic = defaultdict(list)
    for notice in notices:
        by_topic[notice.topic].append(notice)
    listings = []
    for topic, found in by_topic.items():
        items = tuple(map(_notice_item, found))
        reason = f"{topic}: {items[0].subject}" if topic else items[0].subject
        reason += f", and {len(items) - 1:,} more" if len(items) > 1 else ""
        listings.append(Listing(topic or "Notices", "", items, reason=reason if found[0].fails else ""))
    return listings


def _notice_item(notice: Notice) -> Item:
    first, _, rest = notice.text.partition("\n")
    labels: tuple[tuple[str, Tone], ...] = (("fails the run", "bad"),) if notice.fails else ()
    return Item(labels, first, text=rest, urgent=notice.fails, is_open=True)


def skip_listings(
    coverages: Iterable[Coverage], rulings: Iterable[Ruling], *, are_off: bool
) -> list[Listing]:
    """For each platform: rules that failed a test, others that need attention, those at work, the rest."""
    if are_off:
        return [Listing("Rules are off", "--rockskip-mode=off ignores all rules, so none covered a test", ())]
    surprises = defaultdict(list)
    for ruling in rulings:
        if ruling.effect in _SURPRISES:
            surprises[ruling.place].append(ruling)
    listings = []
    for coverage in sorted(coverages, key=lambda coverage: str(coverage.platform)):
        ranked = []
        for one in coverage.rules:
            here = set(one.tests) if one.rule.place in surprises else set()
            own = [ruling for ruling in surprises.get(one.rule.place, ()) if _ungrouped(ruling.test) in here]
            item, rule = _rule_item(one, own), one.rule
            rank = (not own, not (one.expired or one.dead), item.idle, not one.applies)
            ranked.append(((*rank, rule.bundled, rule.file, rule.line), item))
        items = tuple(item for _, item in sorted(ranked, key=lambda pair: pair[0]))
        in_force = f"{sum(one.applies for one in coverage.rules):,} of {counted(len(items), 'rule')} in force"
        total = f"{in_force}, covering {_covered(coverage.rules)}" if items else "No skip rules"
        listings.append(Listing(str(coverage.platform), total, items))
    return listings


def _covered(rules: Sequence[RuleCoverage]) -> str:
    tests, files = (
        {test for one in rules for test in one.tests},
        {file for one in rules for file in one.files},
    )
    amounts = [counted(len(tests), "test")] if tests or not files else []
    return " and ".join(amounts + ([counted(len(files), "whole file")] if files else []))


def _rule_item(covered: RuleCoverage, surprises: Sequence[Ruling]) -> Item:
    rule = covered.rule
    labels: list[tuple[str, Tone]] = [(rule.action, "plain")]
    remarks = [_covered([covered]) if covered.applies else "not for this platform"]
    facts = {}
    for effect, label in _SURPRISES.items():
        if tests := sorted({ruling.test for ruling in surprises if ruling.effect == effect}):
            labels.append((f"{len(tests):,} {label}", "bad"))
            remarks.append(f"{label}: {', '.join(tests)}")
            facts[label] = _listed(tests)
    if covered.expired:
        labels.append((f"expired {rule.expires}", "bad"))
    if covered.dead:
        labels.append((counted(len(covered.dead), "dead pattern"), "doubtful"))
        remarks.append(f"dead: {', '.join(map(str, covered.dead))}")
    facts |= _rule_facts(rule) | {
        "dead patterns": _listed([f"{pattern} (line {pattern.line})" for pattern in covered.dead]),
        "patterns": _listed([str(pattern) for pattern in rule.patterns]),
        "whole files": _listed(sorted(covered.files)),
        "tests": _listed(sorted(covered.tests)),
    }
    idle = not (covered.tests or covered.files or covered.expired or covered.dead)
    return Item(tuple(labels), rule.reason, "; ".join(remarks), rule.place, rule.issue, facts, idle)


def audit_listings(audits: Iterable[PatternAudit], lifting_command: Sequence[str]) -> list[Listing]:
    by_platform = defaultdict(list)
    for audit in sorted(audits, key=lambda one: (list(Verdict).index(one.verdict), one.rule.file, one.line)):
        by_platform[str(audit.platform)].append(audit)
    lift = Command("To lift the tests that passed, run on this platform", shell_command(lifting_command))
    listings = []
    for platform, found in sorted(by_platform.items()):
        counts = Counter(audit.verdict for audit in found)
        total = ", ".join(f"{count:,} {verdict.value}" for verdict, count in counts.items())
        commands = (lift,) if any(audit.passed for audit in found) else ()
        listings.append(Listing(platform, total, tuple(map(_audit_item, found)), commands))
    return listings


def _audit_item(audit: PatternAudit) -> Item:
    rule, label = audit.rule, (audit.verdict.value, _TONES.get(audit.verdict, "plain"))
    facts = {"result": audit.detail, "action": rule.action, "reason": rule.reason} | _rule_facts(rule)
    # A pattern that is one test's id has said it all.
    passed = [] if audit.passed == (audit.pattern,) else [f"passed: {test}" for test in sorted(audit.passed)]
    return Item(
        (label,),
        audit.pattern,
        audit.detail,
        audit.place,
        rule.issue,
        facts,
        text=_listed(passed),
        is_open=bool(passed),
    )


def _rule_facts(rule: Rule) -> dict[str, str]:
    return {
        "issue": rule.issue or "",
        "when": "" if rule.when == ALWAYS else str(rule.when),
        "unless": "" if rule.unless == NEVER else str(rule.unless),
        "error": "\n".join(rule.errors),
        "expires": str(rule.expires or ""),
    }


def _listed(lines: Sequence[str]) -> str:
    more = [f"... and {len(lines) - MAX_LISTED:,} more"] if len(lines) > MAX_LISTED else []
    return "\n".join([*lines[:MAX_LISTED], *more])
