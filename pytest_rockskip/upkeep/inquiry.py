"""Which failures can be trusted: running tests again until those that ruin their process are known.

A pass proves that a test can pass. A failure may be the doing of an earlier test in its process. So failures
are run again in other company. Where several then go otherwise, the tests before them are tried as
culprits, and one is blamed only if the failures come back behind it in a fresh process.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import ceil
from typing import TypeVar

from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.upkeep.journal import DEADLY, Attempt, Batch, History

# Fewer failures than this that go away are flaky, unless an earlier failure explains them.
_VICTIMS_OF_A_RUIN = 3
_WITNESSES = 5
_MOST_REPEATS = 7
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
        self._unexplained: set[Attempt] = set()  # Failures that went away, with no other test to blame.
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
                if not attempt.is_proven and _as_failure(attempt) in self._unexplained:
                    attempt = _as_failure(attempt)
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
        self._unexplained.clear()  # This one may have spoiled their trials.
        for stage in ("victims", "reversed", "samples"):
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
        """Between two culprits, victims fail in either order. Then those in the middle are among them."""
        alike: dict[Hashable, list[str]] = defaultdict(list)
        for test in self._failing(seen):
            alike[seen[test][0].kind].append(test)
        return [test for tests in alike.values() for test in tests[max(len(tests) // 2, 1) : -1][:_WITNESSES]]

    def _spreads(self, trusted: dict[History, list[Attempt]]) -> Iterator[_Spread]:
        """The most telling first: those whose tests passed elsewhere."""
        seen = _by_test(trusted)
        passing = {
            test for test, attempts in seen.items() if any(a.outcome is Outcome.PASSED for a in attempts)
        }
        varying = {test for test, own in seen.items() if len(own) > 1 and len({one.kind for one in own}) > 1}
        varying -= self._deadly(seen)
        spreads: list[_Spread] = []
        for history, attempts in trusted.items():
            failures = (attempt for attempt in attempts if attempt.outcome is Outcome.FAILED)
            doubtful = {one for one in failures if one.test in varying}
            if not doubtful <= self._unexplained:
                spreads += _spreads_in(history.seat, attempts, doubtful, passing)
        spreads.sort(key=lambda spread: -sum(victim.test in passing for victim in spread.victims))
        yield from (spread for spread in spreads if not self._unexplained.issuperset(spread.victims))
        for history, attempts in trusted.items():
            if attempts and not attempts[-1].is_proven:
                yield _Spread(history.seat, attempts[:-1], attempts[-1:], is_wide=True)

    def _explain(self, spread: _Spread) -> Plan[None]:
        if culprit := (yield from self._culprit_of(spread)):
            self._blame(culprit)
        else:
            self._unexplained.update(map(_as_failure, spread.victims))

    def _culprit_of(self, spread: _Spread) -> Plan[Attempt | None]:
        trial = _Trial(spread)
        alone = next(filter(trial.is_absent_from, self.histories), None) or (yield from trial.run([]))
        if alone is None or alone.attempts[0].outcome is Outcome.RUINED:
            return alone.attempts[0] if alone else None
        if trial.is_absent_from(alone):
            return (yield from trial.find_culprit())
        inner = trial.spread_among_witnesses(alone)
        return (yield from self._culprit_of(inner)) if inner else None


def _as_failure(attempt: Attempt) -> Attempt:
    return replace(attempt, outcome=Outcome.FAILED, is_proven=True)


def _by_test(trusted: dict[History, list[Attempt]]) -> dict[str, list[Attempt]]:
    seen: dict[str, list[Attempt]] = {}
    for attempts in trusted.values():
        for attempt in attempts:
            seen.setdefault(attempt.test, []).append(attempt)
    return seen


def _spreads_in(
    seat: int, attempts: list[Attempt], doubtful: set[Attempt], passing: set[str]
) -> Iterator[_Spread]:
    """Doubtful failures belong together if they are alike, or in a row."""
    ran = [attempt for attempt in attempts if attempt.outcome is not Outcome.SKIPPED]
    alike: dict[Hashable, list[int]] = defaultdict(list)
    rows = []
    for is_doubtful, row in groupby(range(len(ran)), lambda index: ran[index] in doubtful):
        if is_doubtful:
            rows.append(list(row))
            for index in rows[-1]:
                alike[ran[index].kind].append(index)
    failures: dict[Hashable, list[int]] = defaultdict(list)
    for index, attempt in enumerate(ran):
        failures[attempt.kind if attempt.failed else None].append(index)
    last_pass = max(failures[None], default=-1)
    for indices in sorted([*alike.values(), *rows], key=len, reverse=True):
        first = indices[0]
        if first == 0:
            continue
        never_recovered = first > last_pass
        is_wide = len(indices) >= _VICTIMS_OF_A_RUIN or (never_recovered and len(indices) > 1)
        # Tests that fail either way may just rely on an earlier one, which is then no culprit.
        is_wide = is_wide and any(ran[index].test in passing for index in indices)
        before, kind = ran[first - 1], ran[first].kind
        has_suspect = (before.failed and (never_recovered or before.kind == kind)) or (
            0 < bisect_left(failures[kind], first) < _VICTIMS_OF_A_RUIN
        )
        if is_wide or has_suspect:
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

    def spread_among_witnesses(self, alone: History) -> _Spread | None:
        """Where the last ones all fail even without a suspect, a further culprit may be among the first."""
        opening = alone.attempts[: len(self._witnesses)]
        relapses = [attempt.kind == self._witnesses.get(attempt.test) for attempt in opening]
        if relapses != sorted(relapses) or not 0 < (sound := relapses.count(False)) < len(opening):
            return None
        return _Spread(alone.seat, opening[:sound], opening[sound:], is_wide=True)

    def find_culprit(self) -> Plan[Attempt | None]:
        earlier, kind = self._spread.earlier, self._spread.victims[0].kind
        alike = [attempt for attempt in earlier if attempt.kind == kind]
        for suspect in dict.fromkeys([*alike[-1:], *alike[:1], *earlier[-1:]]):
            if (suspect.failed or self._spread.is_wide) and (yield from self._is_guilty(suspect)):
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
        return suspects[0] if (yield from self._is_guilty(suspects[0])) else None

    def _is_guilty(self, suspect: Attempt) -> Plan[bool]:
        """A few witnesses may just be flaky, and to skip a test that passes takes more proof."""
        repeats = ceil((2 if suspect.failed else 3) * _WITNESSES / len(self._witnesses)) - 1
        is_fatal = self._spread.victims[0].outcome is Outcome.RUINED
        for _ in range(min(repeats, 2 if is_fatal else _MOST_REPEATS)):
            if not (yield from self._fail_behind([suspect])):
                return False
        return True

    def _fail_behind(self, suspects: Sequence[Attempt]) -> Plan[bool]:
        history = yield from self.run(suspects)
        kinds = {attempt.test: attempt.kind for attempt in history.attempts} if history else {}
        return all(kinds.get(test) == kind for test, kind in self._witnesses.items())
