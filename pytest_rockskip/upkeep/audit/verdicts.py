"""What an audit's results say of each pattern."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_rockskip.messages import counted, printable
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import DEADLY, Outcome, Result
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.observations import NEEDS_PARITY
from pytest_rockskip.upkeep.audit.survey import Claim, Survey, has_only_passed, rounds_in
from pytest_rockskip.upkeep.causes import summary_of


class Verdict(str, enum.Enum):
    FIXED = "fixed"
    PARTLY_FIXED = "partly fixed"
    FAILING_DIFFERENTLY = "failing differently"
    DEAD = "dead"
    STILL_NEEDED = "still needed"
    NO_EVIDENCE = "no evidence"
    NOT_AUDITED = "not audited"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class PatternAudit:
    platform: Platform
    rule: Rule
    pattern: str
    line: int
    verdict: Verdict
    detail: str  # One line of plain text.
    passed: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        return f"{self.rule.file}:{self.line}"


# What became of a test, and the verdict on a pattern with no other.
_State = tuple[str, Verdict]


def judge(surveys: Iterable[Survey]) -> list[PatternAudit]:
    return [
        PatternAudit(
            survey.platform,
            claim.rule,
            claim.pattern,
            claim.line,
            *_judge(claim, survey),
            passed=tuple(test for test in claim.tests if test in survey.passing),
        )
        for survey in sorted(surveys, key=lambda survey: str(survey.platform))
        for claim in survey.claims
        # Ordinary runs say nothing new of other rules.
        if not survey.is_ordinary or claim.rule.action == "flaky"
    ]


def _judge(claim: Claim, survey: Survey) -> tuple[Verdict, str]:
    if not claim.rule.audit:
        return Verdict.NOT_AUDITED, "audit = false"
    if claim.is_new:
        return Verdict.NO_EVIDENCE, "the rule is newer than the results"
    if not claim.tests:
        if claim.exempt:
            return Verdict.NOT_AUDITED, "a `run` rule exempts its tests"
        if claim.is_complete and not survey.is_ordinary:
            return Verdict.DEAD, "matches no test"
        return Verdict.NO_EVIDENCE, "none of its tests was collected"
    states = {test: _state(claim.rule, test, survey) for test in claim.tests}
    verdict, detail = overall(states.values())
    if verdict is Verdict.FAILING_DIFFERENTLY:
        test = next(test for test, state in states.items() if state[1] is verdict)
        detail += f"; {test}: {_unexpected_failure(test, survey)}"
    return verdict, detail


def overall(states: Iterable[_State]) -> tuple[Verdict, str]:
    """The verdict on several tests, and how many went each way."""
    counts = Counter(states)
    detail = ", ".join(f"{count} {words}" for (words, _), count in sorted(counts.items()))
    verdicts = {verdict for _, verdict in counts}
    for verdict in (Verdict.FAILING_DIFFERENTLY, Verdict.STILL_NEEDED):
        if verdict in verdicts:
            return verdict, detail
    if len(verdicts) == 1:
        return verdicts.pop(), detail
    return (Verdict.PARTLY_FIXED if Verdict.FIXED in verdicts else Verdict.NO_EVIDENCE), detail


def failure_state(results: Sequence[Result]) -> _State:
    """The state of a test that has failed at least once."""
    has_passed = any(result.wholly_passed for result in results)
    outcome = next(result.outcome for result in results if result.failed)
    return "passed only at times" if has_passed else outcome.value, Verdict.STILL_NEEDED


def _state(rule: Rule, test: str, survey: Survey) -> _State:
    results = survey.results.get(test, [])
    if survey.has_failed(test):
        if survey.fails_for_other_rules(rule, test):
            return "failed only with another rule's error", Verdict.FIXED
        is_unexpected = _unexpected_failure(test, survey) is not None
        if not _has_won(rule, test, survey, is_unexpected):
            return "left to a rule that wins over this one", Verdict.NOT_AUDITED
        if is_unexpected:
            return "failed in another way", Verdict.FAILING_DIFFERENTLY
        return failure_state(results)
    if not has_only_passed(results):
        words = "skipped a subtest" if any(one.skipped_subtests for one in results) else "skipped"
        reasons = (one.excuse.reason for one in results if one.excuse)
        words = next((reason for reason in reasons if reason.startswith(NEEDS_PARITY)), words)
        return words if results else "not run", Verdict.NO_EVIDENCE
    if test not in survey.passing or (survey.repeat is None and rule.action == "flaky"):
        return f"passed in {counted(rounds_in(results), 'run')}, which is no proof", Verdict.NO_EVIDENCE
    return "passed", Verdict.FIXED


def _has_won(rule: Rule, test: str, survey: Survey, is_unexpected: bool) -> bool:
    """Whether an ordinary run would put the test's failure down to this rule."""
    winner, rules = survey.winner(test), survey.rules_of[test]
    if is_unexpected or winner.action == "skip":
        return rule is winner
    accepting = [
        next(other for other in (winner, *rules) if survey.accepted_as(other, error) is not None)
        for error in survey.errors_of(test)
        if any(survey.accepted_as(other, error) is not None for other in rules)
    ]
    return rule in accepting or (rule is winner and (rule.action == "flaky" or not accepting))


def _unexpected_failure(test: str, survey: Survey) -> str | None:
    """How the test failed, if its rules do not provide for that."""
    rules = survey.rules_of[test]
    is_skipped = survey.winner(test).action == "skip"
    for result in (result for result in survey.results[test] if result.failed):
        needs_skip = result.outcome in (*DEADLY, Outcome.NOT_COLLECTED)
        if needs_skip and not is_skipped:
            return ": ".join([result.outcome.value, *(summary_of(error.text) for error in result.errors[:1])])
        for error in () if result.outcome in DEADLY else result.errors:
            if all(survey.accepted_as(rule, error) is None for rule in rules):
                return summary_of(error.text)
    return None


def summary_lines(surveys: Iterable[Survey]) -> Iterator[str]:
    for survey in sorted(surveys, key=lambda survey: str(survey.platform)):
        rows = [(one.verdict, one.pattern, one.detail, one.place) for one in judge([survey])]
        if rows or not survey.is_ordinary:
            title = f"On {survey.platform}{', in ordinary runs' * survey.is_ordinary}:"
            yield from listed(title, rows, "No rule applies here")


def listed(title: str, rows: Sequence[tuple[Verdict, str, str, str]], if_none: str) -> Iterator[str]:
    """A row has a subject, a detail and a place. What calls for an edit comes last, to stay on the screen."""
    order, width = list(Verdict)[::-1], max(len(verdict.value) for verdict in Verdict)
    yield title
    for verdict, subject, detail, place in sorted(rows, key=lambda row: order.index(row[0])):
        yield printable(f"  {verdict.value.ljust(width)}  {subject}  ({detail}) - {place}")
    yield f"  {totals(row[0] for row in rows) or if_none}."


def totals(verdicts: Iterable[Verdict]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[verdict]:,} {verdict.value}" for verdict in Verdict if counts[verdict])
