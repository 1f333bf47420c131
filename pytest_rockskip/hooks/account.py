"""The run's one account: all that the plugin has to say when a run ends, and whether that fails the run.

Nothing else sets the exit status or writes to the terminal's summary. So whatever fails a run is either a
failing test or a notice, and the terminal, the review page and the job summary all show it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Any

import pytest

from pytest_rockskip.hooks import colour, workers
from pytest_rockskip.messages import Notice as Notice
from pytest_rockskip.messages import RockskipError


class Turn(enum.IntEnum):
    """When the session ends, closing steps run in this order, and within a turn as they were added."""

    WRITE = enum.auto()  # Files that waited for the last test.
    JUDGE = enum.auto()  # Whatever else may fail the run, and plain summaries.
    PRUNE = enum.auto()  # By now `is_green` is final, but for this turn's own errors.
    REPORT = enum.auto()  # Shows the notices of all other turns.


ClosingStep = Callable[[pytest.Session], Iterable[Notice] | None]

_ACCOUNT = pytest.StashKey["_Account"]()
_TOPIC = "notice"


def install(config: pytest.Config) -> _Account:
    """Open the account. The functions below do so themselves, but too late for workers' notices."""
    if _ACCOUNT not in config.stash:
        account = config.stash[_ACCOUNT] = _Account()
        if not workers.is_worker(config):
            workers.listen(config, _TOPIC, lambda _, notice: account.add(notice))
            config.pluginmanager.register(account, "rockskip-account")
            config.pluginmanager.register(colour)
    return config.stash[_ACCOUNT]


def notify(config: pytest.Config, notice: Notice) -> None:
    """Add a notice, from any process and until the session has ended. Equal notices count once."""
    if link := workers.link_of(config):
        link.tell(_TOPIC, notice)
    else:
        install(config).add(notice)


def notices(config: pytest.Config) -> tuple[Notice, ...]:
    """On the controller, the notices so far."""
    return tuple(install(config).notices)


def at_end(config: pytest.Config, turn: Turn, step: ClosingStep) -> None:
    """Have the controller call `step` for its notices. A `RockskipError` from it fails the run."""
    install(config).steps.append((turn, step))


def allow_no_tests(config: pytest.Config) -> None:
    """Let the run succeed although pytest found no test to run."""
    install(config).may_be_empty = True


def is_green(session: pytest.Session) -> bool:
    """In a closing step: whether the tests and all earlier steps have left the run successful."""
    return session.exitstatus == pytest.ExitCode.OK and not session.testsfailed


class _Account:
    def __init__(self) -> None:
        self.notices: dict[Notice, None] = {}
        self.steps: list[tuple[Turn, ClosingStep]] = []
        self.may_be_empty = False

    def add(self, notice: Notice) -> None:
        self.notices[notice] = None

    # Last, because syrupy and other plugins decide in this hook whether the run is green.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._settle(session)
        for _, step in sorted(self.steps, key=lambda pair: pair[0]):
            try:
                for notice in step(session) or ():
                    self.add(notice)
            except RockskipError as error:
                self.add(Notice("", f"error: {error}", fails=True))
            self._settle(session)

    def _settle(self, session: pytest.Session) -> None:
        if session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            return
        if any(notice.fails for notice in tuple(self.notices)):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif self.may_be_empty:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        topics: dict[str, list[Notice]] = {"": []}
        for notice in tuple(self.notices):
            topics.setdefault(notice.topic, []).append(notice)
        for topic, under_it in topics.items():
            if topic:
                terminalreporter.write_sep("-", topic, red=any(notice.fails for notice in under_it))
            for notice in under_it:
                terminalreporter.write_line(notice.text, red=notice.fails)
