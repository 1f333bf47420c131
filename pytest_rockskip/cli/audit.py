"""`rockskip audit`: rerun the tests that rules cover, lift what now passes, and tighten the rest."""

from __future__ import annotations

import argparse
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.cli.record import show_or_save
from pytest_rockskip.messages import RockskipError, shortened
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.report import write_report
from pytest_rockskip.report.rule_listings import audit_listings, review_of_audit, source_listings
from pytest_rockskip.skips.table import DEFAULT_NAME, Table, load_tables, with_bundled
from pytest_rockskip.upkeep.audit.edits import edit_tables, opened_tables
from pytest_rockskip.upkeep.audit.from_logs import observations_in
from pytest_rockskip.upkeep.audit.live import RuleAudit, table_paths_of
from pytest_rockskip.upkeep.audit.source import SourceAudit, source_lines
from pytest_rockskip.upkeep.audit.survey import Survey
from pytest_rockskip.upkeep.audit.verdicts import PatternAudit, Verdict, judge, summary_lines
from pytest_rockskip.upkeep.kept_log import KeptLog
from pytest_rockskip.upkeep.rounds import DEFAULT_REPEAT, DEFAULT_TIME_LIMIT, Orders
from pytest_rockskip.upkeep.supervisor import Supervisor, ending_on_signals

_SOURCE_PLUGIN = "pytest_rockskip.hooks.supervised.source_auditor"
_A_WEEK = 7 * 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--write", action="store_true", help="apply the change to the tables")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--source", action="store_true", help="audit the skips in the source, not the rules")
    instead.add_argument(
        "--from",
        dest="results",
        action="append",
        type=Path,
        metavar="RESULTS",
        help="run no test, and judge by these logs or folders of them; may be repeated",
    )
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pytest_args", nargs="*", metavar="-- PYTEST_ARGS", help="passed on to pytest")
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"the time limit of each test (default: pytest's faulthandler_timeout, or {DEFAULT_TIME_LIMIT})",
    )
    parser.add_argument(
        "--repeat",
        type=int,
        default=DEFAULT_REPEAT,
        metavar="N",
        help="how many rounds count as evidence (default: %(default)s)",
    )
    common.add_table_options(parser)
    common.add_platform_option(parser)
    parser.set_defaults(bundled=None)  # Then the project's pytest settings decide.


def supervisor_from(
    args: argparse.Namespace, command: str, mode: str, tables: Sequence[Path], *plugins: str
) -> Supervisor:
    if importlib.util.find_spec("xdist") is None:
        raise RockskipError(f"{command} needs xdist to survive crashes and hangs: pip install pytest-xdist")
    if args.timeout is not None and not 0 < args.timeout <= _A_WEEK:
        raise RockskipError(f"--timeout takes more than 0 and at most {_A_WEEK} seconds")
    _check_repeat(args)
    # Bad input is quicker to report from here than from pytest.
    requested_overrides(args.platform)
    load_tables(tables)
    options = [f"--rockskip-mode={mode}", *(f"--rockskip-table={path}" for path in tables)]
    options += [] if args.bundled is None else [f"--rockskip-bundled={'on' if args.bundled else 'off'}"]
    options += [f"--rockskip-platform={args.platform}"] if args.platform else []
    options += [word for plugin in plugins for word in ("-p", plugin)]
    return Supervisor([*options, *args.pytest_args], Orders(args.timeout))


def _check_repeat(args: argparse.Namespace) -> None:
    if args.repeat < 1:
        raise RockskipError("--repeat takes a number of rounds, which is at least 1")


@ending_on_signals()
def run(args: argparse.Namespace) -> int:
    if args.source:
        return _audit_source(args)
    return _audit_logs(args) if args.results else _audit_rules(args)


def _audit_source(args: argparse.Namespace) -> int:
    if args.write:
        raise RockskipError("--source edits nothing, so it takes no --write")
    supervisor = supervisor_from(args, "audit", "audit", common.named_table_paths(args), _SOURCE_PLUGIN)
    supervisor.run_suite()
    suites = sorted(supervisor.first.suites.values(), key=lambda suite: str(suite.platform))
    audits = [SourceAudit(suite, supervisor.first.on(suite.platform)) for suite in suites]
    supervisor.follow([audit.rounds(args.repeat) for audit in audits])
    found = {audit.platform: audit.audits() for audit in audits}
    if unread := sorted({file for audit in audits for file in audit.unread_files()}):
        common.warn("these could not be collected, so their skips are unknown:", shortened(unread))
    if not any(found.values()) and not any(suite.tests for suite in suites):
        raise RockskipError("pytest found no test to run; name them after `--`")
    for line in (line for platform, own in found.items() for line in source_lines(platform, own)):
        print(line)
    if suites[0].log_folder:
        common.warn("--source writes no log, since `record` would take its results for an ordinary run's")
    verdicts = [audit.verdict for own in found.values() for audit in own]
    status = int(Verdict.FIXED in verdicts)
    if report := suites[0].report:
        write_report(Path(report).expanduser(), review_of_audit(source_listings(found), verdicts, status))
    return status


