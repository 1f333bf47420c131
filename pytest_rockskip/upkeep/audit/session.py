"""`--rockskip-mode=audit`: runs only the tests that rules cover, and reports on each pattern."""

from __future__ import annotations

import pickle
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_rockskip.hooks.workers import link_of
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.upkeep.audit import handover
from pytest_rockskip.upkeep.audit.controller import WORKER_INPUT, Controller
from pytest_rockskip.upkeep.audit.events import Feed
from pytest_rockskip.upkeep.audit.runner import Runner
from pytest_rockskip.upkeep.audit.summary import summary_lines
from pytest_rockskip.upkeep.audit.verdicts import Survey, Verdict, judge
from pytest_rockskip.upkeep.audit.worker import Worker

_FEEDS = pytest.StashKey[list[Feed]]()


def install(config: pytest.Config) -> None:
    option, register = config.option, config.pluginmanager.register
    option.continue_on_collection_errors = True
    if given := getattr(config, "workerinput", {}).pop(WORKER_INPUT, None):
        request, time_limit, deadly_files = pickle.loads(given[1])
        worker = Worker(given[0], time_limit)
        register(worker, "rockskip-audit-worker")
        register(Runner(config, request, worker.tell, deadly_files), "rockskip-audit-runner")
        if link := link_of(config):
            link.shares_tests = False  # The audit's scheduler lets collections differ.
        return

    folder, request = handover.take_request()
    feeds = config.stash[_FEEDS] = []
    register(_Reporter(config, folder), "rockskip-audit")
    if getattr(option, "dist", "no") != "no" and option.tx and not option.collectonly:
        if option.maxworkerrestart is None:
            option.maxworkerrestart = sys.maxsize
        time_limit = request.time_limit or _configured_time_limit(config)
        register(Controller(request, time_limit, feeds), "rockskip-audit-controller")
    else:
        feeds.append(Feed())
        register(Runner(config, request, feeds[0].receive, {}), "rockskip-audit-runner")


def verdicts_of(config: pytest.Config) -> list[Verdict]:
    """On the controller, at the end of the session. Empty in any other mode."""
    return judge(_surveys(config))


def _configured_time_limit(config: pytest.Config) -> float:
    is_known = config.pluginmanager.has_plugin("faulthandler")
    return (is_known and float(config.getini("faulthandler_timeout") or 0)) or handover.DEFAULT_TIME_LIMIT


def _surveys(config: pytest.Config) -> list[Survey]:
    """One for each platform, with the runs of all its workers."""
    surveys: dict[Platform, Survey] = {}
    for feed in config.stash.get(_FEEDS, []):
        if feed.survey is not None:
            survey = surveys.setdefault(feed.survey.platform, replace(feed.survey, runs={}))
            for test, run in feed.runs:
                survey.runs.setdefault(test, []).append(run)
    return list(surveys.values())


class _Reporter:
    def __init__(self, config: pytest.Config, answer_folder: Path | None) -> None:
        self._config, self._answer_folder = config, answer_folder

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        surveys = _surveys(self._config)
        if self._answer_folder is not None:
            handover.write_answer(self._answer_folder, surveys)
        # That no rule covers a test here is a fine result.
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and surveys:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._answer_folder is None and not self._config.option.collectonly:
            terminalreporter.write_sep("=", "rockskip audit")
            for line in summary_lines(_surveys(self._config)):
                terminalreporter.write_line(line)
