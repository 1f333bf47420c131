"""An audit's rounds, and what their results say of each pattern."""

from __future__ import annotations

import enum
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pytest_rockskip.messages import printable
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.process import Process, Processes
from pytest_rockskip.runs.result import DEADLY, Outcome, Result
from pytest_rockskip.skips.policy import accepting_rule, accepts
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import Table
from pytest_rockskip.upkeep.causes import summary_of
from pytest_rockskip.upkeep.inquiry import Inquiry
from pytest_rockskip.upkeep.rounds import Batch, Plan, Round

PASSES_TO_LIFT = 3
PASSES_TO_LIFT_FLAKY = 10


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
class Claim:
    """A pattern or marker that applies on the platform, with the collected tests that it covers."""

    rule: Rule
    pattern: str  # For a marker, the test that carries it.
    line: int
    tests: tuple[str, ...]  # A file that could not be imported stands for its tests.
    is_complete: bool  # Whether it can cover no test beyond these.
    exempt: int = 0  # How many more it matches, which a `run` rule exempts.


@dataclass(frozen=True)
class Survey:
    """An audit on one platform: what the rules cover there, and how that has gone so far."""

    platform: Platform
    is_overridden: bool
    tables: tuple[Table, ...]
    tests: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    # The tests under a `run` rule, and whether a marker covers each as well.
    exempted: dict[str, bool] = field(default_factory=dict)
    attempts: dict[str, list[Result]] = field(default_factory=dict)

    def passes(self, test: str) -> int:
        """How often the test ran, if it passed every time."""
        attempts = self.attempts.get(test, ())
        return len(attempts) if all(attempt.wholly_passed for attempt in attempts) else 0

    def passes_owed(self) -> dict[str, int]:
        """For each test that has only passed so far, how many more passes would lift it."""
        needed: dict[str, int] = {}
        for claim in self.claims:
            count = PASSES_TO_LIFT_FLAKY if claim.rule.action == "flaky" else PASSES_TO_LIFT
            needed.update({test: max(count, needed.get(test, 0)) for test in claim.tests})
        passes = {test: self.passes(test) for test in needed}
        return {test: max(0, count - passes[test]) for test, count in needed.items() if passes[test]}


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


def surveys_in(journal: Processes) -> list[Survey]:
    """One for each platform, with the imports that failed there and no test's result yet."""
    return [
        replace(
            pickle.loads(bytes.fromhex(suite.audit["survey"])),
            attempts={one.test: [one] for h in journal.on(platform) for one in h.failed_imports},
        )
        for platform, suite in journal.suites.items()
        if suite.audit
    ]


def surveys_after_one_round(journal: Processes) -> list[Survey]:
    surveys = surveys_in(journal)
    for survey in surveys:
        inquiry = Inquiry(survey.tests, journal.on(survey.platform))
        _add_round(survey, inquiry, (one for users in _fixture_failures(inquiry.processes) for one in users))
    return surveys


def further_rounds(survey: Survey, histories: list[Process]) -> Plan[None]:
    """Completes the survey from the histories of its first round.

    Each pass has to come in a fresh process. Within one, a second call of a test proves little, and a test
    that registers an operator could never pass twice.
    """
    tests = survey.tests
    for number in range(2, PASSES_TO_LIFT_FLAKY + 2):
        inquiry = Inquiry(tests, histories)
        yield from inquiry.settle()
        blamed: list[Result] = []
        for users in _fixture_failures(histories):
            blamed += yield from _narrowed(users, inquiry.seats[:1])
        for test in set(tests).difference(_add_round(survey, inquiry, blamed)):
            survey.attempts.setdefault(test, []).append(Result(test, Outcome.SKIPPED))
        owed = survey.passes_owed()
        if not (tests := tuple(test for test in tests if owed.get(test))):
            return
        batch, histories = Batch(tests, is_whole=False), []
        yield Round(f"Round {number}, of what has passed so far", batch, inquiry.seats, histories)


def _fixture_failures(histories: Iterable[Process]) -> list[tuple[Result, ...]]:
    return [failure for history in histories for failure in history.failed_fixtures]


