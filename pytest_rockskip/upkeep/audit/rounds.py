"""Running an audit's pytest, and then again for the tests that passed.

Each round is a fresh process, as a CI run is. Within one process a second call of a test proves
little, and a test that registers an operator could never pass twice.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.upkeep.audit import handover
from pytest_rockskip.upkeep.audit.verdicts import PASSES_TO_LIFT_FLAKY, Run, Survey
from pytest_rockskip.upkeep.record.result import Outcome

_STANDARD_ERROR = 2
_PASSED_OR_FAILED = (0, 1)
_SECONDS_TO_STOP = 5


def run_audit(
    arguments: Sequence[str], time_limit: float | None, announce: Callable[[str], None]
) -> list[Survey]:
    surveys = _run_round(["-v", *arguments], handover.Request(time_limit))
    for number in range(2, PASSES_TO_LIFT_FLAKY + 1):
        only = {
            str(survey.platform): frozenset(test for test, owed in survey.passes_owed().items() if owed)
            for survey in surveys
        }
        if not (count := sum(map(len, only.values()))):
            break
        announce(f"Round {number}: running again what has passed so far ({count})")
        again = _run_round(["-q", *arguments], handover.Request(time_limit, only))
        runs = {survey.platform: survey.runs for survey in again}
        for survey in surveys:
            for test in only[str(survey.platform)]:
                survey.runs[test] += runs.get(survey.platform, {}).get(test, [Run(Outcome.SKIPPED)])
    return surveys


def _run_round(arguments: Sequence[str], request: handover.Request) -> list[Survey]:
    # The user's arguments come last, to override these; and these override the project's `addopts`.
    command = [sys.executable, "-m", "pytest", "--rockskip-mode=audit", "--maxfail=0"]
    if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        # By its module, since `-p rockskip` would turn on the bundled table.
        command += ["-p", "pytest_rockskip.plugin", "-p", "xdist.plugin"]
    names_workers = any(argument.partition("=")[0] == "--tx" for argument in arguments)
    command += ["--dist=load"] if names_workers else ["-n1"]

    with tempfile.TemporaryDirectory(prefix="rockskip-audit-") as name:
        handover.write_request(Path(name), request)
        environment = {**os.environ, handover.VARIABLE: name}
        status = _call([*command, *arguments], environment)
        surveys = handover.read_answer(Path(name))
    if status not in _PASSED_OR_FAILED or not surveys:
        raise RockskipError(f"pytest did not finish the audit (exit status {status}); nothing was changed")
    return surveys


def _call(command: Sequence[str], environment: dict[str, str]) -> int:
    # pytest's output is the progress, and standard output is kept for the results.
    process = subprocess.Popen(command, env=environment, stdout=_STANDARD_ERROR)
    try:
        return process.wait()
    finally:
        # After Ctrl-C, which pytest got too, it needs a moment to end its workers.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_STOP)
        process.kill()
