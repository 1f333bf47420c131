"""What the results of a fleet say: what each platform ran, what ran nowhere, and what is unsteady."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.messages import PARITY_MODES
from pytest_rockskip.runs.node_ids import NodeIds
from pytest_rockskip.runs.result import Excuse, JUnitName, Outcome, Result
from pytest_rockskip.runs.writing import masked_each

# Where the runs of one platform differ about a test, the earliest of these counts.
FATES = (
    "ran",
    "xfailed_by_rule",
    "xfailed_by_source",
    "skipped_by_rule",
    "skipped_by_source",
    "not_run",
)
_LAST_THAT_RAN, _NOT_RUN = FATES.index("xfailed_by_source"), FATES.index("not_run")
UNKNOWN_PLATFORM = "unknown"


class NeverRun(NamedTuple):
    test: str  # Or a file whose tests no platform collected.
    why: dict[str, str]  # By platform.


class Unsteady(NamedTuple):
    test: str
    platform: str
    failed: int  # Both counts are over the commits on which it passed and failed.
    runs: int


@dataclass(frozen=True)
class WhatRan:
    counts: dict[str, Counter[str]]  # By platform, then by fate.
    never_run: Sequence[NeverRun]
    unsteady: Sequence[Unsteady]


class _Fate(NamedTuple):
    rank: int  # In `FATES`.
    why: str = ""


_RAN = _Fate(0)
_ABSENT = _Fate(len(FATES), "not in this platform's results")
_WITHOUT_EXCUSE = {
    Outcome.NOT_RUN: _Fate(_NOT_RUN, "deselected, or never reached"),
    Outcome.CANCELLED: _Fate(_NOT_RUN, "the run was cancelled"),
    Outcome.NOT_COLLECTED: _Fate(_NOT_RUN, "its file could not be imported"),
    Outcome.SKIPPED: _Fate(_NOT_RUN, "skipped or xfailed; a log of version 1 does not say which, or why"),
    Outcome.XFAILED: _Fate(_LAST_THAT_RAN),
}


def what_ran(
    results: Iterable[Result], root: Path, collected: Sequence[str] = (), platform: str = UNKNOWN_PLATFORM
) -> WhatRan:
    """`collected` adds tests that are in no result. `platform` is that of results which name none."""
    ledger = _Ledger(platform)
    ledger.add_all(results)
    slots = ledger.slots_by_test(root, collected)
    platforms = sorted(ledger.fates)
    rows: Counter[tuple[int, ...]] = Counter()
    never_run = []
    for test, fates in ledger.fates_by_test(slots, platforms):
        ranks = tuple([fate.rank for fate in fates])
        rows[ranks] += 1
        if ranks and min(ranks) > _LAST_THAT_RAN:
            never_run.append(
                NeverRun(test, {name: fate.why for name, fate in zip(platforms, fates, strict=True)})
            )
    counts: dict[str, Counter[str]] = {name: Counter() for name in platforms}
    for ranks, count in rows.items():
        for name, rank in zip(platforms, ranks, strict=True):
            counts[name].update(dict.fromkeys(FATES[rank : rank + 1], count))
    return WhatRan(counts, sorted(never_run, key=lambda one: one.test), sorted(ledger.unsteady(slots)))


def short_names(platforms: Collection[str]) -> dict[str, str]:
    """For each platform, its device and those of its keys that tell it from others with that device."""
    keys = {name: name.split(",") for name in sorted(platforms)}
    devices = {
        name: next((key for start in ("gpu=", "backend=") for key in own if key.startswith(start)), name)
        for name, own in keys.items()
    }
    names = {}
    for name, own in keys.items():
        alike = [keys[other] for other in keys if devices[other] == devices[name]]
        differing = [key for key in own if not all(key in other for other in alike)]
        names[name] = ",".join([devices[name].removeprefix("gpu=").removeprefix("backend="), *differing])
    return names


@cache
def _excused(has_run: bool, excuse: Excuse) -> _Fate:
    maker = "rule" if excuse.by_rule else "source"
    if has_run and not excuse.reason.startswith("[NOTRUN]"):
        return _Fate(FATES.index(f"xfailed_by_{maker}"))
    why = f"{excuse.reason or 'no reason is given'} ({f'{maker} {excuse.place}'.strip()})"
    return _Fate(FATES.index(f"skipped_by_{maker}"), why)


def _fate_of(result: Result) -> _Fate:
    outcome = result.outcome
    if result.excuse and outcome in (Outcome.SKIPPED, Outcome.XFAILED, Outcome.NOT_RUN):
        return _excused(outcome is Outcome.XFAILED, result.excuse)
    return _WITHOUT_EXCUSE.get(outcome, _RAN)


class _Ledger:
    """A few bytes for each test and platform, as a fleet has millions of results.

    Each name of a test has a slot. JUnit and a log name it differently, so a test may have two.
    """

    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._slots: dict[str | JUnitName, int] = {}
        self._real_ids: dict[JUnitName, str] = {}
        self.fates: defaultdict[str, list[_Fate]] = defaultdict(list)
        # By platform, commit and parity, and apart for logs and JUnit files, which may tell of the same run.
        self._passes: defaultdict[tuple[str, str, int, bool], array[int]] = defaultdict(lambda: array("I"))
        self._failures: defaultdict[tuple[str, str], Counter[tuple[int, bool]]] = defaultdict(Counter)
        self._least_parity: dict[tuple[str, str, int], int] = {}  # By platform, commit and slot.

    def add_all(self, results: Iterable[Result]) -> None:
        slots, run, passed = self._slots, None, Outcome.PASSED
        for result in results:
            if result.run is not run:
                run, is_junit = result.run, result.junit_name is not None
                platform = run.platform or self._platform
                # An audit runs what is skipped, which says nothing of what the platform's own runs cover.
                fates = [] if run.command == "audit" else self.fates[platform]
                passes = self._passes[platform, run.commit, run.parity_rank, is_junit]
                room = 0
            slot = slots.setdefault(result.key, len(slots))
            if slot >= room:
                room = slot + 1024
                fates += [_ABSENT] * (room - len(fates))
                passes.frombytes(bytes(passes.itemsize * max(0, room - len(passes))))
            if is_junit and result.test and result.junit_name:
                self._real_ids[result.junit_name] = result.test
            if result.outcome is passed:
                fates[slot] = _RAN
                passes[slot] += 1
                continue
            fate = _fate_of(result)
            if fate.rank <= fates[slot].rank:
                fates[slot] = fate
            if any(error.text.startswith("[XPASS") for error in result.errors):
                passes[slot] += 1
            # A test that fails after another has ruined the process has not failed by itself.
            elif fate.rank <= _LAST_THAT_RAN and result.ruined_by in (None, "", result.test):
                self._failures[platform, run.commit][slot, is_junit] += 1
                key, least = (platform, run.commit, slot), result.least_parity_rank
                self._least_parity[key] = min(least, self._least_parity.get(key, least))

    def slots_by_test(self, root: Path, collected: Sequence[str]) -> dict[str, list[int]]:
        ids = NodeIds(root, [*(key for key in self._slots if isinstance(key, str)), *collected])
        for name, test in self._real_ids.items():
            ids.learn(name, test)
        tests = [
            key if isinstance(key, str) else self._real_ids.get(key) or ids.of(key) for key in self._slots
        ]
        # A log has its ids masked, and a JUnit file or a collection does not.
        shown = masked_each([*tests, *collected])
        slots: dict[str, list[int]] = {shown[test]: [] for test in collected}
        for slot, test in enumerate(tests):
            slots.setdefault(shown[test], []).append(slot)
        return slots

    def fates_by_test(
        self, slots: dict[str, list[int]], platforms: Sequence[str]
    ) -> Iterator[tuple[str, list[_Fate]]]:
        """A test that a platform lacks shares the fate of its class, file or folder there."""
        columns = [self.fates[name] for name in platforms]
        for column in columns:
            column += [_ABSENT] * (len(self._slots) - len(column))

        def own(test: str) -> list[_Fate]:
            some = slots.get(test)
            if some and len(some) == 1:
                return [column[some[0]] for column in columns]
            return [min((column[slot] for slot in some or ()), default=_ABSENT) for column in columns]

        @cache
        def inherited(scope: str) -> list[_Fate]:
            return list(map(min, own(scope), inherited(_parent_of(scope)))) if scope else own(scope)

        parents = set(map(_parent_of, slots))
        for scope in list(parents):
            while scope := _parent_of(scope):
                parents.add(scope)
        for test in slots:
            if test not in parents:
                fates = own(test)
                if _ABSENT in fates:
                    outer = inherited(_parent_of(test))
                    fates = [
                        theirs if mine is _ABSENT else mine for mine, theirs in zip(fates, outer, strict=True)
                    ]
                yield test, fates

    def unsteady(self, slots: dict[str, list[int]]) -> Iterator[Unsteady]:
        failing = {slot for failures in self._failures.values() for slot, _ in failures}
        tests = {slot: test for test, some in slots.items() for slot in some if slot in failing}
        failed: Counter[tuple[str, str]] = Counter()
        passed: Counter[tuple[str, str]] = Counter()
        for (platform, commit), failures in self._failures.items():
            for test in {tests[slot] for slot, _ in failures}:
                some = slots[test]
                known = (self._least_parity.get((platform, commit, slot)) for slot in some)
                least = min(each for each in known if each is not None)
                if count := max(self._count(platform, commit, least, kind, some) for kind in (False, True)):
                    passed[test, platform] += count
                    failed[test, platform] += max(
                        sum(failures[s, kind] for s in some) for kind in (False, True)
                    )
        return (Unsteady(*key, failed[key], failed[key] + passed[key]) for key in failed)

    def _count(self, platform: str, commit: str, least_parity: int, is_junit: bool, slots: list[int]) -> int:
        ranks = range(least_parity, len(PARITY_MODES))
        passes = (self._passes[platform, commit, rank, is_junit] for rank in ranks)
        return sum(one[slot] for one in passes for slot in slots if slot < len(one))


def _parent_of(test: str) -> str:
    """The class or file of a test, and the folder of a file or folder. Empty at the top."""
    if "::" in test:
        path, _, names = test.partition("::")
        classes = names.partition("[")[0].rpartition("::")[0]
        return f"{path}::{classes}" if classes else path
    return "".join(test.rstrip("/").rpartition("/")[:2])
