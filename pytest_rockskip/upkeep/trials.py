"""Failures that may be the doing of an earlier test in their process, and the trials that find that test."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

from pytest_rockskip.runs.process import Process
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.upkeep.rounds import Batch, Plan, Round, kind_of_result

# Fewer failures than this that go away are flaky, unless an earlier failure explains them.
_VICTIMS_OF_A_RUIN = 3
WITNESSES = 5
_MOST_REPEATS = 7
# A GPU's error comes late, but seldom later than this many tests.
_NEAR = 8


@dataclass(frozen=True)
class Spread:
    """Failures in one process of tests that went otherwise in another."""

    seat: int
    earlier: Sequence[Result]  # What the process ran before the first of them.
    victims: Sequence[Result]
    is_wide: bool  # Whether they are enough to suspect a test that passed.
    is_lasting: bool = True  # Whether no test passed in that process after the first of them.


def spreads_in(
    seat: int, attempts: list[Result], doubtful: set[Result], passing: set[str]
) -> Iterator[Spread]:
    """Doubtful failures belong together if they are alike, or in a row."""
    ran = [attempt for attempt in attempts if attempt.failed or attempt.outcome is Outcome.PASSED]
    alike: dict[Hashable, list[int]] = defaultdict(list)
    rows = []
    for is_doubtful, row in groupby(range(len(ran)), lambda index: ran[index] in doubtful):
        if is_doubtful:
            rows.append(list(row))
            for index in rows[-1]:
                alike[kind_of_result(ran[index])].append(index)
    failures: dict[Hashable, list[int]] = defaultdict(list)
    for index, attempt in enumerate(ran):
        failures[kind_of_result(attempt) if attempt.failed else None].append(index)
    last_pass = max(failures[None], default=-1)
    for indices in sorted([*alike.values(), *rows], key=len, reverse=True):
        first = indices[0]
        if first == 0:
            continue
        never_recovered = first > last_pass
        is_wide = len(indices) >= _VICTIMS_OF_A_RUIN or (never_recovered and len(indices) > 1)
        # Tests that fail either way may just rely on an earlier one, which is then no culprit.
        is_wide = is_wide and any(ran[index].test in passing for index in indices)
        before, kind = ran[first - 1], kind_of_result(ran[first])
        has_suspect = (before.failed and (never_recovered or kind_of_result(before) == kind)) or (
            0 < bisect_left(failures[kind], first) < _VICTIMS_OF_A_RUIN
        )
        if is_wide or has_suspect:
            yield Spread(seat, ran[:first], [ran[index] for index in indices], is_wide, never_recovered)


def culprit_of(spread: Spread, known: Sequence[Process]) -> Plan[Result | None]:
    """`known` are the processes so far, of which one may have run the victims alone already."""
    trial = _Trial(spread)
    alone = next(filter(trial.is_absent_from, known), None) or (yield from trial.run([]))
    if alone is None or alone.results[0].outcome is Outcome.RUINED:
        return alone.results[0] if alone else None
    if trial.is_absent_from(alone):
        return (yield from trial.find_culprit())
    inner = trial.spread_among_witnesses(alone)
    return (yield from culprit_of(inner, known)) if inner else None


class _Trial:
    """Runs a few of a spread's victims, as witnesses, behind suspects."""

    def __init__(self, spread: Spread) -> None:
        self._spread = spread
        self._witnesses = {victim.test: kind_of_result(victim) for victim in spread.victims[:WITNESSES]}

    def run(self, suspects: Sequence[Result]) -> Plan[Process | None]:
        """The process in which the first witness ran."""
        tests = tuple(dict.fromkeys([*(suspect.test for suspect in suspects), *self._witnesses]))
        batch = Batch(tests, retries_streaks=False, is_whole=False)
        first = next(iter(self._witnesses))
        trial = Round(f"Looking for what makes {first} fail", batch, (self._spread.seat,), kind="trial")
        yield trial
        return next((one for one in trial.processes if any(a.test == first for a in one.results)), None)

    def is_absent_from(self, process: Process) -> bool:
        """Whether the process began with the witnesses, and none of them failed as before."""
        opening = process.results[: len(self._witnesses)]
        return {attempt.test for attempt in opening} == self._witnesses.keys() and not any(
            kind_of_result(attempt) == self._witnesses[attempt.test] for attempt in opening
        )

    def spread_among_witnesses(self, alone: Process) -> Spread | None:
        """Where the last ones all fail even without a suspect, a further culprit may be among the first."""
        opening = alone.results[: len(self._witnesses)]
        relapses = [kind_of_result(attempt) == self._witnesses.get(attempt.test) for attempt in opening]
        if relapses != sorted(relapses) or not 0 < (sound := relapses.count(False)) < len(opening):
            return None
        return Spread(alone.seat, opening[:sound], opening[sound:], is_wide=True)

    def find_culprit(self) -> Plan[Result | None]:
        earlier, kind = self._spread.earlier, kind_of_result(self._spread.victims[0])
        alike = [attempt for attempt in earlier if kind_of_result(attempt) == kind]
        for suspect in dict.fromkeys([*alike[-1:], *alike[:1], *earlier[-1:]]):
            if (suspect.failed or self._spread.is_wide) and (yield from self._is_guilty(suspect)):
                return suspect
        if not self._spread.is_wide or len(earlier) < 2:
            return None
        for size in sorted({min(_NEAR, len(earlier)), len(earlier)}):
            if (yield from self._fail_behind(earlier[-size:])):
                return (yield from self._bisect(earlier[-size:]))
        return None

    def _bisect(self, suspects: Sequence[Result]) -> Plan[Result | None]:
        while len(suspects) > 1:
            far, near = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            suspects = near if (yield from self._fail_behind(near)) else far
        # It may take several tests together, as when memory leaks.
        return suspects[0] if (yield from self._is_guilty(suspects[0])) else None

    def _is_guilty(self, suspect: Result) -> Plan[bool]:
        """A few witnesses may just be flaky, and to skip a test that passes takes more proof."""
        repeats = max(ceil((2 if suspect.failed else 3) * WITNESSES / len(self._witnesses)) - 1, 2)
        is_fatal = self._spread.victims[0].outcome is Outcome.RUINED
        for _ in range(min(repeats, 2 if is_fatal else _MOST_REPEATS)):
            if not (yield from self._fail_behind([suspect])):
                return False
        return True

    def _fail_behind(self, suspects: Sequence[Result]) -> Plan[bool]:
        process = yield from self.run(suspects)
        kinds = {attempt.test: kind_of_result(attempt) for attempt in process.results} if process else {}
        return all(kinds.get(test) == kind for test, kind in self._witnesses.items())
