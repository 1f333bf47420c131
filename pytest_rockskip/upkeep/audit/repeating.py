"""The rounds of an audit after its first, for rules and for skips in the source alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from pytest_rockskip.runs.process import Process
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.pattern import file_of
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS
from pytest_rockskip.upkeep.audit.survey import has_failed_alike, has_only_passed, rounds_in
from pytest_rockskip.upkeep.inquiry import Inquiry
from pytest_rockskip.upkeep.rounds import Batch, Plan, Round, kind_of_result

# Given some suspects, runs them and says whether the failure comes back.
_Retrial = Callable[[Sequence[str]], Plan[bool]]


def first_results(tests: Sequence[str], processes: list[Process]) -> dict[str, list[Result]]:
    """What can be trusted of a single round."""
    results = _failed_imports(processes) | Inquiry(tests, processes).results()
    return _with_blame(results, (user for users in _fixture_failures(processes) for user in users))


class Repeating:
    """Fills `results` on one platform. Each method is a part of the supervisor's plan."""

    def __init__(self, tests: Sequence[str], processes: list[Process]) -> None:
        """`processes` are those of the first round."""
        self.results: dict[str, list[Result]] = _failed_imports(processes)
        self._tests, self._first = tuple(dict.fromkeys(tests)), processes
        self._seats = tuple(sorted({process.seat for process in processes}))

    def settle_first_round(self) -> Plan[None]:
        yield from self._settle(self._tests, self._first)

    def steady(self, tests: Collection[str]) -> tuple[str, ...]:
        """In the suite's order, those that have only passed so far, or only failed in one way."""
        known = ((test, self.results[test]) for test in self._tests if test in tests)
        return tuple(test for test, own in known if has_only_passed(own) or has_failed_alike(own))

    def repeat(self, tests: Collection[str], times: int) -> Plan[None]:
        """Run the tests again, each time in a fresh process, for as long as they are steady.

        In one process a second call proves little, and a test that registers an op could never pass twice.
        """
        for number in range(2, times + 1):
            if due := tuple(test for test in self.steady(tests) if rounds_in(self.results[test]) < number):
                batch = Batch(due, retries_streaks=False, is_whole=False)
                again = Round(f"Round {number} of {times}", batch, self._seats)
                yield again
                results = _by_test(again.processes)
                if _fixture_failures(again.processes) or not all(self._is_usual(t, results[t]) for t in due):
                    yield from self._settle(due, again.processes)
                else:
                    self._add(due, results)

    def among_neighbours(
        self,
        tests: Collection[str],
        suite: Sequence[str],
        unguarded: Collection[str],
        newcomers: Collection[str],
    ) -> Plan[None]:
        """Run the tests' files as an ordinary run would once the audit's edits are made.

        `suite` has the tests that would run then, in order. A failure of the `unguarded` ones would be red,
        and is held against the `newcomers`, which do not run today, if they cause it.
        """
        files = set(map(file_of, tests))
        order = [test for test in dict.fromkeys(suite) if file_of(test) in files]
        if not order:
            return
        processes = yield from self._in_company(
            order, "Running them among the other tests of their files", NEIGHBOURS
        )
        # No failure is cleared here by running the test apart, which is just what it was to be spared.
        results = _by_test(processes)
        blamed = yield from self._blamed_for_fixtures(processes)
        self._add(dict.fromkeys([*tests, *results]), _with_blame(results, blamed))

        failed = {
            test for test, own in results.items() if test in unguarded and any(one.failed for one in own)
        }
        files = set(map(file_of, failed)).intersection(map(file_of, newcomers))
        if usual := [test for test in order if file_of(test) in files and test not in newcomers]:
            control = _by_test((yield from self._in_company(usual, "Running the other tests alone")))
            harmed = {test for test in failed if has_only_passed(control[test])}
            for file in sorted(set(map(file_of, harmed))):
                own = [test for test in order if file_of(test) == file]
                yield from self._blame_for_harm(own, harmed.intersection(own), newcomers)

    def _in_company(self, tests: Sequence[str], title: str, kind: str = "") -> Plan[list[Process]]:
        """Run the tests in one worker, so that those of a file share a process."""
        batch = Batch(tuple(tests), retries_streaks=False, is_whole=False)
        together = Round(title, batch, self._seats[:1], kind=kind)
        yield together
        return together.processes

    def _blame_for_harm(
        self, file: Sequence[str], harmed: set[str], newcomers: Collection[str]
    ) -> Plan[None]:
        def harms(suspects: Sequence[str]) -> Plan[bool]:
            chosen = set(suspects)
            tests = [test for test in file if test in chosen or test not in newcomers]
            results = _by_test(
                (yield from self._in_company(tests, f"Looking for what makes {min(harmed)} fail"))
            )
            return any(result.failed for test in harmed for result in results[test])

        last = max(position for position, test in enumerate(file) if test in harmed)
        error = Raised(f"{min(harmed)} fails after it")
        for test in (yield from _narrowed([test for test in file[:last] if test in newcomers], harms)):
            self.results[test].append(Result(test, Outcome.RUINED, (error,), kind_of_round=NEIGHBOURS))

    def _is_usual(self, test: str, results: Sequence[Result]) -> bool:
        return set(map(kind_of_result, results)) == {kind_of_result(self.results[test][0])}

    def _settle(self, tests: Sequence[str], processes: list[Process]) -> Plan[None]:
        inquiry = Inquiry(tests, processes)
        yield from inquiry.settle()
        blamed = yield from self._blamed_for_fixtures(processes)
        self._add(tests, _with_blame(inquiry.results(), blamed))

    def _blamed_for_fixtures(self, processes: Iterable[Process]) -> Plan[list[Result]]:
        """Those of a shared fixture's users that make it fail in its teardown."""

        def fails(tests: Sequence[str]) -> Plan[bool]:
            tried = yield from self._in_company(tests, "Looking for what makes a shared fixture fail")
            return bool(_fixture_failures(tried))

        blamed: list[Result] = []
        for users in _fixture_failures(processes):
            guilty = set((yield from _narrowed([user.test for user in users], fails)))
            blamed += (user for user in users if user.test in guilty)
        return blamed

    def _add(self, tests: Iterable[str], results: dict[str, list[Result]]) -> None:
        """A test that has not come back is no pass."""
        for test in tests:
            self.results.setdefault(test, []).extend(results.get(test) or [Result(test, Outcome.SKIPPED)])