def _narrowed(users: Sequence[Result], seats: tuple[int, ...]) -> Plan[Sequence[Result]]:
    """Those of a shared fixture's users that make it fail, as far as halving them tells."""
    while len(users) > 1:
        failing = []
        for half in (users[: len(users) // 2], users[len(users) // 2 :]):
            batch = Batch(tuple(user.test for user in half), retries_streaks=False, is_whole=False)
            trial = Round("Looking for what makes a shared fixture fail", batch, seats)
            yield trial
            failing += [half] if _fixture_failures(trial.processes) else []
        if len(failing) != 1:
            break
        users = failing[0]
    return users


def _add_round(survey: Survey, inquiry: Inquiry, blamed: Iterable[Result]) -> Iterable[str]:
    """Returns the tests that have a result."""
    results = inquiry.results()
    for failure in blamed:
        others = (one for one in results.get(failure.test, ()) if one.failed)
        results[failure.test] = [*others, failure]
    for test, attempts in results.items():
        survey.attempts.setdefault(test, []).extend(attempts)
    return results


def judge(surveys: Iterable[Survey]) -> list[PatternAudit]:
    return [
        PatternAudit(
            survey.platform,
            claim.rule,
            claim.pattern,
            claim.line,
            *_judge(claim, survey),
            passed=tuple(test for test in claim.tests if survey.passes(test)),
        )
        for survey in sorted(surveys, key=lambda survey: str(survey.platform))
        for claim in survey.claims
    ]


def _judge(claim: Claim, survey: Survey) -> tuple[Verdict, str]:
    if not claim.rule.audit:
        return Verdict.NOT_AUDITED, "audit = false"
    if not claim.tests:
        if claim.exempt:
            return Verdict.NOT_AUDITED, "a `run` rule exempts its tests"
        if claim.is_complete:
            return Verdict.DEAD, "matches no test"
        return Verdict.NO_EVIDENCE, "none of its tests was collected"

    states = {
        test: _state(
            claim.rule,
            survey.attempts.get(test, []),
            [one.rule for one in survey.claims if test in one.tests],
        )
        for test in claim.tests
    }
    counts = Counter(state for state, _ in states.values())
    detail = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    for test, (state, failure) in states.items():
        if state == _DIFFERENT and failure is not None:
            how = [failure.outcome.value] if failure.outcome in DEADLY or not failure.errors else []
            how += (summary_of(one.text) for one in failure.errors[:1])
            return Verdict.FAILING_DIFFERENTLY, f"{detail}; {test}: {': '.join(how)}"
    if any(failure is not None for _, failure in states.values()):
        return Verdict.STILL_NEEDED, detail
    if not counts[_PASSED]:
        return Verdict.NO_EVIDENCE, detail
    return (Verdict.FIXED if counts[_PASSED] == len(states) else Verdict.PARTLY_FIXED), detail


_PASSED, _DIFFERENT = "passed", "failed in another way"


def _state(rule: Rule, attempts: list[Result], rules: list[Rule]) -> tuple[str, Result | None]:
    """What became of a test, and the failure that shows it."""
    failures = [attempt for attempt in attempts if attempt.failed]
    passes = sum(attempt.wholly_passed for attempt in attempts)
    for failure in failures:
        if not (
            rule.action == "skip"
            if failure.outcome in DEADLY
            else accepting_rule(rules, failure.errors) and any(accepts(rule, one) for one in failure.errors)
        ):
            return _DIFFERENT, failure
    if failures:
        return ("passed only at times" if passes else failures[0].outcome.value), failures[0]
    if not attempts:
        return "not run", None
    if passes < len(attempts):
        return "skipped", None
    if rule.action == "flaky" and passes < PASSES_TO_LIFT_FLAKY:
        return f"passed fewer than the {PASSES_TO_LIFT_FLAKY} times that a flaky test needs", None
    return _PASSED, None


def summary_lines(surveys: Iterable[Survey]) -> Iterator[str]:
    """By platform, with what calls for an edit last, where it stays on the screen."""
    order, width = list(Verdict)[::-1], max(len(verdict.value) for verdict in Verdict)
    for survey in sorted(surveys, key=lambda survey: str(survey.platform)):
        audits = sorted(judge([survey]), key=lambda audit: order.index(audit.verdict))
        yield f"On {survey.platform}:"
        for audit in audits:
            verdict = audit.verdict.value.ljust(width)
            yield printable(f"  {verdict}  {audit.pattern}  ({audit.detail}) - {audit.place}")
        counts = Counter(audit.verdict for audit in audits)
        totals = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict if counts[verdict])
        yield f"  {totals or 'No rule applies here'}."
