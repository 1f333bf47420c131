"""`rockskip audit`: rerun the tests that rules cover, and lift what now passes."""

from __future__ import annotations

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.cli.record import show_or_save
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.skips.table import DEFAULT_NAME, load_tables
from pytest_rockskip.upkeep.lifting import holding_tables, lift_fixed
from pytest_rockskip.upkeep.rounds import DEFAULT_TIME_LIMIT, Orders
from pytest_rockskip.upkeep.supervisor import Supervisor, ending_on_signals
from pytest_rockskip.upkeep.verdicts import Verdict, further_rounds, judge, summary_lines, surveys_in

_A_WEEK = 7 * 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--write", action="store_true", help="lift what passed repeatedly, on this platform")
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pytest_args", nargs="*", metavar="-- PYTEST_ARGS", help="passed on to pytest")
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"the time limit of each test (default: pytest's faulthandler_timeout, or {DEFAULT_TIME_LIMIT})",
    )
    common.add_table_options(parser)
    common.add_platform_option(parser)
    parser.set_defaults(bundled=None)  # Then the project's pytest settings decide.


def supervisor_from(args: argparse.Namespace, command: str, mode: str, tables: Sequence[Path]) -> Supervisor:
    if importlib.util.find_spec("xdist") is None:
        raise RockskipError(f"{command} needs xdist to survive crashes and hangs: pip install pytest-xdist")
    if args.timeout is not None and not 0 < args.timeout <= _A_WEEK:
        raise RockskipError(f"--timeout takes more than 0 and at most {_A_WEEK} seconds")
    # Bad input is quicker to report from here than from pytest.
    requested_overrides(args.platform)
    load_tables(tables)
    options = [f"--rockskip-mode={mode}", *(f"--rockskip-table={path}" for path in tables)]
    options += [] if args.bundled is None else [f"--rockskip-bundled={'on' if args.bundled else 'off'}"]
    options += [f"--rockskip-platform={args.platform}"] if args.platform else []
    return Supervisor([*options, *args.pytest_args], Orders(args.timeout))


@ending_on_signals()
def run(args: argparse.Namespace) -> int:
    supervisor = supervisor_from(args, "audit", "audit", common.named_table_paths(args))
    supervisor.run_suite(shows_pytest=True)
    surveys = surveys_in(supervisor.first)
    if not any(survey.tables or survey.claims for survey in surveys):
        raise RockskipError(
            f"pytest found no {DEFAULT_NAME}; name a table with --table=PATH, or use --bundled"
        )
    supervisor.follow([further_rounds(survey, supervisor.first.on(survey.platform)) for survey in surveys])
    for line in summary_lines(surveys):
        print(line)

    for survey in surveys:
        if args.write and survey.is_overridden:
            common.warn(f"trusting a platform that was overridden, not detected: {survey.platform}")
    not_lifted: list[str] = []
    with holding_tables(surveys, lock=args.write) as current:
        editors = lift_fixed(current, not_lifted.append)
        for problem in not_lifted:
            common.warn(problem)
        has_changes = show_or_save(editors, args.write)
    verdicts = {audit.verdict for audit in judge(surveys)}
    needs_hand = not_lifted or verdicts & {Verdict.FAILING_DIFFERENTLY, Verdict.DEAD}
    return 1 if needs_hand or (has_changes and not args.write) else 0