def _audit_rules(args: argparse.Namespace) -> int:
    supervisor = supervisor_from(args, "audit", "audit", common.named_table_paths(args))
    supervisor.run_suite(shows_pytest=True)
    audit = RuleAudit(supervisor.first, args.repeat)
    inventories = [seen.inventory for seen in audit.observations]
    if not any(one.tables or one.has_bundled or one.markers for one in inventories):
        raise RockskipError(
            f"pytest found no {DEFAULT_NAME}; name a table with --table=PATH, or use --bundled"
        )
    supervisor.follow(audit.settling())
    supervisor.follow(audit.repeating())
    if folder := audit.suites[0].log_folder:
        KeptLog(folder, "audit").write(audit.log_parts())
    for suite in (suite for suite in audit.suites if args.write and suite.is_overridden):
        common.warn(f"trusting a platform that was overridden, not detected: {suite.platform}")

    def surveys(tables: Mapping[str, Table]) -> list[Survey]:
        return [
            Survey(seen, with_bundled(map(tables.__getitem__, one.tables), one.has_bundled), args.repeat)
            for seen, one in zip(audit.observations, inventories, strict=True)
        ]

    paths = {name: path for suite in audit.suites for name, path in table_paths_of(suite).items()}
    status, audits = _conclude(paths, surveys, write=args.write)
    if report := audit.suites[0].report:
        listings = audit_listings(audits, () if args.write else _writing_command(args))
        write_report(
            Path(report).expanduser(), review_of_audit(listings, [one.verdict for one in audits], status)
        )
    return status


def _writing_command(args: argparse.Namespace) -> list[str]:
    words = ["rockskip", "audit", "--write", *(f"--table={path.as_posix()}" for path in args.table)]
    words += [] if args.bundled is None else [f"--bundled={'on' if args.bundled else 'off'}"]
    words += [f"--{name}={value}" for name in ("platform", "timeout") if (value := getattr(args, name))]
    words += [f"--repeat={args.repeat}"] if args.repeat != DEFAULT_REPEAT else []
    return [*words, "--", *args.pytest_args]


def _audit_logs(args: argparse.Namespace) -> int:
    _check_repeat(args)
    if args.pytest_args or args.platform or args.timeout:
        raise RockskipError(
            "--from runs no test, so it takes no --platform, --timeout or arguments for pytest; "
            "to read several folders, repeat it"
        )
    loaded, warn = common.tables_from(args), cache(common.warn)
    rules = [rule for table in loaded for rule in table.rules]
    observations = observations_in([path.expanduser() for path in args.results], rules, Path.cwd(), warn)
    paths = {table.file: table.path for table in loaded if table.path and not table.bundled}
    names = {path.name for path in paths.values()}
    for table in (table for seen in observations for table in seen.inventory.tables):
        if Path(table).name not in names:
            warn(f"an audit also had the table {table}; name it with --table=PATH, or it stays as it is")

    def surveys(tables: Mapping[str, Table]) -> list[Survey]:
        return [
            Survey(
                seen, with_bundled(tables.values(), args.bundled or seen.inventory.has_bundled), args.repeat
            )
            for seen in observations
        ]

    return _conclude(paths, surveys, write=args.write)[0]


def _conclude(
    paths: Mapping[str, Path], surveys_under: Callable[[Mapping[str, Table]], list[Survey]], *, write: bool
) -> tuple[int, list[PatternAudit]]:
    """Print the verdicts and the change. Returns the exit status too."""
    problems: list[str] = []
    with opened_tables(paths, lock=write) as editors:
        surveys = surveys_under({name: editor.table for name, editor in editors.items()})
        for line in summary_lines(surveys):
            print(line)
        edit_tables(surveys, editors, problems.append)
        for problem in problems:
            common.warn(problem)
        has_changes = show_or_save(list(editors.values()), write)
    if not has_changes:
        print("The evidence allows no change to a table.")
    audits = judge(surveys)
    needs_hand = problems or any(one.verdict in (Verdict.FAILING_DIFFERENTLY, Verdict.DEAD) for one in audits)
    return int(bool(needs_hand) or (has_changes and not write)), audits
