"""Runs tests again until it is known which failures are real, which are flaky, and which ruin their process.

A pass proves that a test can pass. A failure may be the doing of an earlier test in its process. So failures
are run again in other company. Where several then go otherwise, the tests before them are tried as
culprits, and one is blamed only if the failures come back behind it in a fresh process.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_rockskip.runs.process import Process
from pytest_rockskip.runs.result import DEADLY, Outcome, Result
from pytest_rockskip.skips.pattern import file_of
from pytest_rockskip.upkeep.blame import no_platforms_fault
from pytest_rockskip.upkeep.rounds import Batch, Plan, Round, kind_of_result
from pytest_rockskip.upkeep.tightest import foreseen
from pytest_rockskip.upkeep.trials import WITNESSES, Spread, culprit_of, spreads_in

# A suite that shows new flaky tests in every round is given up on after this many times `--repeat`.
_MOST_REPEATS = 10
_REPEAT = "repeat"


class Inquiry:
    """Plans the rounds for one platform's tests, given the processes of a first run of them all."""

    def __init__(self, tests: Sequence[str], processes: list[Process]) -> None:
        self._tests = tuple(dict.fromkeys(tests))
        self.seats = tuple(sorted({process.seat for process in processes}))
        self._rounds = [Round("", Batch(), self.seats, processes)]
        self._reversed: list[Round] = []
        self._culprits: dict[str, Result] = {}
        self._unexplained: set[Result] = set()  # Failures that went away, with no other test to blame.
        self._asked: dict[str, set[str]] = defaultdict(set)

    @property
    def processes(self) -> list[Process]:
        return [process for one in self._rounds for process in one.processes]

    def results(self) -> dict[str, list[Result]]:
        """Each test's attempts, without those that a ruined process spoiled or may have spoiled."""
        trusted = self._trusted()
        doubtful = {id(victim) for spread in self._spreads(trusted) for victim in spread.victims}
        seen = _by_test(trusted)
        results: dict[str, list[Result]] = defaultdict(list)
        for process, attempts in trusted.items():
            retried = set(process.retried or ())
            for attempt in attempts:
                is_alone = len(seen[attempt.test]) == 1
                if id(attempt) in doubtful:
                    # Where its only attempt names a fatal error, that is still the best guess.
                    if attempt.is_proven or not is_alone:
                        continue
                elif attempt.test in retried and is_alone:
                    continue
                results[attempt.test].append(attempt)
        return {**results, **{test: [attempt] for test, attempt in self._culprits.items()}}

    def settle(self) -> Plan[None]:
        """Run tests again until each has a result that can be trusted."""
        while True:
            self._blame_proven(self._trusted())
            trusted = self._trusted()
            seen = _by_test(trusted)
            suspected = (test for test, attempts in seen.items() if not all(a.is_proven for a in attempts))
            if tests := self._unasked("alone", suspected):
                yield self._evidence("Running alone what reported a fatal GPU error", tests)
            elif spread := next((one for one in self._spreads(trusted) if one.is_wide), None):
                yield from self._explain(spread)
            elif tests := self._unasked("victims", (test for test in self._tests if test not in seen)):
                yield self._evidence("Running again what a ruined process spoiled", tests, is_shared=True)
            elif tests := self._unasked("reversed", self._unconfirmed(trusted, seen)):
                self._reversed.append(self._evidence("Running the failures in reverse order", tests[::-1]))
                yield self._reversed[-1]
            elif tests := self._unasked("samples", self._samples(seen)):
                yield self._evidence("Running a few of each kind of failure", tests)
            elif spread := next(self._spreads(trusted), None):
                yield from self._explain(spread)
            else:
                return

    def rehearse(self) -> Plan[None]:
        """Run the suite as a plain run now will, if the first one was broken up.

        A restart may have parted a test from one that disturbs it, or from one that it relies on.
        """
        busy = [process for process in self._rounds[0].processes if process.results]
        if len(busy) > len({process.seat for process in busy}) or self._has_spoiled():
            deadly = self._deadly(_by_test(self._trusted()))
            batch = Batch(tuple(test for test in self._tests if test not in deadly), retries_streaks=False)
            self._rounds.append(
                Round("Running the suite without what ends a process", batch, self.seats, kind="rehearsal")
            )
            yield self._rounds[-1]
            yield from self.settle()

    def repeat(self, times: int) -> Plan[None]:
        """Run each failing test `times` times, since only one that always fails may get a strict rule.

        Flaky tests come in crowds, and one run shows few of them. So their files run again, until `times`
        rounds in a row have shown no further one. Among more than `times` of them, a straggler is likely
        enough to wait twice as long.
        """
        flaky: set[str] = set()
        quiet_rounds = 0
        for number in range(1, _MOST_REPEATS * times + 1):
            seen = _by_test(self._trusted())
            deadly = self._deadly(seen)
            new = {test for test, own in seen.items() if _is_flaky(own)} - deadly - flaky
            flaky, quiet_rounds = flaky | new, 0 if new else quiet_rounds + 1
            is_over = quiet_rounds >= (2 * times if len(flaky) > times else times)
            files = set() if is_over else set(map(file_of, flaky))
            owed = {
                test
                for test in self._failing(seen)
                if len(seen[test]) < times and _may_get_rule(seen[test][-1])
            }
            tests = [t for t in self._tests if t in owed or (file_of(t) in files and t not in deadly)]
            if not tests:
                return
            what = "the files with flaky tests" if files else "the failures"
            batch = Batch(tuple(tests), retries_streaks=False, is_whole=False)
            self._rounds.append(Round(f"Repeating {what} ({number})", batch, self.seats, kind=_REPEAT))
            yield self._rounds[-1]
            yield from self.settle()

    def new_in_last_round(self) -> list[str]:
        """The tests that failed in it as they had in no earlier round, and that will go on running."""
        trusted = self._trusted()
        last = set(self._rounds[-1].processes)
        earlier, latest = (
            _by_test({process: own for process, own in trusted.items() if (process in last) == is_last})
            for is_last in (False, True)
        )
        new = {
            test for test, own in latest.items() if any(_is_new(one, earlier.get(test, ())) for one in own)
        }
        return sorted(new - self._deadly(_by_test(trusted)))

    def _evidence(self, title: str, tests: Sequence[str], *, is_shared: bool = False) -> Round:
        batch = Batch(tuple(tests), retries_streaks=is_shared, is_whole=False)
        self._rounds.append(Round(title, batch, self.seats if is_shared else self.seats[:1], kind="retry"))
        return self._rounds[-1]

    def _unasked(self, stage: str, tests: Iterable[str]) -> list[str]:
        """The tests not yet run for this stage. Once is enough, as an id may differ in each process."""
        new = [test for test in tests if test not in self._asked[stage] and test not in self._culprits]
        self._asked[stage].update(new)
        return new

    def _trusted(self) -> dict[Process, list[Result]]:
        """Of each process, what came before any culprit, and the passes."""
        trusted: dict[Process, list[Result]] = {}
        for process in self.processes:
            attempts = trusted[process] = []
            is_ruined = False
            for attempt in process.results:
                if not attempt.is_proven and _as_failure(attempt) in self._unexplained:
                    attempt = _as_failure(attempt)
                if attempt.test in self._culprits:
                    is_ruined = True
                elif not is_ruined or attempt.outcome is Outcome.PASSED:
                    attempts.append(attempt)
        return trusted

    def _has_spoiled(self) -> bool:
        first_run = self._rounds[0].processes
        return any(attempt.test in self._culprits for one in first_run for attempt in one.results[:-1])

    def _blame(self, attempt: Result) -> None:
        self._culprits[attempt.test] = replace(attempt, outcome=Outcome.RUINED, is_proven=True)
        self._unexplained.clear()  # This one may have spoiled their trials.
        for stage in ("victims", "reversed", "samples"):
            self._asked[stage].clear()

    def _blame_proven(self, trusted: dict[Process, list[Result]]) -> None:
        """Blame the tests whose ruin the device confirmed, or that ran first in their process."""
        for process, attempts in trusted.items():
            for attempt in attempts:
                if attempt.outcome is Outcome.RUINED and (attempt.is_proven or attempt is process.results[0]):
                    self._blame(attempt)

    def _deadly(self, seen: dict[str, list[Result]]) -> set[str]:
        ended = (test for test, attempts in seen.items() if any(a.outcome in DEADLY for a in attempts))
        return {*ended, *self._culprits}

    def _failing(self, seen: dict[str, list[Result]]) -> list[str]:
        """In the suite's order, the tests that have only failed, and left their process alive."""
        deadly = self._deadly(seen)
        attempted = (test for test in self._tests if test in seen and test not in deadly)
        return [test for test in attempted if all(attempt.failed for attempt in seen[test])]

    def _unconfirmed(self, trusted: dict[Process, list[Result]], seen: dict[str, list[Result]]) -> list[str]:
        confirmed = {a.test for one in self._reversed for process in one.processes for a in trusted[process]}
        return [test for test in self._failing(seen) if test not in confirmed]

    def _samples(self, seen: dict[str, list[Result]]) -> list[str]:
        """A few from the middle of each kind. Victims between two culprits fail in either order."""
        alike: dict[Hashable, list[str]] = defaultdict(list)
        for test in self._failing(seen):
            alike[kind_of_result(seen[test][0])].append(test)
        return [test for tests in alike.values() for test in tests[max(len(tests) // 2, 1) : -1][:WITNESSES]]

    def _spreads(self, trusted: dict[Process, list[Result]]) -> Iterator[Spread]:
        """The unexplained spreads. Those whose tests passed elsewhere tell most, and come first."""
        seen = _by_test(trusted)
        passing = {
            test for test, attempts in seen.items() if any(a.outcome is Outcome.PASSED for a in attempts)
        }
        varying = {
            test
            for test, own in seen.items()
            if len(own) > 1 and len({kind_of_result(one) for one in own}) > 1
        }
        varying -= self._deadly(seen)
        repeating = {process for one in self._rounds if one.kind == _REPEAT for process in one.processes}
        spreads: list[Spread] = []
        for process, attempts in trusted.items():
            failures = (attempt for attempt in attempts if attempt.outcome is Outcome.FAILED)
            doubtful = {one for one in failures if one.test in varying}
            if not doubtful <= self._unexplained:
                found = spreads_in(process.seat, attempts, doubtful, passing)
                # Where tests are known to fail at random, only a process that never recovers is suspect.
                spreads += (
                    one for one in found if process not in repeating or (one.is_wide and one.is_lasting)
                )
        spreads.sort(key=lambda spread: -sum(victim.test in passing for victim in spread.victims))
        yield from (spread for spread in spreads if not self._unexplained.issuperset(spread.victims))
        for process, attempts in trusted.items():
            if attempts and not attempts[-1].is_proven:
                yield Spread(process.seat, attempts[:-1], attempts[-1:], is_wide=True)

    def _explain(self, spread: Spread) -> Plan[None]:
        if culprit := (yield from culprit_of(spread, self.processes)):
            self._blame(culprit)
        else:
            self._unexplained.update(map(_as_failure, spread.victims))


def _may_get_rule(result: Result) -> bool:
    return not any(no_platforms_fault(error.text, result.test) for error in result.errors)


def _is_new(result: Result, earlier: Sequence[Result]) -> bool:
    """Whether it is a failure that a rule made from the test's earlier results would not accept."""
    if not result.failed or kind_of_result(result) in map(kind_of_result, earlier):
        return False
    alike = [one for one in earlier if one.outcome is result.outcome]
    return not alike or not foreseen((error for one in alike for error in one.errors), result.errors)


def _is_flaky(results: list[Result]) -> bool:
    outcomes = {result.outcome for result in results}
    return Outcome.FAILED in outcomes and not outcomes.isdisjoint((Outcome.PASSED, Outcome.XFAILED))


def _as_failure(attempt: Result) -> Result:
    return replace(attempt, outcome=Outcome.FAILED, is_proven=True)


def _by_test(trusted: dict[Process, list[Result]]) -> dict[str, list[Result]]:
    seen: dict[str, list[Result]] = {}
    for attempts in trusted.values():
        for attempt in attempts:
            seen.setdefault(attempt.test, []).append(attempt)
    return seen
