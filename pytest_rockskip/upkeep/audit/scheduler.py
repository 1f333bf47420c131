"""Hands each test to one worker of each platform that has it.

xdist's own schedulers demand that all workers collect the same tests. In an audit a worker keeps those
that its own platform's rules cover, and every platform has to run them for itself.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pytest

# A worker starts a test only once it knows the next, or knows that there is none.
_TESTS_IN_HAND = 2


class PlatformScheduler:
    """xdist's `Scheduling` protocol, as met in versions 3.3 to 3.9."""

    # A worker needs no other's collection to start.
    collection_is_completed = True

    def __init__(
        self,
        config: pytest.Config,
        platform_of: Callable[[Any], Hashable],
        is_starting: Callable[[], bool],
        report_total: Callable[[int], None],
    ) -> None:
        self._platform_of, self._is_starting, self._report_total = platform_of, is_starting, report_total
        self.config = config  # pytest-rerunfailures reads it.
        self._waiting: dict[Hashable, deque[str]] = {}
        self._in_hand: dict[Any, list[str]] = {}
        self._indices: dict[Any, dict[str, int]] = {}
        self._total = 0
        self._last_crashed: Hashable = None

    @property
    def nodes(self) -> list[Any]:
        return list(self._in_hand)

    @property
    def has_pending(self) -> bool:
        return any(self._in_hand.values())

    @property
    def tests_finished(self) -> bool:
        return not self.has_pending and not self._is_starting()

    def add_node(self, node: Any) -> None:
        self._in_hand[node] = []

    def add_node_collection(self, node: Any, collection: Sequence[str], group_names: object = None) -> None:
        self._indices[node] = {test: index for index, test in enumerate(collection)}
        if (platform := self._platform_of(node)) not in self._waiting:
            self._waiting[platform] = deque(self._indices[node])
            self._total += len(self._indices[node])
        self._report_total(self._total)

    def schedule(self) -> None:
        for node, indices in self._indices.items():
            in_hand, waiting = self._in_hand[node], self._waiting[self._platform_of(node)]
            while waiting and len(in_hand) < _TESTS_IN_HAND and not node.shutting_down:
                if (test := waiting.popleft()) in indices:
                    in_hand.append(test)
                    # A worker that has just died is removed in a moment, with what it holds.
                    with contextlib.suppress(OSError):
                        node.send_runtest_some([indices[test]])
            if len(in_hand) < _TESTS_IN_HAND and not node.shutting_down:
                node.shutdown()

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._in_hand[node].pop(0)
        self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """Asked for by pytest-rerunfailures, of the test that has just crashed."""
        self._waiting[self._last_crashed].append(item)

    def remove_node(self, node: Any) -> str | None:
        """Returns the test that the worker died in."""
        in_hand = self._in_hand.pop(node)
        self._indices.pop(node, None)
        if not in_hand:
            return None
        self._last_crashed = self._platform_of(node)
        self._waiting[self._last_crashed].extendleft(reversed(in_hand[1:]))
        return in_hand[0]
