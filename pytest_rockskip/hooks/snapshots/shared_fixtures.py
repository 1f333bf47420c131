"""Captures each fixture of a wider scope by itself, so that it counts for every test that uses it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.hooks.private import fixtures_in_use

if TYPE_CHECKING:
    from pytest_rockskip.graphs.statements import Place


@dataclass
class FixtureSetUp:
    capture: Capture
    runs: Collection[tuple[str, Place]] = ()  # of functions that a budget names
    # Those that it asked for while it ran. pytest tells only the first test of them.
    requested: list[pytest.FixtureDef[Any]] = field(default_factory=list)


class SharedFixtures:
    def __init__(self) -> None:
        self._latest: dict[pytest.FixtureDef[Any], FixtureSetUp] = {}

    @contextlib.contextmanager
    def capturing(
        self,
        fixture: pytest.FixtureDef[Any],
        request: pytest.FixtureRequest,
        capture: Capture,
        eager_runs: Callable[[], Collection[tuple[str, Place]]],
    ) -> Iterator[None]:
        before = fixtures_in_use(request)
        with capture:
            yield
        requested = [each for each in fixtures_in_use(request) if each not in before]
        self._latest[fixture] = FixtureSetUp(capture, eager_runs(), requested)

    def forget(self, fixture: pytest.FixtureDef[Any]) -> None:
        self._latest.pop(fixture, None)

    def used_by(self, item: pytest.Item) -> dict[str, FixtureSetUp]:
        """By name, in the order of the names. One that another overrides has a `+` after its name."""
        used = fixtures_in_use(item) if self._latest else []
        found: dict[str, FixtureSetUp] = {}
        for fixture in used:
            if set_up := self._latest.get(fixture):
                used += (each for each in set_up.requested if each not in used)
                name = fixture.argname
                while name in found:
                    name += "+"
                found[name] = set_up
        return dict(sorted(found.items()))
