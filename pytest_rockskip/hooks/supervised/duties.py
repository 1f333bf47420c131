"""Gives each process of a supervised run its part: to run tests, to control workers, or both at once."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from pytest_rockskip.hooks import failures, private, workers
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of
from pytest_rockskip.hooks.supervised import auditor
from pytest_rockskip.hooks.supervised.controller import Controller
from pytest_rockskip.hooks.supervised.runner import TOPIC, Briefing, Runner, Started, Timer
from pytest_rockskip.upkeep.journal import (
    DEFAULT_TIME_LIMIT,
    FOLDER_VARIABLE,
    JOURNAL_FILE,
    ORDERS_FILE,
    Batch,
    Event,
    Journal,
    Orders,
    Seated,
)

_RUNNER, _CONTROLLER = "rockskip-runner", "rockskip-controller"
_ORDERS = pytest.StashKey[tuple[Orders, Path]]()
_LOG_FOLDER = pytest.StashKey[str | None]()


def take_orders(config: pytest.Config) -> None:
    """Under a command, before other plugins read their options."""
    option = config.option
    if mode_of(config) != "audit":
        # triage writes that log itself, without the victims.
        config.stash[_LOG_FOLDER], option.rockskip_log = option.rockskip_log, None
    # Removed, so that a pytest started by a test does not answer in this one's place.
    if folder := os.environ.pop(FOLDER_VARIABLE, None):
        orders = pickle.loads(Path(folder, ORDERS_FILE).read_bytes())
        config.stash[_ORDERS] = orders, Path(folder, JOURNAL_FILE)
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
        timer = Timer(link, is_shared=bool(_faulthandler_timeout(config)))
        manager.register(timer, "rockskip-timer")
        briefing = workers.given(config, TOPIC)
        if briefing.batch.tests is not None:
            # Nobody reads those of a later round, and sending them takes longer than a quick test does.
            private.withhold_reports(config)
        _run_tests(config, briefing, timer.tell, timer.retire)
        return

    orders, path = config.stash.get(_ORDERS, (Orders(), None))
    journal = Journal()
    add = journal.add if path is None else _also_in_file(config, journal, path)
    if mode_of(config) == "audit":
        auditor.install_summary(config, journal, is_shown=path is None)
    time_limit = orders.time_limit or _faulthandler_timeout(config) or DEFAULT_TIME_LIMIT
    if getattr(option, "dist", "no") != "no" and option.tx and not option.collectonly:
        if option.maxworkerrestart is None:
            option.maxworkerrestart = sys.maxsize
        manager.register(Controller(config, orders, time_limit, journal, add), _CONTROLLER)
    else:
        add("", Seated(0))
        batch = orders.batches[0] if orders.batches else Batch()
        _run_tests(config, Briefing(batch), partial(_tell_in_process, add), None)


def _run_tests(
    config: pytest.Config,
    briefing: Briefing,
    tell: Callable[[Event | Started], None],
    retire: Callable[[pytest.Session], None] | None,
) -> None:
    failures.install(config)
    runner = Runner(config, briefing, tell, retire)
    if mode_of(config) == "audit":
        auditor.install_auditor(config, runner)
    else:
        runner.follow_log_events(config.stash[_LOG_FOLDER])
    # Last, so that its wrappers enclose all others.
    config.pluginmanager.register(runner, _RUNNER)


def _tell_in_process(add: Callable[[str, Event], None], event: Event | Started) -> None:
    if not isinstance(event, Started):
        add("", event)


def _also_in_file(config: pytest.Config, journal: Journal, path: Path) -> Callable[[str, Event], None]:
    file, lock, dumps = path.open("ab"), threading.Lock(), pickle.dumps
    config.add_cleanup(file.close)

    def add(worker: str, event: Event) -> None:
        with lock:
            journal.add(worker, event)
            file.write(dumps((worker, event)))
            file.flush()

    return add


def _faulthandler_timeout(config: pytest.Config) -> float:
    is_known = config.pluginmanager.has_plugin("faulthandler")
    return float(config.getini("faulthandler_timeout") or 0) if is_known else 0
