"""What an audit saw on one platform, and what that says of each pattern."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import Table
from pytest_rockskip.upkeep.record.result import Outcome

PASSES_TO_LIFT = 3
PASSES_TO_LIFT_FLAKY = 10


class Finding(str, enum.Enum):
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
class Run:
    """One run of one test."""

    outcome: Outcome
    error: str = ""
    expected_by: frozenset[str] = frozenset()  # Places of the rules that foretold it, if all of it was.


@dataclass
class Survey:
    platform: Platform
    is_overridden: bool
    tables: tuple[Table, ...]
    claims: tuple[Claim, ...]
    exempted: dict[str, bool]  # The tests under a `run` rule, and whether a marker covers each as well.
    runs: dict[str, list[Run]] = field(default_factory=dict)

    def passes(self, test: str) -> int:
        """How often the test ran, if it passed every time."""
        runs = self.runs.get(test, ())
        return len(runs) if all(run.outcome is Outcome.PASSED for run in runs) else 0

    def passes_owed(self) -> dict[str, int]:
        """For each test that has only passed so far, how many more passes would lift it."""
        needed: dict[str, int] = {}
        for claim in self.claims:
            count = PASSES_TO_LIFT_FLAKY if claim.rule.action == "flaky" else PASSES_TO_LIFT
            needed.update({test: max(count, needed.get(test, 0)) for test in claim.tests})
        passes = {test: self.passes(test) for test in needed}
        return {test: max(0, count - passes[test]) for test, count in needed.items() if passes[test]}


@dataclass(frozen=True)
class Verdict:
    platform: Platform
    rule: Rule
    pattern: str
    line: int
    finding: Finding
    detail: str  # One line of plain text.

    @property
    def place(self) -> str:
        return f"{self.rule.file}:{self.line}"


def judge(surveys: Iterable[Survey]) -> list[Verdict]:
    return [
        Verdict(survey.platform, claim.rule, claim.pattern, claim.line, *_judge(claim, survey))
        for survey in sorted(surveys, key=lambda survey: str(survey.platform))
        for claim in survey.claims
    ]


def _judge(claim: Claim, survey: Survey) -> tuple[Finding, str]:
    if not claim.rule.audit:
        return Finding.NOT_AUDITED, "audit = false"
    if not claim.tests:
        if claim.exempt:
            return Finding.NOT_AUDITED, "a `run` rule exempts its tests"
        if claim.is_complete:
            return Finding.DEAD, "matches no test"
        return Finding.NO_EVIDENCE, "none of its tests was collected"

    states = {test: _state(claim.rule, survey.runs.get(test, [])) for test in claim.tests}
    counts = Counter(state for state, _ in states.values())
    detail = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    for test, (state, run) in states.items():
        if state == _DIFFERENT and run is not None:
            return Finding.FAILING_DIFFERENTLY, f"{detail}; {test}: {run.error or run.outcome.value}"
    if any(run is not None for _, run in states.values()):
        return Finding.STILL_NEEDED, detail
    if not counts[_PASSED]:
        return Finding.NO_EVIDENCE, detail
    return (Finding.FIXED if counts[_PASSED] == len(states) else Finding.PARTLY_FIXED), detail


_PASSED, _DIFFERENT = "passed", "failed in another way"


def _state(rule: Rule, runs: list[Run]) -> tuple[str, Run | None]:
    """What became of a test, and the failure that shows it."""
    failures = [run for run in runs if run.outcome not in (Outcome.PASSED, Outcome.SKIPPED)]
    passes = sum(run.outcome is Outcome.PASSED for run in runs)
    for run in failures:
        if rule.place not in run.expected_by:
            return _DIFFERENT, run
    if failures:
        return ("passed only at times" if passes else failures[0].outcome.value), failures[0]
    if not runs:
        return "not run", None
    if passes < len(runs):
        return "skipped", None
    if rule.action == "flaky" and passes < PASSES_TO_LIFT_FLAKY:
        return f"passed fewer than the {PASSES_TO_LIFT_FLAKY} times that a flaky test needs", None
    return _PASSED, None
