"""`rockskip triage`: run a suite until its real failures are known, and hand them to `record` in a log."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
from pathlib import Path

from pytest_rockskip.cli import audit, common, record
from pytest_rockskip.messages import printable, shell_command
from pytest_rockskip.runs.process import Suite
from pytest_rockskip.skips.table import DEFAULT_NAME
from pytest_rockskip.upkeep.supervisor import ending_on_signals
from pytest_rockskip.upkeep.triage import DEFAULT_LOG_FOLDER, Triage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    record.add_rule_options(parser)
    audit.add_run_options(parser)


@ending_on_signals()
def run(args: argparse.Namespace) -> int:
    record.check_rule_options(args)
    # The first table is where new rules go, so it need not exist yet.
    named = common.named_table_paths(args)
    existing = named[1:] if named and not os.path.lexists(named[0]) else named
    triage = Triage(audit.supervisor_from(args, "triage", "apply", existing), args.repeat)
    try:
        triage.run()
        for line in triage.summary_lines():
            print(line)
        assert triage.log is not None
        status = record.record_results([triage.log], _with_tables_of(triage.suites[0], args))
    except BaseException as error:
        if isinstance(error, SystemExit | KeyboardInterrupt):
            print("triage was cancelled, and blames no test that was still running.", file=sys.stderr)
        _offer_log(triage, args)
        raise
    if status != 0:
        _offer_log(triage, args)
    elif triage.has_stacks:
        print(printable(f"The stacks of the crashes and hangs are in {triage.log.as_posix()}."))
    elif triage.log.parent == DEFAULT_LOG_FOLDER:
        with contextlib.suppress(OSError):
            triage.log.unlink()
            if os.listdir(DEFAULT_LOG_FOLDER) == [".gitignore"]:  # It may hold other runs' logs.
                shutil.rmtree(DEFAULT_LOG_FOLDER)
    print(printable(triage.last_word(is_recorded=status == 0)))
    return status


def _offer_log(triage: Triage, args: argparse.Namespace) -> None:
    if triage.log:
        command = shell_command(_record_command(triage.log, _with_tables_of(triage.suites[0], args)))
        print(printable(f"The results so far are kept. To write their rules: {command}"), file=sys.stderr)


def _with_tables_of(suite: Suite, args: argparse.Namespace) -> argparse.Namespace:
    """The arguments with the tables that pytest loaded, as a rule in any other would change nothing."""
    # A worker on another machine has paths of its own.
    paths = [*common.named_table_paths(args), *(_shown(path) for path in suite.tables if path.exists())]
    if not paths and suite.root.is_dir():
        paths = [_shown(suite.root / DEFAULT_NAME)]
    return argparse.Namespace(
        **vars(args) | {"table": list(dict.fromkeys(paths)), "bundled": suite.has_bundled}
    )


def _shown(path: Path) -> Path:
    try:
        return Path(os.path.relpath(path))
    except ValueError:  # On another drive.
        return path


def _record_command(log: Path, args: argparse.Namespace) -> list[str]:
    words = ["rockskip", "record", log.as_posix(), "--write"]
    words += [] if args.table == [Path(DEFAULT_NAME)] else [f"--table={one.as_posix()}" for one in args.table]
    words += [f"--{name}" for name in ("bundled", "compact") if getattr(args, name)]
    words += [f"--by={args.by}"] if args.by != record.DEFAULT_KEYS else []
    return words + [
        f"--{name}={text}" for name in ("action", "reason", "issue") if (text := getattr(args, name))
    ]
