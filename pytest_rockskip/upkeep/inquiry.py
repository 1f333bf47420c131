"""Which failures can be trusted: running tests again until those that ruin their process are known.

A pass proves that a test can pass. A failure may be the doing of an earlier test in its process. So failures
are run again in other company. Where several then go otherwise, the tests before them are tried as
culprits, and one is blamed only if the failures come back behind it in a fresh process.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeVar

from pytest_rockskip.upkeep.journal import DEADLY, Attempt, Batch, History
from pytest_rockskip.upkeep.record.result import Outcome

# Fewer failures than this that go away are flaky, unless the failure just before them explains them.
_VICTIMS_OF_A_RUIN = 3
_WITNESSES = 5
# A GPU's error comes late, but seldom later than this many tests.
_NEAR = 8

_T = TypeVar("_T")


@dataclass(frozen=True)
class Round:
    """A batch for some seats of one platform. Whoever runs it fills in the histories as they come."""

    title: str
    batch: Batch
    seats: tuple[int, ...]
    histories: list[History] = field(default_factory=list)


Plan = Generator[Round, None, _T]


@dataclass(frozen=True)
class _Spread:
    """Failures in one process of tests that went otherwise in another."""

    seat: int
    earlier: Sequence[Attempt]  # What the process ran before the first of them.
    victims: Sequence[Attempt]
    is_wide: bool  # Whether they are enough to suspect a test that passed.


class Inquiry:
    """Into the tests of one platform, from the histories of a first run of them all."""

    def __init__(self, tests: Sequence[str], histories: list[History]) -> None:
        self._tests = tuple(dict.fromkeys(tests))
        self.seats = tuple(sorted({history.seat for history in histories}))
        self._rounds = [Round("", Batch(), self.seats, histories)]
        self._reversed: list[Round] = []
        self._culprits: dict[str, Attempt] = {}
        self._unexplained: set[str] = set()  # Their failures went away, and no other test is to blame.
        self._asked: dict[str, set[str]] = defaultdict(set)

    @property
    def histories(self) -> list[History]:
        return [history for one in self._rounds for history in one.histories]

    def results(self) -> dict[str, list[Attempt]]:
        """Each test's attempts, without those that a ruined process spoiled or may have. At any time."""
        trusted = self._trusted()
        doubtful = {id(victim) for spread in self._spreads(trusted) for victim in spread.victims}
        seen = _by_test(trusted)
        results: dict[str, list[Attempt]] = defaultdict(list)
        for history, attempts in trusted.items():
            retried = set(history.retiring.retried if history.retiring else ())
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
            elif spread := next(self._spreads(trusted), None):
                yield from self._explain(spread)
            elif tests := self._unasked("victims", (test for test in self._tests if test not in seen)):
                yield self._evidence("Running again what a ruined process spoiled", tests, is_shared=True)
            elif tests := self._unasked("reversed", self._unconfirmed(trusted, seen)):
                self._reversed.append(self._evidence("Running the failures in reverse order", tests[::-1]))
                yield self._reversed[-1]
            elif tests := self._unasked("samples", self._samples(seen)):
                yield self._evidence("Running one of each kind of failure", tests)
            else:
                return

    def rehearse(self) -> Plan[None]:
        """Run the suite as a plain run now will, if the first one was broken up.

        A restart may have parted a test from one that disturbs it, or from one that it relies on.
        """
        busy = [history for history in self._rounds[0].histories if history.attempts]
        if len(busy) > len({history.seat for history in busy}) or self._has_spoiled():
            deadly = self._deadly(_by_test(self._trusted()))
            batch = Batch(tuple(test for test in self._tests if test not in deadly), retries_streaks=False)
            self._rounds.append(Round("Running the suite without what ends a process", batch, self.seats))
            yield self._rounds[-1]
            yield from self.settle()

    def _evidence(self, title: str, tests: Sequence[str], *, is_shared: bool = False) -> Round:
        batch = Batch(tuple(tests), retries_streaks=is_shared, is_whole=False)
        self._rounds.append(Round(title, batch, self.seats if is_shared else self.seats[:1]))
        return self._rounds[-1]

    def _unasked(self, stage: str, tests: Iterable[str]) -> list[str]:
        """Asking once is enough: a test whose id differs in each process would never answer."""
        new = [test for test in tests if test not in self._asked[stage] and test not in self._culprits]
        self._asked[stage].update(new)
        return new

    def _trusted(self) -> dict[History, list[Attempt]]:
        """Of each process, what came before any culprit, and the passes."""
        trusted: dict[History, list[Attempt]] = {}
        for history in self.histories:
            attempts = trusted[history] = []
            is_ruined = False
            for attempt in history.attempts:
                if not attempt.is_proven and attempt.test in self._unexplained:
                    attempt = replace(attempt, outcome=Outcome.FAILED, is_proven=True)
                if attempt.test in self._culprits:
                    is_ruined = True
                elif not is_ruined or attempt.outcome is Outcome.PASSED:
                    attempts.append(attempt)
        return trusted

    def _has_spoiled(self) -> bool:
        first_run = self._rounds[0].histories
        return any(attempt.test in self._culprits for one in first_run for attempt in one.attempts[:-1])

    def _blame(self, attempt: Attempt) -> None:
        self._culprits[attempt.test] = replace(attempt, outcome=Outcome.RUINED, is_proven=True)
        for stage in ("victims", "reversed"):
            self._asked[stage].clear()

    def _blame_proven(self, trusted: dict[History, list[Attempt]]) -> None:
        """The device has said so, or no other test came before."""
        for history, attempts in trusted.items():
            for attempt in attempts:
                if attempt.outcome is Outcome.RUINED and (
                    attempt.is_proven or attempt is history.attempts[0]
                ):
                    self._blame(attempt)

    def _deadly(self, seen: dict[str, list[Attempt]]) -> set[str]:
        ended = (test for test, attempts in seen.items() if any(a.outcome in DEADLY for a in attempts))
        return {*ended, *self._culprits}

    def _failing(self, seen: dict[str, list[Attempt]]) -> list[str]:
        """In the suite's order, the tests that have only failed, and left their process alive."""
        deadly = self._deadly(seen)
        attempted = (test for test in self._tests if test in seen and test not in deadly)
        return [test for test in attempted if all(attempt.failed for attempt in seen[test])]

    def _unconfirmed(
        self, trusted: dict[History, list[Attempt]], seen: dict[str, list[Attempt]]
    ) -> list[str]:
        confirmed = {a.test for one in self._reversed for history in one.histories for a in trusted[history]}
        return [test for test in self._failing(seen) if test not in confirmed]

    def _samples(self, seen: dict[str, list[Attempt]]) -> list[str]:
        """Between two culprits, victims fail in either order. Then the one in the middle is among them."""
        alike: dict[Hashable, list[str]] = defaultdict(list)
        for test in self._failing(seen):
            alike[seen[test][0].kind].append(test)
        return [tests[len(tests) // 2] for tests in alike.values() if len(tests) > 2]

    def _spreads(self, trusted: dict[History, list[Attempt]]) -> Iterator[_Spread]:
        """The most telling first: those whose tests passed elsewhere."""
        seen = _by_test(trusted)
        passing = {
            test for test, attempts in seen.items() if any(a.outcome is Outcome.PASSED for a in attempts)
        }
        varying = {
            test
            for test, attempts in seen.items()
            if test not in passing and len({attempt.kind for attempt in attempts if attempt.failed}) > 1
        }
        for tests in (passing, varying):
            for history, attempts in trusted.items():
                yield from _spreads_in(history.seat, attempts, tests - self._unexplained)
        for history, attempts in trusted.items():
            if attempts and not attempts[-1].is_proven:
                yield _Spread(history.seat, attempts[:-1], attempts[-1:], is_wide=True)

    def _explain(self, spread: _Spread) -> Plan[None]:
        trial = _Trial(spread)
        if not any(trial.is_absent_from(history) for history in self.histories):
            alone = yield from trial.run([])
            if alone and alone.attempts[0].outcome is Outcome.RUINED:
                self._blame(alone.attempts[0])
                return
            if not alone or not trial.is_absent_from(alone):
                self._unexplained.update(victim.test for victim in spread.victims)
                return
        if culprit := (yield from trial.find_culprit()):
            self._blame(culprit)
        else:
            self._unexplained.update(victim.test for victim in spread.victims)


def _by_test(trusted: dict[History, list[Attempt]]) -> dict[str, list[Attempt]]:
    seen: dict[str, list[Attempt]] = {}
    for attempts in trusted.values():
        for attempt in attempts:
            seen.setdefault(attempt.test, []).append(attempt)
    return seen


def _spreads_in(seat: int, attempts: list[Attempt], tests: set[str]) -> Iterator[_Spread]:
    """`tests` went otherwise elsewhere. Their failures belong together if they are alike, or in a row."""
    ran = [attempt for attempt in attempts if attempt.outcome is not Outcome.SKIPPED]
    alike: dict[Hashable, list[int]] = defaultdict(list)
    rows = []
    for is_doubtful, row in groupby(
        range(len(ran)), lambda index: ran[index].outcome is Outcome.FAILED and ran[index].test in tests
    ):
        if is_doubtful:
            rows.append(list(row))
            for index in rows[-1]:
                alike[ran[index].kind].append(index)
    last_pass = max((index for index, attempt in enumerate(ran) if not attempt.failed), default=-1)
    for indices in sorted([*alike.values(), *rows], key=len, reverse=True):
        first = indices[0]
        if first == 0:
            continue
        never_recovered = first > last_pass
        is_wide = len(indices) >= _VICTIMS_OF_A_RUIN or (never_recovered and len(indices) > 1)
        before = ran[first - 1]
        if is_wide or (before.failed and (never_recovered or before.kind == ran[first].kind)):
            yield _Spread(seat, ran[:first], [ran[index] for index in indices], is_wide)


class _Trial:
    """Runs a few of a spread's victims, as witnesses, behind suspects."""

    def __init__(self, spread: _Spread) -> None:
        self._spread = spread
        self._witnesses = {victim.test: victim.kind for victim in spread.victims[:_WITNESSES]}

    def run(self, suspects: Sequence[Attempt]) -> Plan[History | None]:
        """The process in which the first witness ran."""
        tests = tuple(dict.fromkeys([*(suspect.test for suspect in suspects), *self._witnesses]))
        batch = Batch(tests, retries_streaks=False, is_whole=False)
        first = next(iter(self._witnesses))
        trial = Round(f"Looking for what makes {first} fail", batch, (self._spread.seat,))
        yield trial
        return next((one for one in trial.histories if any(a.test == first for a in one.attempts)), None)

    def is_absent_from(self, history: History) -> bool:
        """Whether the process began with the witnesses, and none of them failed as before."""
        opening = history.attempts[: len(self._witnesses)]
        return {attempt.test for attempt in opening} == self._witnesses.keys() and not any(
            attempt.kind == self._witnesses[attempt.test] for attempt in opening
        )

    def find_culprit(self) -> Plan[Attempt | None]:
        earlier, kind = self._spread.earlier, self._spread.victims[0].kind
        alike = [attempt for attempt in earlier if attempt.kind == kind]
        for suspect in dict.fromkeys([*alike[-1:], *earlier[-1:]]):
            # To skip a test that passes takes a second proof, as the witnesses may just be flaky.
            if (yield from self._fail_behind([suspect])) and (
                suspect.failed or (yield from self._fail_behind([suspect]))
            ):
                return suspect
        if not self._spread.is_wide or len(earlier) < 2:
            return None
        for size in sorted({min(_NEAR, len(earlier)), len(earlier)}):
            if (yield from self._fail_behind(earlier[-size:])):
                return (yield from self._bisect(earlier[-size:]))
        return None

    def _bisect(self, suspects: Sequence[Attempt]) -> Plan[Attempt | None]:
        while len(suspects) > 1:
            far, near = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            suspects = near if (yield from self._fail_behind(near)) else far
        # It may take several tests together, as when memory leaks.
        return suspects[0] if (yield from self._fail_behind(suspects)) else None

    def _fail_behind(self, suspects: Sequence[Attempt]) -> Plan[bool]:
        history = yield from self.run(suspects)
        kinds = {attempt.test: attempt.kind for attempt in history.attempts} if history else {}
        return all(kinds.get(test) == kind for test, kind in self._witnesses.items())
