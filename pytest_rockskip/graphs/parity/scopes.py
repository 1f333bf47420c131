"""Turns parity on for a stretch of code. This module imports torch only once the code has loaded Dynamo."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_rockskip.graphs.parity.findings import ParityFindings, ParitySettings
from pytest_rockskip.graphs.torch_api.watch import Watch

if TYPE_CHECKING:
    from pytest_rockskip.graphs.parity.observer import ParityObserver
    from pytest_rockskip.graphs.torch_api.events import Observer


class ParityWatch:
    """While it is open, each graph is copied as it is compiled, so that any later scope can compare it."""

    def __init__(self) -> None:
        self.watch = Watch(self._observing)
        self._scopes: list[tuple[ParitySettings, ParityFindings]] = []
        self._observer: ParityObserver | None = None

    @contextlib.contextmanager
    def comparing(self, settings: ParitySettings, findings: ParityFindings) -> Iterator[None]:
        """Of nested scopes, only the innermost compares."""
        self._scopes.append((settings, findings))
        try:
            yield
        finally:
            self._scopes[:] = [each for each in self._scopes if each[1] is not findings]
            if self._observer:
                self._observer.close(findings)

    @contextlib.contextmanager
    def _observing(self) -> Iterator[Sequence[Observer]]:
        from pytest_rockskip.graphs.torch_api.manifest import require

        require("parity")
        from pytest_rockskip.graphs.parity.observer import ParityObserver

        self._observer = ParityObserver(self._scopes)
        yield [self._observer]


@contextlib.contextmanager
def comparing_alone(settings: ParitySettings, findings: ParityFindings) -> Iterator[None]:
    """With a watch of its own, for a block that compiles everything anew."""
    __tracebackhide__ = True
    if not settings.is_on:
        yield
        return
    alone = ParityWatch()
    with alone.watch, alone.comparing(settings, findings):
        yield
    alone.watch.raise_problem()