def _narrowed(suspects: Sequence[str], fails_with: _Retrial) -> Plan[Sequence[str]]:
    """The suspects that are left once halving them tells no more."""
    while len(suspects) > 1:
        failing = []
        for half in (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]):
            failing += [half] if (yield from fails_with(half)) else []
        if len(failing) != 1:
            break
        suspects = failing[0]
    return suspects


def _by_test(processes: Iterable[Process]) -> dict[str, list[Result]]:
    results = defaultdict(list)
    for result in (result for process in processes for result in process.results):
        results[result.test].append(result)
    return results


def _failed_imports(processes: Iterable[Process]) -> dict[str, list[Result]]:
    """A class that cannot be collected counts as its file."""
    failures = sorted(
        (one for process in processes for one in process.failed_imports), key=lambda r: r.failed
    )
    return {file_of(one.test): [replace(one, test=file_of(one.test))] for one in failures}


def _fixture_failures(processes: Iterable[Process]) -> list[tuple[Result, ...]]:
    return [users for process in processes for users in process.failed_fixtures]


def _with_blame(results: dict[str, list[Result]], blamed: Iterable[Result]) -> dict[str, list[Result]]:
    for failure in blamed:
        results[failure.test] = [*(one for one in results.get(failure.test, ()) if one.failed), failure]
    return results
