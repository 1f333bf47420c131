"""An audit of the skips and expected failures in a suite's source."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_rockskip.messages import counted
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.process import Process, Suite
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS
from pytest_rockskip.upkeep.audit.repeating import Repeating
from pytest_rockskip.upkeep.audit.survey import has_only_passed
from pytest_rockskip.upkeep.audit.verdicts import Verdict, failure_state, listed, overall
from pytest_rockskip.upkeep.causes import summary_of
from pytest_rockskip.upkeep.rounds import Plan

# The keys of what a worker tells: with its suite, of the tests that it leaves out, and then test by test.
DESELECTED, PROTECTED, SKIPPED_BY_RULE = "deselected", "protected", "skipped by a rule"
SWITCHED_OFF, HAS_WORKED = "switched off", "has worked"

_REASON_LENGTH = 80


class SourceSkip(NamedTuple):
    place: str  # `file:line`
    action: str  # "skip" or "xfail"
    reason: str


@dataclass(frozen=True)
class SkipAudit:
    skip: SourceSkip
    tests: tuple[str, ...]
    verdict: Verdict
    detail: str

    @property
    def subject(self) -> str:
        return self.tests[0] if len(self.tests) == 1 else counted(len(self.tests), "test")


@dataclass
class _UnderSkip:
    """What became of the tests under one skip."""

    skip: SourceSkip
    states: dict[str, tuple[str, Verdict]] = field(default_factory=dict)


class SourceAudit:
    """One platform's audit. Its first round has run the whole suite, with the skips switched off."""

    def __init__(self, suite: Suite, processes: list[Process]) -> None:
        self.platform: Platform = suite.platform
        self._suite, self._processes = suite, processes
        self._skips: dict[str, dict[SourceSkip, None]] = defaultdict(dict)
        self._worked: set[str] = set()
        for note in (note for process in processes for note in process.notes):
            if SWITCHED_OFF in note:
                self._skips[note["test"]][SourceSkip(*note[SWITCHED_OFF])] = None
            self._worked.update([note["test"]] if HAS_WORKED in note else [])
        self._repeating = Repeating([test for test in suite.tests if test in self._skips], processes)

    def rounds(self, repeat: int) -> Plan[None]:
        repeating, results = self._repeating, self._repeating.results
        yield from repeating.settle_first_round()
        passing = {test for test in self._skips if test in self._worked and has_only_passed(results[test])}
        yield from repeating.repeat(passing, repeat)
        tests = set(repeating.steady(passing))
        usual = set(self._suite.tests).difference(self._skips, self._suite.audit[SKIPPED_BY_RULE])
        order = [test for test in self._suite.audit[NEIGHBOURS] if test in usual or test in tests]
        newcomers = {test for test in tests if any(skip.action == "skip" for skip in self._skips[test])}
        yield from repeating.among_neighbours(tests, order, usual, newcomers)

    def audits(self) -> list[SkipAudit]:
        tallies: dict[tuple[str, str], _UnderSkip] = {}

        def count(skip: SourceSkip, test: str, state: tuple[str, Verdict]) -> None:
            tallies.setdefault(skip[:2], _UnderSkip(skip)).states.setdefault(test, state)

        for test, skips in self._skips.items():
            for skip in skips:
                count(skip, test, self._state(test))
        for test, skip in self._suite.audit[PROTECTED]:
            count(SourceSkip(*skip), test, ("under a rule with audit = false", Verdict.NOT_AUDITED))
        for test, skip in self._still_skipped():
            count(skip, test, ("skipped in a way that cannot be switched off", Verdict.NOT_AUDITED))
        # Whether a wrapper would have skipped a test that was left out is unknown, so it counts too.
        left_out = Counter({(place, action): n for place, action, n in self._suite.audit[DESELECTED]})
        return [
            SkipAudit(
                tally.skip,
                tuple(tally.states),
                *overall([*tally.states.values(), *[("not run", Verdict.NO_EVIDENCE)] * left_out[key]]),
            )
            for key, tally in sorted(tallies.items(), key=lambda item: _position(item[1].skip.place))
        ]

    def unread_files(self) -> list[str]:
        """The files that could not be collected, each with its error."""
        failures = (one for process in self._processes for one in process.failed_imports if one.failed)
        causes = {
            one.test: summary_of(one.errors[0].text) if one.errors else one.outcome.value for one in failures
        }
        return [f"{file}: {cause}" for file, cause in causes.items()]

    def _state(self, test: str) -> tuple[str, Verdict]:
        results = self._repeating.results.get(test, [])
        if any(result.failed for result in results):
            return failure_state(results)
        if not has_only_passed(results):
            return "skipped all the same", Verdict.NO_EVIDENCE
        if test not in self._worked:
            return "passed without doing anything", Verdict.NO_EVIDENCE
        return "passed", Verdict.FIXED

    def _still_skipped(self) -> Iterator[tuple[str, SourceSkip]]:
        results: Iterable[Result] = (
            one for process in self._processes for one in (*process.failed_imports, *process.results)
        )
        for result in results:
            if (excuse := result.excuse) and not excuse.by_rule:
                action = "skip" if result.outcome is Outcome.SKIPPED or result.skipped_subtests else "xfail"
                yield result.test, SourceSkip(excuse.place, action, excuse.reason)


def _position(place: str) -> tuple[str, int]:
    file, _, line = place.rpartition(":")
    return file, int(line) if line.isdigit() else 0


def source_lines(platform: Platform, audits: Sequence[SkipAudit]) -> Iterator[str]:
    rows = [
        (one.verdict, one.subject, f"{one.detail}; {_described(one.skip)}", one.skip.place) for one in audits
    ]
    return listed(f"On {platform}:", rows, "The source skips no test here")


def _described(skip: SourceSkip) -> str:
    reason = " ".join(skip.reason.split())
    reason = reason if len(reason) <= _REASON_LENGTH else f"{reason[:_REASON_LENGTH]}..."
    return f"{skip.action}: {reason}" if reason else skip.action
