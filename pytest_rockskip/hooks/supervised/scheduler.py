"""Hands each test to one worker of each platform that has it.

xdist's own schedulers demand that all workers collect the same tests, and run each on any one.
"""

from __future__ import annotations

import contextlib
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from pytest_rockskip.hooks import workers
from pytest_rockskip.hooks.supervised.briefing import Handout
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.process import Process

# A worker starts a test only once it knows the next, or knows that there is none.
_FEWEST_IN_HAND, _MOST_IN_HAND = 2, 64

# A test's id, and which of the tests with that id it is. Ids that differ only in a secret are logged alike.
_Key = tuple[str, int]


@dataclass
class Workload:
    """One worker's tests."""

    process: Process
    is_starting: bool = True
    # How its latest test ended it: None unless it died in one, and False if that test is to run again.
    is_test_to_blame: bool | None = None
    indices: dict[_Key, int] = field(default_factory=dict)  # As xdist numbers its tests.
    groups: dict[_Key, str] = field(default_factory=dict)
    in_hand: deque[_Key] = field(default_factory=deque)
    done: list[_Key] = field(default_factory=list)

    def take(self, handout: Handout) -> None:
        seen: Counter[str] = Counter()
        for index, (test, group) in enumerate(handout.tests):
            seen[test] += 1
            self.indices[test, seen[test]] = index
            if group is not None:
                self.groups[test, seen[test]] = group

    def in_units(self, tests: Iterable[_Key]) -> list[list[_Key]]:
        """The tests of a group make one unit, in the place of the first. Any other is a unit by itself."""
        units: dict[Hashable, list[_Key]] = {}
        for test in tests:
            units.setdefault(self.groups.get(test, test), []).append(test)
        return list(units.values())


class Scheduler:
    """xdist's `Scheduling` protocol, as met in versions 3.3 to 3.9."""

    # A worker needs no other's collection to start.
    collection_is_completed = True

    def __init__(self, config: pytest.Config, session: pytest.Session, known: dict[str, Workload]) -> None:
        self.config = config  # pytest-rerunfailures reads it.
        self._session, self._known = session, known
        self._workloads: dict[Any, Workload] = {}
        self._waiting: dict[Platform | None, deque[list[_Key]]] = {}
        self._total = 0
        self._last_crashed: tuple[Platform | None, _Key] = None, ("", 0)

    @property
    def nodes(self) -> list[Any]:
        return list(self._workloads)

    @property
    def has_pending(self) -> bool:
        return any(load.in_hand for load in self._workloads.values())

    @property
    def tests_finished(self) -> bool:
        return not self.has_pending and not any(load.is_starting for load in self._known.values())

    def add_node(self, node: Any) -> None:
        self._workloads[node] = self._known[workers.worker_id(node)]

    def add_node_collection(self, node: Any, collection: Sequence[str], group_names: object = None) -> None:
        load = self._workloads[node]
        if load.process.platform not in self._waiting:
            self._waiting[load.process.platform] = deque(load.in_units(load.indices))
            self._total += len(load.indices)
        self._session.testscollected = self._total

    def schedule(self) -> None:
        for node, load in self._workloads.items():
            if load.is_starting or node.shutting_down or len(load.in_hand) >= _FEWEST_IN_HAND:
                continue
            waiting, new = self._waiting[load.process.platform], list[_Key]()
            # Fewer towards the end, so that all workers finish together.
            share = min(max(len(waiting) // (4 * len(self._workloads)), _FEWEST_IN_HAND), _MOST_IN_HAND)
            while waiting and len(load.in_hand) + len(new) < share:
                new += (test for test in waiting.popleft() if test in load.indices)
            load.in_hand.extend(new)
            # A worker that has just died is removed in a moment, with what it holds.
            with contextlib.suppress(OSError):
                node.send_runtest_some([load.indices[test] for test in new])
            if len(load.in_hand) < _FEWEST_IN_HAND:
                node.shutdown()

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        load = self._workloads[node]
        load.done.append(load.in_hand.popleft())
        self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """Asked for by pytest-rerunfailures, of the test that has just crashed."""
        platform, test = self._last_crashed
        self._waiting[platform].append([test])

    def remove_node(self, node: Any) -> str | None:
        """Returns the test that the worker died in."""
        load = self._workloads.pop(node)
        process, crashed = load.process, None
        if load.in_hand:
            # A worker that retires has told of its last test, but not marked it as complete.
            was_run = bool(process.results) and process.results[-1].test == load.in_hand[0][0]
            if was_run and load.is_test_to_blame is not False:
                load.done.append(load.in_hand.popleft())
                crashed = load.done[-1] if load.is_test_to_blame else None
            retried = set(process.retried or ())
            again = [*(test for test in load.done if test[0] in retried), *load.in_hand]
            self._waiting[process.platform].extendleft(reversed(load.in_units(again)))
        load.indices, load.groups, load.done = {}, {}, []
        if crashed is None:
            return None
        self._last_crashed = process.platform, crashed
        return crashed[0]
