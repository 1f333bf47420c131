"""Gives each process of a supervised run its part: to run tests, to control workers, or both at once."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_rockskip.hooks import private, workers
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of
from pytest_rockskip.hooks.supervised import auditor
from pytest_rockskip.hooks.supervised.briefing import TOPIC, Briefing, Message
from pytest_rockskip.hooks.supervised.controller import Controller
from pytest_rockskip.hooks.supervised.runner import LOG_FOLDER, Runner
from pytest_rockskip.hooks.supervised.source_auditor import install_source_auditor, is_auditing_source
from pytest_rockskip.hooks.supervised.timer import Timer
from pytest_rockskip.runs.log import LogLine, encoded
from pytest_rockskip.runs.process import Processes, seat_line
from pytest_rockskip.upkeep.rounds import (
    DEFAULT_TIME_LIMIT,
    FOLDER_VARIABLE,
    LOG_FILE,
    ORDERS_FILE,
    Batch,
    Orders,
)

_RUNNER, _CONTROLLER = "rockskip-runner", "rockskip-controller"
_SECONDS_TO_EXIT = 10  # Once pytest is done, only a driver or a stray thread keeps the process longer.
_ORDERS = pytest.StashKey[tuple[Orders, Path]]()


def take_orders(config: pytest.Config) -> None:
    """Read the command's orders and adjust the options, before other plugins read theirs."""
    option = config.option
    # The command writes that log itself, without the failures that a later round clears.
    config.stash[LOG_FOLDER], option.rockskip_log = option.rockskip_log, None
    # Removed, so that a pytest started by a test does not answer in this one's place.
    if folder := os.environ.pop(FOLDER_VARIABLE, None):
        orders = pickle.loads(Path(folder, ORDERS_FILE).read_bytes())
        config.stash[_ORDERS] = orders, Path(folder)
        # xdist needs a mode beside `--tx`. An argument would override the one in the project's `addopts`.
        if option.tx and option.dist == "no":
            option.dist = "load"
        if orders.batches is not None:
            # A round of a few tests must not replace what the whole suite's run has written.
            option.xmlpath = option.rockskip_report = option.rockskip_received = option.rockskip_prune = None


def install(config: pytest.Config) -> None:
    manager, option = config.pluginmanager, config.option
    if manager.has_plugin(_RUNNER) or manager.has_plugin(_CONTROLLER):
        return
    option.continue_on_collection_errors = True
    if link := workers.link_of(config):
        link.shares_tests = False  # The scheduler lets collections differ.
        briefing = workers.given(config, TOPIC)
        timer = Timer(link, briefing.stack_file, is_shared=bool(_faulthandler_timeout(config)))
        manager.register(timer, "rockskip-timer")
        if briefing.batch.tests is not None:
            # Nobody reads those of a later round, and sending them takes longer than a quick test does.
            private.withhold_reports(config)
        _run_tests(config, briefing, timer.tell, timer.retire)
        return

    orders, folder = config.stash.get(_ORDERS, (Orders(), None))
    log = _RoundLog(config, folder)
    manager.register(log, "rockskip-round-log")
    if mode_of(config) == "audit":
        auditor.install_summary(config, log.processes, is_shown=folder is None)
    time_limit = orders.time_limit or _faulthandler_timeout(config) or DEFAULT_TIME_LIMIT
    if getattr(option, "dist", "no") != "no" and option.tx and not option.collectonly:
        if option.maxworkerrestart is None:
            option.maxworkerrestart = sys.maxsize
        controller = Controller(config, orders, time_limit, log.processes, log.add, folder)
        manager.register(controller, _CONTROLLER)
        log.write({"longest_silence": controller.longest_silence})
    else:
        log.write({"longest_silence": orders.import_time_limit(time_limit)})
        log.add("", seat_line(0))
        batch = orders.batches[0] if orders.batches else Batch()
        _run_tests(config, Briefing(batch), log.add_own, None)


def _run_tests(
    config: pytest.Config,
    briefing: Briefing,
    tell: Callable[[Message], None],
    retire: Callable[[pytest.Session], None] | None,
) -> None:
    runner = Runner(config, briefing, tell, retire)
    if is_auditing_source(config):
        install_source_auditor(config, runner)
    elif mode_of(config) == "audit":
        auditor.install_auditor(config, runner)
    # Last, so that its wrappers enclose all others.
    config.pluginmanager.register(runner, _RUNNER)


class _RoundLog:
    """The lines of all processes: as values, and under a command also in the file that it follows."""

    def __init__(self, config: pytest.Config, folder: Path | None) -> None:
        self.processes = Processes()
        self._lock = threading.RLock()
        self._file = folder and (folder / LOG_FILE).open("ab")
        config.add_cleanup(self._close)

    def add(self, process: str, line: LogLine) -> None:
        with self._lock:
            self.processes.add(process, line)
            self.write({"process": process, **line})

    def add_own(self, message: Message) -> None:
        """Add a line of this process, where it runs the tests itself."""
        if isinstance(message, dict):
            self.add("", message)

    def write(self, line: LogLine) -> None:
        with self._lock:
            if self._file:
                self._file.write(encoded(line))
                self._file.flush()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self.write({"status": int(exitstatus)})

    def _close(self) -> None:
        self.write({"longest_silence": _SECONDS_TO_EXIT})
        with self._lock:
            if self._file:
                self._file.close()
                self._file = None


def _faulthandler_timeout(config: pytest.Config) -> float:
    is_known = config.pluginmanager.has_plugin("faulthandler")
    return float(config.getini("faulthandler_timeout") or 0) if is_known else 0
